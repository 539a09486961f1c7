"""`stereo-dsm doctor`: can this Python run the engine, and on what?"""

import platform
import subprocess  # nosec B404
import sys
from importlib import import_module

from ...protocol.events import Event, Note, Progress, Report, Result, ignore
from ...protocol.jobs.doctor import Doctor
from ...protocol.messages import Message, UserError
from ...requirements import libraries
from ..formats.library import gdal


def run(job: Doctor, report: Report) -> Result:
    versions = {"Python": platform.python_version(), "GDAL": gdal.__version__}
    warnings: list[Message] = []
    for library in libraries():
        if not library.is_optional:
            versions[library.module] = _version(library.module)
        elif version := _version_in_child(library.module):
            versions[library.module] = version
        else:
            lack = Message(
                "This Python cannot load {library}. Everything that does not need it works.",
                library=library.module,
            )
            warnings.append(lack)
    # Only now is it known that these can be imported.
    import torch

    from ..matching import devices

    optional = {"CUDA": torch.version.cuda, "triton": devices.triton_version()}
    versions |= {name: version for name, version in optional.items() if version}
    present = [devices.describe(torch.device(name)) for name in devices.present_devices()]
    report(Progress(Message("Checking the engine"), 0, 1))
    _check_cpu()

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
        cause = str(error).strip().partition("\n")[0]
        if getattr(error, "winerror", None):  # torch's way to say that a DLL does not load
            raise UserError(
                "no_library",
                "This Python cannot load {library} ({cause}). Install the current Microsoft "
                "Visual C++ Redistributable, and then the engine again.",
                library=library,
                cause=cause,
            ) from error
        raise UserError(
            "no_library",
            "This Python cannot load {library} ({cause}). Install the engine again.",
            library=library,
            cause=cause,
        ) from error


def _version_in_child(library: str) -> str:
    """Empty if it does not load. On macOS, pycolmap has an OpenMP that clashes with torch's."""
    command = [sys.executable, "-c", f"import {library}; print({library}.__version__)"]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace")  # nosec B603
    return "" if child.returncode else child.stdout.strip().rpartition("\n")[2]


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
