"""Cameras as a plain CSV table, which `read_cameras` reads back to the same values."""

import csv
from dataclasses import replace
from pathlib import Path

from ...core.cameras import CameraRecord, CameraSet
from ..crs import metres_per_height_unit, parse_crs
from .columns import ANGLES, OFFSET
from .lenses import DISTORTION
from .names import as_text, short_names
from .provenance import fitted_to, write_record

_ANGLE_SUFFIXES = {"degrees": "_deg", "gon": "_gon", "radians": "_rad"}


def write_cameras(path: Path, cameras: CameraSet) -> None:
    """Writes the table, its CRS to a .prj file and its record to `<path>.json`.

    A name may be an image's whole path. It keeps only the folders that tell it from the others.
    """
    names = short_names([camera.name for camera in cameras.records])
    named = [replace(each, name=name) for each, name in zip(cameras.records, names, strict=True)]
    references = fitted_to(cameras.record)
    rows = [
        {"name": as_text(camera.name)}
        | {heading: repr(float(value)) for heading, value in _values(camera, cameras).items()}
        | ({"fitted_to": references} if references else {})
        for camera in named
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows(rows)
    if cameras.crs:
        path.with_suffix(".prj").write_text(parse_crs(cameras.crs), encoding="utf-8")
    write_record(path, cameras.record, named)


def _values(camera: CameraRecord, cameras: CameraSet) -> dict[str, float]:
    """By heading. A heading names its unit wherever a reader could assume another."""
    values: dict[str, float] = {}
    if camera.centre is not None:
        is_metric = cameras.crs and metres_per_height_unit(cameras.crs) == 1
        values.update(zip(("x", "y", "z" if is_metric else "z_m"), camera.centre, strict=True))
    if camera.angles is not None:
        is_plain = cameras.angle_unit == "degrees" and not cameras.angle_unit_stated
        suffix = "" if is_plain else _ANGLE_SUFFIXES[cameras.angle_unit]
        values.update(zip((name + suffix for name in ANGLES), camera.angles, strict=True))
    if lens := camera.interior:
        values.update(focal_px=lens.focal_px, cx_px=lens.cx_px, cy_px=lens.cy_px)
        values.update(zip(DISTORTION, lens.distortion, strict=True), pixel_aspect=lens.aspect)
    if cameras.earth_curvature:
        values["earth_curvature"] = 1
    if camera.pixel_offset is not None:
        values.update(zip(OFFSET, camera.pixel_offset, strict=True))
    return values
