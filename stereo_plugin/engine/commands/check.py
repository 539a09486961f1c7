"""The `check` job: what a survey is, whether it can be reconstructed, and at what cost."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.events import Report, Result
from ...protocol.jobs.check import Check
from ...protocol.messages import Message, UserError
from ..block.block import Block
from ..block.pairs import Pair
from ..core.calls import Caller
from ..formats.cameras import CameraOptions, read_cameras
from ..formats.crs import horizontal
from ..formats.exif import read_exif
from ..formats.images import Image
from ..formats.layer_files import add_feature, check_layer_file, new_layer_file
from ..formats.library import ogr, spatial_reference
from ..formats.outputs import Outputs
from ..formats.polygons import Polygons
from ..orientation.placement import PlacedBlock, is_quickly_measured, is_small
from ..orientation.selection import PairSelection, select_pairs
from ..orientation.stage import MisfitError
from ..surface.estimates import Estimate, height_precision
from .survey import block_of, images_of, orient_block, source_files

_LAYER = "footprints"


def run(job: Check, report: Report) -> Result:
    if job.footprints:
        check_layer_file(job.footprints, _LAYER)
    images: list[Image] = []
    caller = Caller(report)
    block = with_sensors = oriented = placed = selection = estimate = problem = None
    with Outputs(source_files(job)) as outputs:
        draft = outputs.claim(job.footprints) if job.footprints else None
        try:
            images = images_of(job)
            block = block_of(job, images)
            with_sensors = block if block.has_cameras and block.photos else None
            oriented = orient_block(job, block, caller, job.quick)
            # A large block is judged by a sample of its pairs, to answer in seconds.
            is_whole = is_quickly_measured(block) if job.quick else is_small(block)
            selection = (
                select_pairs(oriented.placed, caller)
                if is_whole
                else PairSelection.of(oriented.placed)
            )
            placed = selection.placed
            estimate = Estimate.of(placed, job.resolution, job.model)
            summary = [Message("The survey can be reconstructed."), *estimate.summary(placed)]
            summary += [*oriented.result.lines, *oriented.result.warnings, *selection.warnings]
        except UserError as error:
            if not job.keep_going:
                raise
            placed = error.placed if isinstance(error, MisfitError) else placed
            problem, summary = {"code": error.code, "message": error.message}, [error.message]
        if placed:
            block = with_sensors = placed.block
            images = block.images
        crs, footprints = _footprints(images, block, placed)
        overlap = placed.overlap if placed and placed.pairs else None
        if draft:
            named = [(image.name, area) for image, area in zip(images, footprints, strict=True)]
            _write(draft, crs, [*named, ("stereo overlap", overlap)])
    geotags = [] if job.cameras else [_geotag(image) for image in images]
    names = [] if with_sensors else _camera_names(job, images)
    values = {
        "kind": block and block.imagery.value,
        "crs": crs or None,
        "images": [
            _image(image, area)
            | _camera(with_sensors, placed, index)
            | {"geotag": geotags[index] if geotags else None}
            | ({"camera": names[index]} if names else {})
            for index, (image, area) in enumerate(zip(images, footprints, strict=True))
        ],
        "pairs": [_pair(placed, pair) for pair in placed.pairs] if placed else [],
        "orientation": oriented and oriented.result.record,
        "left_out": selection.left_out_record if selection else [],
        "overlap": overlap and overlap.wkt,
        "overlap_km2": estimate and estimate.overlap_km2,
        "resolution": estimate and estimate.resolution,
        "height_precision": estimate and estimate.height_precision,
        "height_precision_m": estimate and estimate.height_precision_m,
        "estimated_seconds": estimate and estimate.seconds,
        "estimated_bytes": estimate and estimate.disk_bytes,
        "footprints": job.footprints,
        "problem": problem,
    }
    return Result(values, summary)


def _footprints(
    images: list[Image], block: Block | None, placed: PlacedBlock | None
) -> tuple[str, list[Polygons | None]]:
    """Without cameras, a georeferenced image has at least its rectangle."""
    if placed:
        return horizontal(placed.block.crs), list(placed.footprints.areas)
    grids = [image.grid for image in images]
    crs = horizontal((block and block.crs) or next((g.crs for g in grids if g), ""))
    return crs, [Polygons.from_bounds(g.bounds, g.crs).to_crs(crs) if g else None for g in grids]


def _image(image: Image, footprint: Polygons | None) -> dict[str, Any]:
    size = {"width": image.width, "height": image.height}
    return {
        "name": image.name,
        "source": image.source,
        **size,
        "georeferenced": image.grid is not None,
        "rpc": image.rpc is not None,
        "footprint": footprint and footprint.wkt,
    }


def _geotag(image: Image) -> tuple[float, float] | None:
    """Longitude and latitude, which place a photograph on the map before it is oriented."""
    position = None if image.grid else read_exif(image).position
    return position and position[:2]


def _camera_names(job: Check, images: list[Image]) -> list[str]:
    """Each image's row in the camera file, though the block cannot be opened yet."""
    with suppress(UserError):  # the check has a problem to report already
        if job.cameras and images:
            return [
                each.name for each in read_cameras(job.unpack(CameraOptions), images, False).records
            ]
    return []


def _camera(block: Block | None, placed: PlacedBlock | None, index: int) -> dict[str, Any]:
    values = dict.fromkeys(("camera", "centre", "pixel_size"))
    if block:
        photo = block.photos[index]
        centre = photo.view.position / (1, 1, block.height_scale)
        values["camera"] = block.camera_name(index)
        values["centre"] = centre.tolist() if np.isfinite(centre).all() else None
        if placed and placed.pairs:
            middle = photo.view.pixel_to_ground(photo.middle, placed.footprints.ground)
            values["pixel_size"] = photo.view.gsd_at(middle) if np.isfinite(middle).all() else None
    return values


def _pair(placed: PlacedBlock, pair: Pair) -> dict[str, Any]:
    found = placed.ties.get(pair.indices)
    measured = found if found and found.y_parallax else None
    return {
        **pair.names,
        "overlap_percent": 100 * pair.overlap,
        "base_to_height": pair.base_to_height,
        "height_precision": height_precision(pair.height_per_pixel, placed.block.height_scale),
        "cross_row_px": measured and measured.error_px,
        "cross_row_left_px": measured and measured.residual_px,
    }


def _write(path: Path, crs: str, areas: list[tuple[str, Polygons | None]]) -> None:
    with new_layer_file(path) as dataset:
        layer = dataset.CreateLayer(_LAYER, spatial_reference(crs), ogr.wkbMultiPolygon)
        layer.CreateField(ogr.FieldDefn("name"))
        for name, area in areas:
            if area and not area.is_empty:
                shape = ogr.ForceToMultiPolygon(ogr.CreateGeometryFromWkt(area.wkt))
                add_feature(layer, (name,), shape)
