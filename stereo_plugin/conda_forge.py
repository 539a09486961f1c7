"""Builds a conda environment where there is no conda, for "Install engine" and for `make env`.

    python -m stereo_plugin.conda_forge PREFIX PLATFORM [PACKAGE...]

Without packages it builds the engine. It needs py-rattler, so QGIS runs it as a child process.
"""

from __future__ import annotations

import asyncio
import os
import subprocess  # nosec B404
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler

from . import requirements

# An sqlite before 3.40 overwrites the library that GDAL needs.
_NOT_ON_PYPI = ("python=3.11", "pip", "gdal>=3.8", "sqlite>=3.40")
_GDAL_PLUGINS = ("libgdal-jp2openjpeg", "libgdal-netcdf")  # formats that QGIS also reads
_CONDA_NAMES = {"lazrs": "lazrs-python", "matplotlib": "matplotlib-base", "torch": "pytorch-cpu"}
_LEFT_TO_PIP = ("pycolmap",)  # conda-forge's build is too old


def build_engine(
    prefix: Path, platform: str, more_conda: Sequence[str] = (), more_pip: Sequence[str] = ()
) -> None:
    """Installs or updates Python, GDAL, the engine's libraries and any further packages."""
    has_cuda = any(each.name.normalized == "__cuda" for each in _virtual_packages(platform))
    names = _CONDA_NAMES | ({"torch": "pytorch-gpu"} if has_cuda else {})
    libraries = [
        names.get(library.name, library.name) + library.versions
        for library in requirements.libraries()
        if library.name not in _LEFT_TO_PIP
    ]
    install(prefix, platform, [*_NOT_ON_PYPI, *_GDAL_PLUGINS, *libraries, *more_conda])

    python = prefix / ("python.exe" if platform.startswith("win") else "bin/python")
    pip = [str(python), "-I", "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    # These would load the libraries of the Python that runs this.
    foreign = ("DYLD_", "LD_LIBRARY_PATH", "PYTHON")
    own = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    arguments = ["--requirement", str(requirements.FILE), *more_pip]
    if status := subprocess.call([*pip, *arguments], env=own):  # nosec B603
        sys.exit(status)  # pip has said why


def install(prefix: Path, platform: str, packages: Sequence[str]) -> None:
    """Makes `prefix` hold `packages` and what they need. `platform` is conda's, as in win-64."""

    async def solve_and_link() -> None:
        print("Solving", ", ".join(packages), flush=True)
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            platforms=[platform, "noarch"],
            virtual_packages=_virtual_packages(platform),
        )
        print(f"Installing {len(records)} packages in {prefix}", flush=True)
        await rattler.install(
            records, prefix, platform=rattler.Platform(platform), show_progress=sys.stderr.isatty()
        )

    asyncio.run(solve_and_link())


def this_platform() -> str:
    return str(rattler.Platform.current())


def _virtual_packages(platform: str) -> list[rattler.GenericVirtualPackage]:
    """What the solver may assume of the system."""
    found = [each.into_generic() for each in rattler.VirtualPackage.detect()]
    if platform == this_platform():
        return found
    if platform.startswith("win"):  # for the tests in Wine
        name, version = rattler.PackageName("__win"), rattler.Version("10")
        build = getattr(rattler, "BuildString", str)("0")  # plain text in older releases
        return [rattler.GenericVirtualPackage(name, version, build)]
    # An Intel QGIS on Apple silicon sees the right system, but the wrong processor.
    return [each for each in found if each.name.normalized != "__archspec"]


if __name__ == "__main__":
    folder, target, *wanted = sys.argv[1:]
    if wanted:
        install(Path(folder), target, wanted)
    else:
        build_engine(Path(folder), target)
