"""Chooses where to compute, and with which kernels."""

import torch

from ...protocol.events import DeviceUsed, Report
from ...protocol.messages import UserError
from .kernels.torch_form import Kernels
from .memory import reuse_freed_memory


def choose_device(name: str, report: Report) -> tuple[torch.device, Kernels]:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind in present if present[kind])
    if not present[name]:
        raise UserError(
            "no_device", "This machine has no {device} device. Choose auto or cpu.", device=name
        )
    kernels = Kernels()
    if name == "cpu":
        from .kernels.numba_form import NumbaKernels

        reuse_freed_memory()
        kernels = NumbaKernels()
    report(DeviceUsed(name, kernels.name))
    return torch.device(name), kernels
