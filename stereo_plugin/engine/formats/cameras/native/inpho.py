"""Trimble Inpho's project files (.prj)."""

import re
from pathlib import Path

import numpy as np

from ...headings import metres_per
from ...table_crs import known_crs
from ..lens_fit import TOLERANCE_PX, fit_lens
from ..lenses import Length, Lens
from ..orientation import Exposure, Orientation
from .parsing import number, numbers, posed, read_text

Fields = dict[str, str]  # each tag's text, up to the next tag

_BLOCK = re.compile(r"^\$(\w+)[^\n]*\n(.*?)(?=^\$|\Z)", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"^[ \t]+\$(\w+)[ \t]*:?(.*?)(?=^[ \t]+\$|\Z)", re.MULTILINE | re.DOTALL)
_SKEWED = 1e-9  # pixels per millimetre


def read_cameras(path: Path) -> Orientation:
    blocks = _BLOCK.findall(re.sub(r"(?m)^[ \t]*#.*\n", "", read_text(path)))
    project = _fields("".join(text for kind, text in blocks if kind == "PROJECT"))
    cameras = dict(
        _camera(text) for kind, text in blocks if kind in ("CAMERA", "CAMERA_DEFINITION")
    )
    systems = [_fields(text) for kind, text in blocks if kind == "COORDINATE_SYSTEM_SET"]
    photos = [_fields(text) for kind, text in blocks if kind == "PHOTO"]
    return Orientation.of(
        [(_name(photo), _exposure(photo, cameras)) for photo in photos],
        crs=known_crs(_coordinate_system(project, systems).strip()),
        metres_per_z=metres_per(project.get("LINEAR_UNITS_OF_OBJECT", "")),
    )


def _fields(text: str) -> Fields:
    return dict(_FIELD.findall(text))


def _coordinate_system(project: Fields, systems: list[Fields]) -> str:
    """Newer projects list several, and name the one that they deliver in."""
    name = project.get("DELIVERABLES_COORD_SYSTEM", "").strip()
    named = [each for each in systems if len(systems) == 1 or each["ID"].strip() == name]
    return next(filter(None, (each.get("COORDINATE_SYSTEM") for each in [project, *named])), "")


def _name(photo: Fields) -> str:
    return photo.get("PHOTO_FILE", "").strip() or photo["PHOTO_NUM"].strip()


def _exposure(photo: Fields, cameras: dict[str, tuple[Lens, np.ndarray]]) -> Exposure:
    """After a date: the focal length, the centre, and the rotation from the world to the photo."""
    if "EXT_ORI" not in photo:
        return Exposure()
    values = numbers(photo["EXT_ORI"].partition("\n")[2])
    name = photo.get("CAMERA_ID", "").strip()
    lens, to_photo = cameras.get(name, (Lens(), np.eye(3)))
    lens = lens if lens.focal else Lens(Length(abs(values[0]), "mm")).over(lens)
    return posed(values[1:4], values[4:13].reshape(3, 3).T @ to_photo, name, lens)


def _camera(text: str) -> tuple[str, tuple[Lens, np.ndarray]]:
    """Its name, its lens, and the quarter turn from the image's axes to the photo's."""
    head, *calibrations = text.split("$CALIBRATION_SET")
    fields = _fields(head.rstrip(" \t"))
    name = (fields.get("ID") or fields["TYPE"]).strip()
    if calibrations:
        by_id = {each["ID"].strip(): each for each in map(_fields, calibrations)}
        fields |= by_id[fields.get("ACTIVE_CALIBRATION", next(iter(by_id))).strip()]
    if "CCD_INTERIOR_ORIENTATION" not in fields:
        return name, (Lens(unsupported=fields.get("KIND", "FilmFrame").strip()), np.eye(3))
    affine = numbers(fields["CCD_INTERIOR_ORIENTATION"]).reshape(2, 3)  # millimetres to pixels
    to_photo = np.eye(3)
    to_photo[:2, :2] = (affine[:, :2].T * (1, -1) / np.abs(affine[:, :2]).max()).round()
    return name, (_lens(fields, affine, to_photo[:2, :2]), to_photo)


def _lens(fields: Fields, affine: np.ndarray, to_photo: np.ndarray) -> Lens:
    size = number(fields["CCD_COLUMNS"]), number(fields["CCD_ROWS"])
    principal = affine @ (*numbers(fields.get("PRINCIPAL_POINT_PPA", "0 0")), 1)
    if not fields.get("PIXEL_REFERENCE", "Center").strip().startswith("Center"):
        principal -= 0.5
    to_pixels = affine[:, :2] @ to_photo * (1, -1)
    matrix = to_pixels * abs(number(fields["FOCAL_LENGTH"]))
    if _largest_distortion(fields, np.hypot(*size) / 2, to_pixels[0, 0]) > TOLERANCE_PX:
        model = fields.get("DISTORTION_TYPE", "Polynomial").strip()
        return Lens.in_pixels(size, np.diag(matrix), principal, unsupported=model)
    if max(abs(to_pixels[0, 1]), abs(to_pixels[1, 0])) < _SKEWED:
        return Lens.in_pixels(size, np.diag(matrix), principal)

    def project(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        column, row = principal[:, None] + matrix @ np.array([x, y])
        return column, row

    return fit_lens(size, project, "CCD_INTERIOR_ORIENTATION")


def _largest_distortion(fields: Fields, radius_px: float, pixels_per_mm: float) -> float:
    """In pixels, at most. Infinite for a table."""
    tables = (fields.get(name, "") for name in ("DISTORTION", "DISTORTION_TABLE"))
    if any(re.search("[1-9]", table) for table in tables):
        return np.inf
    radii = np.linspace(0, radius_px / pixels_per_mm)
    radial = np.polynomial.polynomial.polyval(radii**2, numbers(fields.get("RADIAL_COEFFS", "0")))
    decentring = 3 * np.hypot(*numbers(fields.get("DECENTRE_COEFFS", "0 0"))[:2]) * radii**2
    return (np.abs(radial * radii) + decentring).max() * pixels_per_mm
