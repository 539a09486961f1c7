"""Which Python runs the engine."""

import os
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from qgis.core import QgsSettings

_SETTING = "stereodsm/python"


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    environment: dict[str, str]


def find_engine() -> Interpreter | None:
    """The Python that the analyst chose, else QGIS's own if it has the engine's libraries."""
    if chosen := QgsSettings().value(_SETTING, ""):
        return Interpreter(Path(chosen), dict(os.environ))
    if find_spec("torch"):
        return Interpreter(Path(sys.prefix, "bin", "python3"), dict(os.environ))
    return None


def use_python(executable: Path) -> None:
    QgsSettings().setValue(_SETTING, str(executable))
