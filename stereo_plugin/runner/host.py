"""What this QGIS and this machine allow the installer to do."""

from __future__ import annotations

import re
import shutil
import subprocess  # nosec B404
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from qgis.core import QgsCommandLineUtils

from ..protocol.messages import Message

_OLDEST_PYTHON = (3, 10)
_OLDEST_GDAL = (3, 8)
_OLDEST_MACOS = {"osx-64": 11, "osx-arm64": 14}  # that the libraries are built for
_CONDA_PLATFORMS = {
    "linux-x86_64": "linux-64",
    "linux-aarch64": "linux-aarch64",
    "win-amd64": "win-64",
}


def can_host_engine() -> bool:
    """Whether the engine can run on QGIS's Python and GDAL. If not, it brings its own.

    On macOS, QGIS's Python is too old or refuses pip's binaries, and pip has no torch for Intel.
    """
    is_recent = sys.version_info >= _OLDEST_PYTHON and _gdal_version() >= _OLDEST_GDAL
    return sys.platform != "darwin" and is_recent and find_spec("osgeo") is not None


def obstacle() -> Message | None:
    """Why no engine can be installed here, and what to do; None if one can."""
    platform = conda_platform()
    if platform is None:
        return Message(
            "PyTorch has no build for this system ({system}), so the engine cannot be installed. "
            "Use a Python in which you have built its libraries.",
            system=sysconfig.get_platform(),
        )
    if platform in _OLDEST_MACOS and _macos_version() < _OLDEST_MACOS[platform]:
        return Message(
            "The engine's libraries need macOS {version} or later. Update macOS to install it.",
            version=_OLDEST_MACOS[platform],
        )
    if not (find_spec("pip") or find_spec("ensurepip")):
        return Message(
            "QGIS's Python has no pip, which installs the engine. Add the package python3-pip to "
            "the system and start QGIS again, or use another Python."
        )
    return None


def conda_platform() -> str | None:
    """The kind of machine, as conda names it. An Intel QGIS may be running on Apple silicon."""
    if sys.platform == "darwin":
        is_apple_silicon = ask("/usr/sbin/sysctl", "-n", "hw.optional.arm64") == "1"
        return "osx-arm64" if is_apple_silicon else "osx-64"
    return _CONDA_PLATFORMS.get(sysconfig.get_platform())


def has_python_headers() -> bool:
    return Path(sysconfig.get_path("include"), "Python.h").is_file()


@cache
def ask(program: str, *arguments: str) -> str:
    """What a tool of the system prints; nothing if it is absent or fails."""
    try:
        return subprocess.check_output(  # nosec B603
            [shutil.which(program) or program, *arguments],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=10,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            text=True,
            errors="replace",
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def _gdal_version() -> tuple[int, ...]:
    found = re.search(r"GDAL\D*(\d+)\.(\d+)", QgsCommandLineUtils.allVersions())
    return tuple(map(int, found.groups())) if found else ()


def _macos_version() -> int:
    """Asked of the system, which tells older programs that every version is 10.16."""
    return int(ask("/usr/bin/sw_vers", "-productVersion").partition(".")[0] or 0)
