"""`stereo-dsm doctor`: can this Python run the engine, and on what?"""

import platform
from importlib import import_module

from ...protocol.events import Report, Result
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
    from ..matching.devices import choose_device
    from ..matching.self_check import check_matching

    device, kernels = choose_device("auto", report)
    check_matching(device, kernels)
    listed = ", ".join(f"{name} {version}".strip() for name, version in versions.items())
    summary = [Message("Libraries: {versions}.", versions=listed)]
    return Result({"versions": versions, "device": device.type, "kernels": kernels.name}, summary)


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
