"""Chooses the device, and the fastest back end that passes its self-check there."""

import platform
import shutil
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from importlib.util import find_spec

import torch

from ...protocol.events import DeviceUsed, Note, Report
from ...protocol.messages import Message, UserError
from .backends.batched_backend import BatchedBackend
from .backends.graph_backend import GraphBackend
from .backends.torch_backend import Backend
from .memory import reuse_freed_memory
from .self_check import check_kernels, check_model
from .self_check_cache import SelfCheckCache

# Triton supports nothing older. Nor is half precision safe there: on the GTX 16 series,
# convolutions of some sizes give NaN, which a small trial would miss.
_MODERN = (8, 0)
_GRAPH_SHARE = 12  # graphs may hold one part in this many of the device's memory


def choose_device(name: str, report: Report, afresh: bool = False) -> tuple[torch.device, Backend]:
    """The device for a `--device` value, and its back end. `afresh` ignores cached checks."""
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

    backend: Backend | None = None
    if device.type != "cpu":
        backend = _checked_backend(device, report, afresh)
        if backend is None and name != "auto":
            raise UserError(
                "self_check",
                "{device} failed its self-check. Update its driver, or choose the device cpu.",
                device=describe(device),
            )
    if backend is None:
        from .backends.numba_backend import NumbaBackend

        reuse_freed_memory()
        device, backend = torch.device("cpu"), NumbaBackend()
    report(DeviceUsed(describe(device), backend.name))
    return device, backend


def present_devices() -> list[str]:
    """The names of this machine's devices, best first."""
    gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [*(name for name in gpus if gpus[name]), "cpu"]


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def free_bytes(device: torch.device) -> int:
    """The memory for a batch of tiles; 0 on a CPU, which gains nothing from batches."""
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


def backends_for(device: torch.device) -> dict[str, Callable[[], BatchedBackend]]:
    """The back ends that a GPU may be able to run, fastest first."""
    if device.type != "cuda":
        return {"torch": BatchedBackend}
    cache_bytes = torch.cuda.get_device_properties(device).total_memory // _GRAPH_SHARE

    def in_triton() -> BatchedBackend:
        from .backends.triton_backend import TritonBackend

        return TritonBackend(cache_bytes)

    fused = {"triton": in_triton} if find_spec("triton") and _is_modern(device) else {}
    return {**fused, "torch-graph": partial(GraphBackend, cache_bytes), "torch": BatchedBackend}


def _checked_backend(device: torch.device, report: Report, afresh: bool) -> Backend | None:
    cache = SelfCheckCache(device, _identity(device), report, afresh)

    def passes(name: str, trial: Callable[[], None]) -> bool:
        if fault := cache.fault(name, trial):
            warning = Message(
                "The self-check of '{part}' failed on {device} ({cause}). "
                "The work goes on without it, more slowly.",
                part=name,
                device=describe(device),
                cause=fault,
            )
            report(Note(warning, warning=True))
        return fault is None

    def try_backend(make: Callable[[], BatchedBackend]) -> None:
        backend = make()
        check_kernels(backend, device)
        check_model(backend, device)

    for name, make in backends_for(device).items():
        if passes(name, partial(try_backend, make)):
            halved = make()
            halved.precision = torch.float16
            trial = partial(check_model, halved, device)
            return halved if _is_modern(device) and passes(f"{name} float16", trial) else make()
    return None


def _is_modern(device: torch.device) -> bool:
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= _MODERN


def _identity(device: torch.device) -> str:
    """All that a self-check's result depends on. Apple's drivers come with the system."""
    libraries = torch.__version__, torch.version.cuda, triton_version()
    return repr((describe(device), libraries, platform.platform()))
