"""Programs' own camera files, each recognised by its content. A new one gets a row in FORMATS."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from .....protocol.messages import UserError
from ..lenses import Lens
from ..orientation import Orientation
from . import (
    blocks_exchange,
    colmap,
    ign,
    inpho,
    metashape,
    micmac,
    odm,
    opensfm,
    orthority,
    patb,
    pix4d,
    sure,
)
from .parsing import head_of, refuse_large, understood
from .unread import refuse_unread


@dataclass(frozen=True)
class Format:
    name: str
    signature: str  # a regular expression that is found in the start of the file
    cameras: Callable[[Path], Orientation] | None = None
    lenses: Callable[[Path], dict[str, Lens]] | None = None  # by camera name


FORMATS = (
    Format("Metashape", r"(?s)<document\b.*<sensors\b", metashape.read_cameras),
    Format("Metashape", r"(?s)<calibration>.*<width>", lenses=metashape.read_calibration),
    Format("BlocksExchange", r"<BlocksExchange\b", blocks_exchange.read_cameras),
    Format("MicMac", micmac.SIGNATURE, micmac.read_cameras),
    Format("MicMac", r"<CalibrationInternConique>", lenses=micmac.read_calibration),
    Format("IGN", r"(?s)<sensor>.*<pt3d>", lenses=ign.read_xml_camera),
    Format("IGN", r"(?mi)^[ \t]*PPAx *=", lenses=ign.read_text_camera),
    Format("Inpho", r"(?m)^\$(PROJECT|PHOTO)\b", inpho.read_cameras),
    Format("SURE", sure.SIGNATURE, sure.read_cameras),
    Format("PAT-B", patb.SIGNATURE, patb.read_cameras),
    Format("Pix4D", r"camera matrix K \[3x3\]", pix4d.read_cameras),
    Format("Pix4D", r"camera.calibration.file \d", lenses=pix4d.read_calibration),
    Format("COLMAP", colmap.SIGNATURE, colmap.read_cameras, colmap.read_lenses),
    Format("OpenSfM", opensfm.SIGNATURE, opensfm.read_cameras, opensfm.read_lenses),
    Format("orthority", r'(?s)\A\s*\{.*"opk"\s*:\s*\[', orthority.read_cameras),
    Format("OpenDroneMap", odm.SIGNATURE, odm.read_shots),
    Format("orthority", r"\bfocal_len\W?\s*:", lenses=orthority.read_lenses),
    Format("OpenDroneMap", odm.LENS_SIGNATURE, lenses=odm.read_lenses),
)
_DOCUMENT_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
_COLMAP_BINARY = Format("COLMAP", "", colmap.read_cameras, colmap.read_lenses)


def read_orientation(source: str) -> Orientation | None:
    """Of a file, or of a folder that holds one. None for a table or a layer."""
    path, format = _recognise(source)
    if format is None:
        return None
    if format.cameras is None:
        raise UserError(
            "bad_cameras",
            "{file} holds a camera's calibration ({format}), but no positions. Give it with "
            "--interior, and the orientation file with --cameras.",
            file=path,
            format=format.name,
        )
    with understood(path):
        orientation = format.cameras(path)
        if not orientation.names:
            raise ValueError(format.name)
    return replace(orientation, format=format.name)


def read_lenses(source: str) -> dict[str, Lens] | None:
    """By camera name, from a calibration or an orientation file. None for a table or a layer."""
    path, format = _recognise(source)
    if format and format.lenses:
        with understood(path):
            return format.lenses(path)
    orientation = read_orientation(source)
    if orientation is None:
        return None
    exposures = [orientation.exposure(row, True) for row in range(len(orientation.names))]
    return {each.camera: each.lens for each in exposures if each.centre}


def _recognise(source: str) -> tuple[Path, Format | None]:
    path = Path(source.partition("|")[0])
    if path.is_dir() and path.suffix.lower() != ".gdb":
        for file in sorted(each for each in path.iterdir() if each.is_file()):
            if (format := _format_of(file)) and format.cameras:
                return file, format
        raise UserError(
            "bad_cameras",
            "{folder} is a folder, and holds no program's own orientation files. Choose a file.",
            folder=path,
        )
    if not path.is_file():
        return path, None
    format = _format_of(path)
    if format is None:
        if path.suffix.lower() in _DOCUMENT_SUFFIXES:
            refuse_large(path)
        refuse_unread(path, head_of(path))
    return path, format


def _format_of(path: Path) -> Format | None:
    if path.name in colmap.BINARY_FILES:
        return _COLMAP_BINARY
    head = head_of(path)
    return next((each for each in FORMATS if re.search(each.signature, head)), None)
