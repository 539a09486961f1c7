"""Which Python runs the engine, and in which surroundings."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from qgis.core import QgsApplication, QgsProjUtils, QgsSettings

from .. import requirements
from .host import can_host_engine

COMPLETE = "complete"  # the file that is written last, and holds the `fingerprint`
HEADERS = "headers"  # the folder for Python's C headers, where QGIS has none

_SETTING = "stereodsm/python"
# These lead to QGIS's own libraries and data, and break any other Python.
_OF_QGIS = ("PYTHON", "PROJ_LIB", "PROJ_DATA", "GDAL_DATA", "GDAL_DRIVER_PATH", "QT_", "DYLD_")


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    environment: dict[str, str]

    def with_variables(self, **variables: str) -> Interpreter:
        return Interpreter(self.executable, self.environment | variables)


def find_engine() -> Interpreter | None:
    """The Python that the analyst chose, else the installed engine, else QGIS's if it will do."""
    if chosen := QgsSettings().value(_SETTING, ""):
        return interpreter_at(Path(chosen))
    for marker in sorted(engines_folder().glob(f"*/{COMPLETE}"), reverse=True):
        if marker.read_text("utf-8") == fingerprint():
            return engine_in(marker.parent)
    needed = [library.module for library in requirements.libraries() if not library.is_optional]
    will_do = can_host_engine() and all(map(find_spec, needed))
    return interpreter_at(qgis_python()) if will_do else None


def use_python(executable: Path | None) -> None:
    """None goes back to the installed engine."""
    QgsSettings().setValue(_SETTING, str(executable or ""))


def interpreter_at(executable: Path) -> Interpreter:
    environment = _beside_qgis() if _is_built_on_qgis(executable) else _apart(executable)
    grids = [folder for folder in QgsProjUtils.searchPaths() if Path(folder).is_dir()]
    return Interpreter(executable, environment | {"STEREO_DSM_GRIDS": os.pathsep.join(grids)})


def qgis_python() -> Path:
    """`sys.executable` is often the QGIS program itself."""
    prefix, program = Path(sys.prefix), Path(sys.executable).parent
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    places = [prefix / "python.exe", prefix / "bin" / name, program / name, program / "bin" / name]
    return next((place for place in places if place.is_file()), Path(sys.executable))


def engines_folder() -> Path:
    """Outside the plugin, which an upgrade deletes; on Windows, outside the roaming profile too."""
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"], "stereodsm")
    return Path(QgsApplication.qgisSettingsDirPath(), "stereodsm")


def engine_in(folder: Path) -> Interpreter:
    """The Python of a virtual or a conda environment that the installer made."""
    is_virtual = (folder / "pyvenv.cfg").is_file()
    on_windows = "Scripts/python.exe" if is_virtual else "python.exe"
    engine = interpreter_at(folder / (on_windows if sys.platform == "win32" else "bin/python"))
    if not is_virtual:
        return engine.with_variables(PYTHONNOUSERSITE="1")
    if (folder / HEADERS / "Python.h").is_file():
        return engine.with_variables(CPATH=str(folder / HEADERS))  # for Triton's C compiler
    return engine


def fingerprint() -> str:
    """What an installed engine is built on: first QGIS's Python, then what an upgrade changes."""
    facts = [requirements.FILE.read_text("utf-8")]
    if can_host_engine():
        facts += [str(sys.version_info[:2]), qgis_version_of("numpy")]
    return f"{qgis_python()}\n{sha256(repr(facts).encode()).hexdigest()}"


def qgis_version_of(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return ""


def _is_built_on_qgis(executable: Path) -> bool:
    own = qgis_python()
    if executable.resolve() == own.resolve():
        return True
    settings = executable.parents[1] / "pyvenv.cfg" if len(executable.parents) > 1 else None
    lines = settings.read_text("utf-8").splitlines() if settings and settings.is_file() else []
    return f"home = {own.parent}" in lines


def _beside_qgis() -> dict[str, str]:
    environment = dict(os.environ)
    # OSGeo4W sets this, and with it Python ignores a virtual environment.
    environment.pop("PYTHONEXECUTABLE", None)
    if sys.platform == "darwin":  # the Python in QGIS's bundle does not find its own library
        environment["PYTHONHOME"] = sys.base_prefix
    return environment


def _apart(executable: Path) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith((*_OF_QGIS, "LD_LIBRARY_PATH"))
    }
    folders = environment.get("PATH", "").split(os.pathsep)
    if qgis_root := os.environ.get("OSGEO4W_ROOT"):  # Windows finds libraries through PATH
        folders = [each for each in folders if not Path(each).is_relative_to(qgis_root)]
    own = [executable.parent, executable.parent / "Library" / "bin"]
    path = [*(str(folder) for folder in own if folder.is_dir()), *folders]
    return environment | {"PATH": os.pathsep.join(path)}
