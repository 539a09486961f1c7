"""Which build of torch this machine needs."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass

from .host import ask

TORCH_INDEX = "https://download.pytorch.org/whl/"

# Compute capabilities.
_FIRST_FOR_CUDA_12 = 5.0
_FIRST_FOR_CUDA_13 = 7.5
_FIRST_FOR_TRITON = 8.0
_FIRST_WITHOUT_CUDA_12 = 10.0
_FIRST_DRIVER_FOR_CUDA_13 = 580


@dataclass(frozen=True)
class TorchBuild:
    index: str | None  # None is pip's usual one
    megabytes: int  # a rough size, with the engine's other libraries
    requirement: str = "torch"
    needs_triton: bool = False  # on Linux, torch brings it


def torch_build(system: str, capability: float = 0, driver: int = 0) -> TorchBuild:
    """pip's usual torch has no CUDA on Windows, and gigabytes of it on Linux."""
    if capability < _FIRST_FOR_CUDA_12:
        return TorchBuild(TORCH_INDEX + "cpu" if system == "linux" else None, 350)
    takes_cuda_13 = capability >= _FIRST_WITHOUT_CUDA_12 or (
        capability >= _FIRST_FOR_CUDA_13 and driver >= _FIRST_DRIVER_FOR_CUDA_13
    )
    return TorchBuild(
        TORCH_INDEX + ("cu130" if takes_cuda_13 else "cu126"),
        3000 if system == "win32" else 4000,
        # CUDA 12.6 ends with 2.14, and a later torch from an extra index would not fit the card.
        "torch" if takes_cuda_13 else "torch<2.15",
        needs_triton=system == "win32" and capability >= _FIRST_FOR_TRITON,
    )


def this_machine() -> TorchBuild:
    """For its best NVIDIA card, if it has one with a working driver."""
    answer = ask("nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader")
    cards = [(float(card[0]), int(card[1])) for card in re.findall(r"(\d+\.\d+), (\d+)", answer)]
    return torch_build(sys.platform, *max(cards, default=(0, 0)))
