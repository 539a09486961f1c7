"""The `check` job: what a survey is, whether it can be reconstructed, and at what cost."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.events import Report, Result
from ...protocol.jobs.check import Check
from ...protocol.messages import Message, UserError
from ..block.opening import source_files
from ..block.pairs import Pair
from ..formats.crs import horizontal
from ..formats.layer_files import add_feature, check_layer_file, new_layer_file
from ..formats.library import ogr, spatial_reference
from ..formats.outputs import Outputs
from ..formats.polygons import Polygons
from ..orientation.diagnosis import misfit
from ..orientation.stage import Plan
from ..surface.estimates import Estimate, height_precision

_LAYER = "footprints"


def run(job: Check, report: Report) -> Result:
    if job.footprints:
        check_layer_file(job.footprints, _LAYER)
    plan = Plan(job, report)
    estimate = problem = None
    with Outputs(source_files(job)) as outputs:
        draft = outputs.claim(job.footprints) if job.footprints else None
        try:
            plan.check()
            estimate = Estimate.of(plan, job.resolution)
            summary = [Message("The survey can be reconstructed."), *estimate.summary(plan)]
            summary += _warnings(plan)
        except UserError as error:
            if not job.keep_going:
                raise
            problem, summary = {"code": error.code, "message": error.message}, [error.message]
        crs, footprints = _footprints(plan)
        overlap = plan.overlap if plan.pairs else None
        if draft:
            named = [
                (image.name, area) for image, area in zip(plan.images, footprints, strict=True)
            ]
            _write(draft, crs, [*named, ("stereo overlap", overlap)])
    values = {
        "kind": plan.opened and plan.opened.kind.value,
        "crs": crs or None,
        "images": [_image(plan, index, area) for index, area in enumerate(footprints)],
        "pairs": [_pair(plan, pair) for pair in plan.pairs],
        "overlap": overlap and overlap.wkt,
        "overlap_km2": estimate and estimate.overlap_km2,
        "resolution": estimate and estimate.resolution,
        "height_precision": estimate and estimate.height_precision,
        "estimated_seconds": estimate and estimate.seconds,
        "estimated_bytes": estimate and estimate.disk_bytes,
        "footprints": job.footprints,
        "problem": problem,
    }
    return Result(values, summary)


def _warnings(plan: Plan) -> list[Message]:
    probed = [(pair.indices, plan.probes.get(pair.indices)) for pair in plan.pairs]
    return [
        Message("A pair is left out. {why}", why=misfit(plan.survey, indices, found).message)
        for indices, found in probed
        if found and not found.fits
    ]


def _footprints(plan: Plan) -> tuple[str, list[Polygons | None]]:
    """Without cameras, a georeferenced image has at least its rectangle."""
    if plan.footprints:
        return horizontal(plan.survey.crs), list(plan.footprints)
    grids = [image.grid for image in plan.images]
    crs = horizontal(plan.opened.crs if plan.opened else next((g.crs for g in grids if g), ""))
    return crs, [Polygons.from_bounds(g.bounds, g.crs).to_crs(crs) if g else None for g in grids]


def _image(plan: Plan, index: int, footprint: Polygons | None) -> dict[str, Any]:
    image, photo = plan.images[index], plan.opened and plan.opened.photos[index]
    centre = pixel_size = None
    if photo and photo.centre is not None:
        centre = (photo.centre / (1, 1, plan.survey.height_scale)).tolist()
    if photo and plan.pairs:
        middle = photo.view.pixel_to_ground(photo.middle, plan.ground)
        pixel_size = photo.view.pixel_size_at(middle) if np.isfinite(middle).all() else None
    return {
        "name": image.name,
        "source": image.source,
        "width": image.width,
        "height": image.height,
        "camera": photo and photo.camera,
        "centre": centre,
        "footprint": footprint and footprint.wkt,
        "pixel_size": pixel_size,
    }


def _pair(plan: Plan, pair: Pair) -> dict[str, Any]:
    found = plan.probes.get(pair.indices)
    measured = found if found and found.row_error else None
    return {
        **pair.names,
        "overlap_percent": 100 * pair.overlap,
        "base_to_height": pair.base_to_height,
        "height_precision": height_precision(pair.height_per_pixel, plan.survey.height_scale),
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
