"""Keeps memory at hand between tiles, and tells when there is none left."""

import ctypes
import os
import platform
from pathlib import Path

_MXFAST, _TRIM_THRESHOLD, _MMAP_MAX = 1, -1, -4  # from glibc's malloc.h
_MOST_KEPT_BYTES = 2.2e9
# torch's allocators for GPUs and the CPU, cuBLAS and cuDNN all raise a RuntimeError.
_SHORTAGES = ("out of memory", "DefaultCPUAllocator", "ALLOC_FAILED", "ALLOCATION_FAILED")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in _SHORTAGES)


def reuse_freed_memory() -> None:
    """Faulting fresh pages in for every tensor would take longer than the convolutions."""
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(_MXFAST, 0)  # small leftovers would keep freed buffers from merging
        glibc.mallopt(_MMAP_MAX, 0)
        glibc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def shed_memory() -> None:
    """Unequal tiles leave ever more gaps in the memory that is kept."""
    if platform.libc_ver()[0] == "glibc":
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        if pages * os.sysconf("SC_PAGE_SIZE") > _MOST_KEPT_BYTES:
            ctypes.CDLL(None).malloc_trim(0)
