"""One camera record for each image, from an orientation file and the options."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ....protocol.messages import UserError
from ...core.cameras import CameraRecord, CameraSet
from .. import crs as systems
from ..images import Image
from .documents import read_lens_document, read_reconstruction
from .lenses import Lens
from .names import NameIndex
from .options import CameraOptions
from .orientation import Exposure, Orientation
from .provenance import read_record
from .sources import open_camera_table
from .tabular import read_lens_table, read_orientation_table


def read_cameras(options: CameraOptions, images: Sequence[Image], frames: bool) -> CameraSet:
    """Centres for orthophotos; for raw `frames`, angles and interior orientation too."""
    assert options.cameras is not None  # nosec B101
    orientation = read_orientation(options.cameras, options.columns, options.crs)
    rows = _match(options.cameras, orientation, images, frames)
    exposures = [orientation.exposure(row, frames) for row in rows]
    frames = frames and exposures[0].centre is not None
    if frames and orientation.crs and not systems.is_projected(orientation.crs):
        raise UserError(
            "bad_crs",
            "The cameras in {file} are in {crs}, but omega, phi and kappa need a projected CRS. "
            "Export the orientation in one.",
            file=options.cameras,
            crs=systems.crs_name(orientation.crs),
        )
    lenses = _interior_files(options, exposures) if frames else [Lens()] * len(rows)
    metres = _metres_per_height_unit(options, orientation, images[0])
    records = []
    for image, row, exposure, filed in zip(images, rows, exposures, lenses, strict=True):
        interior = None
        if frames:
            from_files = filed.scaled_to(image).over(exposure.lens.scaled_to(image))
            interior = Lens.of_options(options).over(from_files).interior(image)
        centre = exposure.centre and (*exposure.centre[:2], exposure.centre[2] * metres)
        name = orientation.names[row]
        records.append(CameraRecord(name, centre, exposure.angles, interior, exposure.pixel_offset))
    is_open = options.angle_unit != "auto" and not is_reconstruction(options.cameras)
    unit = options.angle_unit if is_open else orientation.angle_unit
    record = read_record(options.cameras, records, [each.fitted_to for each in exposures])
    return CameraSet(records, orientation.crs, unit or "degrees", unit is not None, record)


def is_reconstruction(source: str) -> bool:
    return Path(source).suffix.lower() == ".json"


def read_orientation(source: str, columns: str | None, crs: str | None) -> Orientation:
    crs = systems.parse_map_crs(crs) if crs else ""
    if not is_reconstruction(source):
        return read_orientation_table(open_camera_table(source), columns, crs)
    orientation = read_reconstruction(source)
    if crs and orientation.crs and not systems.same_horizontal(crs, orientation.crs):
        raise UserError(
            "bad_crs",
            "The cameras in {file} are in {crs}. Leave out --crs, and export the result to "
            "another CRS afterwards.",
            file=source,
            crs=systems.crs_name(orientation.crs),
        )
    return orientation


def _match(
    source: str, orientation: Orientation, images: Sequence[Image], frames: bool
) -> list[int]:
    index = NameIndex(orientation.names)
    taken: dict[int, Image] = {}
    for image in images:
        rows = index.rows_for(image.source)
        if not rows:
            raise _no_row(source, orientation, image)
        if len({orientation.exposure(row, frames) for row in rows}) > 1:
            raise UserError(
                "ambiguous_camera",
                "Several rows of {file} fit {image}: {names}. Keep one, or rename the image.",
                file=source,
                image=image.source,
                names=", ".join(orientation.names[row] for row in rows[:4]),
            )
        if rows[0] in taken:
            raise UserError(
                "ambiguous_camera",
                "{first} and {second} both fit the camera '{name}' in {file}. Give each exposure "
                "once.",
                first=taken[rows[0]].source,
                second=image.source,
                name=orientation.names[rows[0]],
                file=source,
            )
        taken[rows[0]] = image
    return list(taken)


def _no_row(source: str, orientation: Orientation, image: Image) -> UserError:
    if any("\ufffd" in name for name in orientation.names):
        return UserError(
            "missing_camera",
            "{file} has no row for {image}, and its accents are not UTF-8. Save it as 'CSV UTF-8'.",
            file=source,
            image=image.source,
        )
    return UserError(
        "missing_camera",
        "{file} has no row for {image}; its names look like '{example}'. Add the row, or leave "
        "the image out.",
        file=source,
        image=image.source,
        example="".join(orientation.names[:1])[:60],
    )


def _interior_files(options: CameraOptions, exposures: list[Exposure]) -> list[Lens]:
    if not options.interior:
        return [Lens()] * len(exposures)
    if Path(options.interior).suffix.lower() in (".json", ".yaml", ".yml"):
        lenses = read_lens_document(options.interior)
    else:
        lenses = read_lens_table(open_camera_table(options.interior))
    used = {exposure.camera for exposure in exposures}
    if len(lenses) == len(used) == 1:
        return [*lenses.values()] * len(exposures)
    by_name = {_camera_key(name): lens for name, lens in lenses.items()}
    if missing := sorted(name for name in used if _camera_key(name) not in by_name):
        raise UserError(
            "no_interior",
            "{file} has no camera '{name}', only: {names}. Name each frame's camera in a column "
            "'camera' of the orientation file.",
            file=options.interior,
            name=missing[0],
            names=", ".join(list(lenses)[:8]),
        )
    return [by_name[_camera_key(exposure.camera)] for exposure in exposures]


def _camera_key(name: str) -> str:
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return plain.removeprefix("v2 ")  # OpenDroneMap writes both forms


def _metres_per_height_unit(
    options: CameraOptions, orientation: Orientation, image: Image
) -> float:
    """The unit that the file states, else that of --height-crs, its own CRS or the image's."""
    crs = orientation.crs or (image.grid.crs if image.grid else "") or "EPSG:4326"
    implied = systems.metres_per_height_unit(systems.with_heights(crs, options.height_crs))
    is_same_foot = orientation.height_unit == "ft" and systems.unit_name(implied) == "us-ft"
    return implied if is_same_foot else systems.METRES_PER.get(orientation.height_unit, implied)
