"""Reuses freed memory between tiles, and recognises out-of-memory errors."""

import ctypes
import os
import platform

_MXFAST, _TRIM_THRESHOLD, _MMAP_MAX = 1, -1, -4  # from glibc's malloc.h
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


def forget_shapes() -> None:
    """Turns convolution plan caches off. Call it before the process's first convolution.

    torch and oneDNN cache a plan for each shape. Those would land in the freed buffers and split
    them, so that later tiles needed more memory than the first.
    """
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")
