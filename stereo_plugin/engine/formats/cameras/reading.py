"""One camera record for each image, from an orientation file and the options."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ....protocol.messages import UserError
from ...core.cameras import CameraRecord, CameraSet
from .. import crs as systems
from ..images import Image
from ..table_crs import parse_position_crs
from . import native, poses
from .lenses import Lens, camera_key
from .options import CameraOptions
from .orientation import Angles, Exposure, Orientation
from .provenance import read_record
from .rows import match_rows
from .sources import open_camera_table
from .tabular import read_lens_table, read_orientation_table

_LOCAL_MODEL_REACH = 1000  # no block on a map lies this near to the origin


def read_cameras(options: CameraOptions, images: Sequence[Image], frames: bool) -> CameraSet:
    """Centres for orthophotos; for raw `frames`, angles and interior orientation too."""
    assert options.cameras is not None  # nosec B101
    orientation = _read_orientation(options.cameras, options.columns, options.crs)
    rows = match_rows(options.cameras, orientation, [image.source for image in images], frames)
    exposures = [orientation.exposure(row, frames) for row in rows]
    _refuse_unoriented(options.cameras, orientation, images, exposures, frames)
    frames = frames and exposures[0].centre is not None
    lenses = _interior_files(options, exposures) if frames else [Lens()] * len(rows)
    image_crs = images[0].grid.crs if images[0].grid else ""
    metres = _metres_per_z(orientation, options.height_crs, image_crs)
    records = []
    for image, row, exposure, filed in zip(images, rows, exposures, lenses, strict=True):
        centre = exposure.centre and (*exposure.centre[:2], exposure.centre[2] * metres)
        record = CameraRecord(orientation.names[row], centre, pixel_offset=exposure.pixel_offset)
        if frames:
            from_files = filed.scaled_to(image).over(exposure.lens.scaled_to(image))
            interior = Lens.of_options(options).over(from_files).interior(image)
            record = replace(record, angles=exposure.angles, interior=interior)
        records.append(record)
    is_open = options.angle_unit != "auto" and not orientation.format
    unit = options.angle_unit if is_open else orientation.angle_unit
    cameras = CameraSet(
        records,
        orientation.crs,
        unit or "degrees",
        unit is not None,
        read_record(options.cameras, records, [each.fitted_to for each in exposures]),
        orientation.earth_curvature,
    )
    return _on_map(cameras, orientation, options.height_crs, image_crs)


def _read_orientation(source: str, columns: str | None, crs: str | None) -> Orientation:
    crs = parse_position_crs(crs) if crs else ""
    orientation = native.read_orientation(source)
    if orientation is None:
        return read_orientation_table(open_camera_table(source), columns, crs)
    if crs and orientation.is_crs_certain and not systems.same_horizontal(crs, orientation.crs):
        raise UserError(
            "bad_crs",
            "The cameras in {file} are in {crs}. Leave out --crs, and export the result to "
            "another CRS afterwards.",
            file=source,
            crs=systems.crs_name(orientation.crs),
        )
    keeps_heights = systems.vertical(orientation.crs) and not systems.vertical_datum(crs)
    if crs and keeps_heights and systems.has_map_coordinates(crs):
        crs = systems.with_heights(crs, orientation.crs)
    return replace(orientation, crs=crs or orientation.crs)


def _refuse_unoriented(
    source: str,
    orientation: Orientation,
    images: Sequence[Image],
    exposures: Sequence[Exposure],
    frames: bool,
) -> None:
    for image, exposure in zip(images, exposures, strict=True):
        if not (exposure.pixel_offset or (exposure.angles if frames else exposure.centre)):
            raise UserError(
                "missing_camera",
                "{file} lists {image}, but not its orientation. Leave the image out.",
                file=source,
                image=image.source,
            )
    reach = max(math.hypot(*each.centre[:2]) if each.centre else 0 for each in exposures)
    if orientation.format and not orientation.crs and reach < _LOCAL_MODEL_REACH:
        raise UserError(
            "not_georeferenced",
            "The cameras in {file} are in local coordinates, not on a map. Georeference the block "
            "in {format}, and export it again.",
            file=source,
            format=orientation.format,
        )


def _metres_per_z(orientation: Orientation, height_crs: str | None, image_crs: str) -> float:
    """The unit that the file states, else that of --height-crs, its own CRS or the images'."""
    if orientation.is_ellipsoidal or systems.is_geocentric(orientation.crs):
        return 1.0
    crs = systems.with_heights(orientation.crs or image_crs or "EPSG:4326", height_crs)
    implied, stated = systems.metres_per_height_unit(crs), orientation.metres_per_z
    is_same_foot = stated == systems.METRES_PER["ft"] and systems.unit_name(implied) == "us-ft"
    return implied if stated is None or is_same_foot else stated


def _on_map(
    cameras: CameraSet, orientation: Orientation, height_crs: str | None, image_crs: str
) -> CameraSet:
    """Geocentric centres become geographic, and angles come to refer to the axes of a map."""
    angles, is_geocentric = orientation.angles, systems.is_geocentric(cameras.crs)
    if cameras.records[0].centre is None:
        return cameras
    if is_geocentric:
        cameras, angles = poses.geocentric_to_geographic(cameras, angles), Angles.ON_HORIZON
    if is_geocentric or orientation.is_ellipsoidal:
        cameras = poses.ellipsoidal_to_datum(cameras, height_crs)
    crs = cameras.crs or image_crs
    is_on_map = angles is Angles.ON_MAP and (not cameras.crs or systems.is_projected(crs))
    if cameras.records[0].angles is None or is_on_map or not crs:
        return cameras
    return poses.horizon_to_map(replace(cameras, crs=crs), angles)


def read_lens_file(source: str) -> dict[str, Lens]:
    """By the camera's name."""
    lenses = native.read_lenses(source)
    return read_lens_table(open_camera_table(source)) if lenses is None else lenses


def _interior_files(options: CameraOptions, exposures: list[Exposure]) -> list[Lens]:
    if not options.interior:
        return [Lens()] * len(exposures)
    lenses = read_lens_file(options.interior)
    used = {exposure.camera for exposure in exposures}
    if len(lenses) == len(used) == 1:
        return [*lenses.values()] * len(exposures)
    by_name = {camera_key(name): lens for name, lens in lenses.items()}
    if missing := sorted(name for name in used if camera_key(name) not in by_name):
        raise UserError(
            "no_interior",
            "{file} has no camera '{name}', only: {names}. Name each frame's camera in a column "
            "'camera' of the orientation file.",
            file=options.interior,
            name=missing[0],
            names=", ".join(list(lenses)[:8]),
        )
    return [by_name[camera_key(exposure.camera)] for exposure in exposures]
