"""Python for Windows, laid out as QGIS's installer does it, and the wheels of the engine."""

import shutil
import subprocess
import sys
from pathlib import Path

from stereo_plugin import conda_forge, requirements

from . import wine

ROOT = wine.DRIVE_C / "OSGeo4W"
WHEELS = wine.DRIVE_C / "wheels"

# GDAL stands in for QGIS's own. Its wheel is a third party's, and is for these tests only.
_OF_QGIS = ["numpy", "gdal-wheel", "pytest", "hypothesis", "distributed"]
_OLD_RUNTIME = "vs2015_runtime=14.29"  # too old for torch
_VARIABLES = {
    "OSGEO4W_ROOT": r"C:\OSGeo4W",
    "PYTHONHOME": r"C:\OSGeo4W\apps\Python312",
    "PYTHONEXECUTABLE": r"C:\OSGeo4W\bin\python3.exe",
    "WINEPATH": r"C:\OSGeo4W\bin",
    "PYTHONUNBUFFERED": "1",
}
_SITECUSTOMIZE = """import os, time
from functools import partial
# Windows's clock ticks 64 times a second. On Wine's finer one, Dask waits for ever for a tick.
time.time = partial(lambda now: now() // 15_625_000 / 64, time.time_ns)
for folder in os.get_exec_path():
    if os.path.isabs(folder) and os.path.isdir(folder):
        os.add_dll_directory(folder)
"""
# pip's --platform chooses the wheels, but leaves their markers to this machine.
_PIP_AS_ON_WINDOWS = """
import runpy
from pip._vendor.packaging import markers
windows = markers.default_environment() | dict(
    os_name="nt", sys_platform="win32", platform_system="Windows", platform_machine="AMD64",
    python_version="3.12", python_full_version="3.12.0")
markers.default_environment = windows.copy
runpy.run_module("pip", run_name="__main__")
"""


def set_up() -> None:
    for _ in wine.unless_made(WHEELS, repr([requirements.FILE.read_text("utf-8"), _OF_QGIS])):
        target = ["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"]
        wanted = ["--requirement", requirements.FILE, *_OF_QGIS]
        pip = [sys.executable, "-c", _PIP_AS_ON_WINDOWS]
        subprocess.run([*pip, "download", "--dest", WHEELS, *target, *wanted], check=True)
    recipe = [Path(__file__).read_text("utf-8"), sorted(wheel.name for wheel in WHEELS.iterdir())]
    for _ in wine.unless_made(ROOT, repr(recipe)):
        _lay_out()
        offline = ["--no-index", "--find-links", r"C:\wheels", "--no-warn-script-location"]
        if run_python("-m", "pip", "install", "--quiet", "--no-compile", *offline, *_OF_QGIS):
            raise SystemExit("pip does not run in Wine.")


def run_python(*arguments: str) -> int:
    return wine.run("wine", _VARIABLES["PYTHONEXECUTABLE"], *arguments, **_VARIABLES)


def _lay_out() -> None:
    """The programs and DLLs are in `bin`, and the library is in `apps`, without C headers."""
    conda, old = ROOT / "conda", ROOT / "old"
    home, programs = ROOT / "apps/Python312", ROOT / "bin"
    conda_forge.install(conda, "win-64", ["python=3.12", "pip"])
    conda_forge.install(old, "win-64", [_OLD_RUNTIME])
    for folder in ("Lib", "DLLs"):
        shutil.copytree(conda / folder, home / folder)
    shutil.copy(conda / "python.exe", home)
    (home / "DLLs/_wmi.pyd").unlink()  # it crashes in Wine, and Python does without
    (home / "Lib/site-packages/sitecustomize.py").write_text(_SITECUSTOMIZE)

    programs.mkdir()
    shutil.copy(conda / "python.exe", programs / "python3.exe")
    for library in [*conda.glob("*.dll"), *conda.glob("Library/bin/*.dll")]:
        is_runtime = library.name.startswith(("ucrt", "msvcp", "vcruntime", "vcomp", "concrt"))
        if not library.name.startswith("api-ms-"):
            shutil.copy(library, wine.DRIVE_C / "windows/system32" if is_runtime else programs)
    shutil.copy(old / "msvcp140.dll", programs)
    shutil.copy(conda / "concrt140.dll", programs / "needs_runtime.dll")  # as OSGeo4W's GDAL does
    shutil.rmtree(conda)
    shutil.rmtree(old)
