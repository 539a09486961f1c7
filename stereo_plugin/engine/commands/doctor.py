"""`stereo-dsm doctor`: can this Python run the engine, and on what?"""

import platform
from importlib import import_module

from ...protocol.events import Event, Note, Progress, Report, Result, ignore
from ...protocol.jobs.doctor import Doctor
from ...protocol.messages import Message, UserError
from ..formats.library import gdal

_LIBRARIES = (
    *("torch", "numba", "numpy", "scipy", "safetensors", "laspy", "lazrs", "pyproj"),
    *("matplotlib", "filelock", "yaml", "tqdm"),
)


def run(job: Doctor, report: Report) -> Result:
    versions = {"Python": platform.python_version(), "GDAL": gdal.__version__}
    versions |= {name: _version(name) for name in _LIBRARIES}
    # Only now is it known that these can be imported.
    import torch

    from ..matching import devices

    optional = {"CUDA": torch.version.cuda, "triton": devices.triton_version()}
    versions |= {name: version for name, version in optional.items() if version}
    present = [devices.describe(torch.device(name)) for name in devices.present_devices()]
    report(Progress(Message("Checking the engine"), 0, 1))
    _check_cpu()
    warnings: list[Message] = []

    def hear(event: Event) -> None:
        if isinstance(event, Note):
            warnings.append(event.message)
        else:
            report(event)

    device, kernels = devices.choose_device("auto", hear, afresh=True)
    chosen = {"device": devices.describe(device), "kernels": kernels.name}
    listed = ", ".join(f"{name} {version}".strip() for name, version in versions.items())
    summary = [
        Message("Libraries: {versions}.", versions=listed),
        Message("Devices: {devices}.", devices=", ".join(present)),
        *warnings,
        Message("The self-check passed on {device}, with {kernels} kernels.", **chosen),
    ]
    values = {"versions": versions, "devices": present, **chosen, "warnings": warnings}
    return Result(values, summary)


def _version(library: str) -> str:
    try:
        return str(getattr(import_module(library), "__version__", ""))
    except Exception as error:  # a binary that does not fit its system raises anything
        raise UserError(
            "no_library",
            "This Python cannot load {library} ({cause}). Install the engine again.",
            library=library,
            cause=str(error).strip().partition("\n")[0],
        ) from error


def _check_cpu() -> None:
    """This also compiles its kernels, so that the first real run does not have to."""
    from ..matching.devices import choose_device
    from ..matching.self_check import Disagreement, check_model

    device, kernels = choose_device("cpu", ignore)
    try:
        check_model(kernels, device)
    except Disagreement as error:
        raise UserError(
            "self_check",
            "The engine matched a test pair wrongly ({cause}). Install it again.",
            cause=str(error),
        ) from error
