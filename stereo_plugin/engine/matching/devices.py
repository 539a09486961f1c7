"""Chooses where to compute, and the fastest kernels that pass their self-check there."""

import platform
import shutil
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from importlib.util import find_spec

import torch

from ...protocol.events import DeviceUsed, Note, Report
from ...protocol.messages import Message, UserError
from .kernels.batched_form import BatchedKernels
from .kernels.graph_form import GraphKernels
from .kernels.torch_form import Kernels
from .memory import reuse_freed_memory
from .self_check import check_kernels, check_model
from .verdicts import Verdicts

# Triton supports nothing older. Nor is half precision safe there: on the GTX 16 series,
# convolutions of some sizes give NaN, which a small trial would miss.
_MODERN = (8, 0)
_GRAPH_SHARE = 12  # graphs may hold one part in this many of the device's memory


def choose_device(name: str, report: Report, afresh: bool = False) -> tuple[torch.device, Kernels]:
    """`afresh` repeats the self-check, whatever is remembered of it."""
    present = present_devices()
    if name not in (*present, "auto"):
        raise UserError(
            "no_device", "This machine has no {device} device. Choose auto or cpu.", device=name
        )
    device = torch.device(present[0] if name == "auto" else name)
    if name == "auto" and device.type == "cpu" and shutil.which("nvidia-smi"):
        advice = Message(
            "This machine has an NVIDIA driver, but PyTorch cannot use it, so the CPU computes. "
            "Update the driver, or install the engine again."
        )
        report(Note(advice, warning=True))

    kernels: Kernels | None = None
    if device.type != "cpu":
        kernels = _checked_kernels(device, report, afresh)
        if kernels is None and name != "auto":
            raise UserError(
                "self_check",
                "{device} failed its self-check. Update its driver, or choose the device cpu.",
                device=describe(device),
            )
    if kernels is None:
        from .kernels.numba_form import NumbaKernels

        reuse_freed_memory()
        device, kernels = torch.device("cpu"), NumbaKernels()
    report(DeviceUsed(describe(device), kernels.name))
    return device, kernels


def present_devices() -> list[str]:
    """The best comes first."""
    gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [*(name for name in gpus if gpus[name]), "cpu"]


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def free_bytes(device: torch.device) -> int:
    """For a batch of tiles. A CPU has none to offer, because it gains nothing from batches."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return torch.cuda.mem_get_info()[0] + idle
    if device.type == "mps":  # which shares its memory with every other program
        return torch.mps.recommended_max_memory() // 2 - torch.mps.current_allocated_memory()
    return 0


def triton_version() -> str | None:
    """Found without importing it, which is slow and can fail."""
    builds = (each for name in ("triton", "triton-windows") for each in distributions(name=name))
    return next((each.version for each in builds), None)


def forms_for(device: torch.device) -> dict[str, Callable[[], BatchedKernels]]:
    """The kernels that a GPU may be able to run, fastest first."""
    if device.type != "cuda":
        return {"torch": BatchedKernels}
    cache_bytes = torch.cuda.get_device_properties(device).total_memory // _GRAPH_SHARE

    def in_triton() -> BatchedKernels:
        from .kernels.triton_form import TritonKernels

        return TritonKernels(cache_bytes)

    fused = {"triton": in_triton} if find_spec("triton") and _is_modern(device) else {}
    return {**fused, "torch-graph": partial(GraphKernels, cache_bytes), "torch": BatchedKernels}


def _checked_kernels(device: torch.device, report: Report, afresh: bool) -> Kernels | None:
    verdicts = Verdicts(device, _identity(device), report, afresh)

    def passes(name: str, trial: Callable[[], None]) -> bool:
        if fault := verdicts.fault(name, trial):
            warning = Message(
                "The self-check of '{part}' failed on {device} ({cause}). "
                "The work goes on without it, more slowly.",
                part=name,
                device=describe(device),
                cause=fault,
            )
            report(Note(warning, warning=True))
        return fault is None

    def try_form(make: Callable[[], BatchedKernels]) -> None:
        kernels = make()
        check_kernels(kernels, device)
        check_model(kernels, device)

    for name, make in forms_for(device).items():
        if passes(name, partial(try_form, make)):
            halved = make()
            halved.precision = torch.float16
            trial = partial(check_model, halved, device)
            return halved if _is_modern(device) and passes(f"{name} float16", trial) else make()
    return None


def _is_modern(device: torch.device) -> bool:
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= _MODERN


def _identity(device: torch.device) -> str:
    """All that a verdict depends on. Apple's drivers come with the system."""
    libraries = torch.__version__, torch.version.cuda, triton_version()
    return repr((describe(device), libraries, platform.platform()))
