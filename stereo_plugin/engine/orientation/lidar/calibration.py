"""Finds the camera centres of orthophotos from LiDAR, and their DEM if that is missing too."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....protocol.events import Progress, Report
from ....protocol.messages import Message, UserError
from ...block.block import Block
from ...block.ortho_dem import HeightArray
from ...core.calls import Caller
from ...core.cameras import CameraRecord, CameraSet
from ...core.grid import Bounds, Grid
from ...core.points import GROUND
from ...formats import crs as systems
from ...formats.polygons import Polygons
from ...formats.references import Reference, open_reference
from ...geometry.terrain import Terrain
from ...matching.matcher import Matcher
from ..parallax import ortho_pairs
from ..report import OrientationResult
from .chequerboard import FINEST_GSD_M
from .control import LidarControl, points_of
from .gathering import PairSites, Surface, bounds_of, gather_observations
from .ground import grid_ground
from .projection import find_projection
from .quality import Quality, fit_and_assess

MOST_IMAGES = 40
_FINEST_GROUND_M = 1.0
_MOST_GROUND_CELLS = 9e6
_WIDEST_ROOF_M = 150


def calibrate(block: Block, lidar: LidarControl, caller: Caller) -> OrientationResult:
    """The cameras that are found hold the record of the fit."""
    _check(block)
    report, pairs = caller.report, ortho_pairs(block, caller, FINEST_GSD_M)
    reference = lidar.open(block.crs, block.options.height_crs, report)
    block, gsd = replace(block, crs=reference.crs), next(iter(pairs.values())).gsd
    needs_ground, metres = block.projection_surface is None, systems.metres_per_unit(block.crs)

    sites = PairSites.choose(pairs, reference, report)
    surface = _surface(block, lidar, bounds_of(pairs).padded(64 * gsd), gsd, report)
    matcher = Matcher.load(lidar.model, lidar.device)
    observations = gather_observations(pairs, sites, surface, matcher, report)
    report(Progress(Message("Fitting the cameras"), 0, 1))
    record: dict[str, Any] = {
        "blocks": Polygons.from_rings(sites.reference.black_outlines()).wkt,
        "references": reference.files,
        "ground_from_reference": needs_ground,
    }
    if needs_ground:
        whole = surface(bounds_of(pairs))
        found = find_projection(observations, sites.reference, whole, 1 / metres, sites.are_all)
        observations = [pair.draped(found.surface) for pair in observations]
        heights = (found.surface.heights / block.height_scale).astype(np.float32)
        block = replace(block, ortho_dem=HeightArray(found.surface.grid, heights))
        record["ground_departure_m"] = round(found.departure * metres, 3)
        record["ground_error_m"] = round(found.error * metres, 3)

    centres, qualities = fit_and_assess(observations, sites.reference)
    record["pairs"] = [
        {"images": [block.images[index].name for index in pair.images], **_figures(each, metres)}
        for pair, each in zip(observations, qualities, strict=True)
    ]
    records = [
        CameraRecord(image.source, tuple((centre * (1, 1, metres)).round(3).tolist()))
        for image, centre in zip(block.images, centres, strict=True)
    ]
    cameras = CameraSet(records, block.crs, "degrees", False, {"calibration": record})
    return OrientationResult(
        replace(block, cameras=cameras), True, summary=_summary(reference, record)
    )


def _check(block: Block) -> None:
    if len(block.images) > MOST_IMAGES:
        raise UserError(
            "image_count",
            "At most {most} orthophotos can be calibrated at once, and here are {count}. Work in "
            "parts, or ask the supplier for the camera positions.",
            most=MOST_IMAGES,
            count=len(block.images),
        )


def _surface(
    block: Block, lidar: LidarControl, bounds: Bounds, gsd: float, report: Report
) -> Surface:
    if dem := block.dem:
        return lambda part: dem.terrain(part, 2 * gsd)
    whole = block.projection_surface or _ground(lidar, block.crs, bounds, gsd, report)
    return lambda part: whole


def _ground(lidar: LidarControl, crs: str, bounds: Bounds, gsd: float, report: Report) -> Terrain:
    metres = systems.metres_per_unit(crs)
    area = (bounds.right - bounds.left) * (bounds.top - bounds.bottom)
    cell = max(_FINEST_GROUND_M / metres, gsd, (area / _MOST_GROUND_CELLS) ** 0.5)
    grid = Grid.covering(bounds, cell, crs)
    options = replace(lidar.options, returns="all", classes=str(GROUND))
    ground = open_reference(lidar.sources, options, crs)
    try:
        heights = grid_ground(grid, points_of(ground, bounds, report), _WIDEST_ROOF_M / metres)
    except UserError as error:
        if error.code not in ("no_reference", "reference_misses"):
            raise
        raise UserError(
            "calibration_no_ground",
            "{reference} has no points of the ground class (2) under the images. Ask the supplier "
            "for the DEM that the orthophotos were projected on, and give it with --ortho-dem.",
            reference=ground.name,
        ) from error
    return Terrain(grid, heights)


def _figures(quality: Quality, metres: float) -> dict[str, float]:
    figures = {
        "base_to_height": quality.base_to_height,
        "agreement_percent": quality.agreement_percent,
        "block_offset_m": quality.block_offset * metres,
        "relief_m": quality.relief * metres,
        "height_uncertainty_m": quality.height_uncertainty * metres,
        "position_uncertainty_m": quality.position_uncertainty * metres,
    }
    return {name: round(value, 3) for name, value in figures.items()}


def _summary(reference: Reference, record: dict[str, Any]) -> list[Message]:
    weakest = max(record["pairs"], key=lambda each: each["height_uncertainty_m"])
    fit = Message(
        "Cameras calibrated on {reference}: {agreement:.0f} % of the raised matches land on it, "
        "and the cameras leave something {relief:.0f} m tall uncertain by {height:.2f} m in height "
        "and {position:.2f} m in position. Scoring uses only the blocks that were held out.",
        reference=reference.name,
        agreement=weakest["agreement_percent"],
        relief=weakest["relief_m"],
        height=weakest["height_uncertainty_m"],
        position=weakest["position_uncertainty_m"],
    )
    if not record["ground_from_reference"]:
        return [fit]
    ground = Message(
        "The surface under the orthophotos was found about {departure:.2f} m from the reference's "
        "ground. It is uncertain by {error:.2f} m, and so is every height.",
        departure=record["ground_departure_m"],
        error=record["ground_error_m"],
    )
    return [fit, ground]
