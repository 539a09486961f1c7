"""Turns a reconstruction that has LiDAR in place of cameras into an ordinary one."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ....protocol.events import Note, Progress, Report
from ....protocol.jobs.reconstruct import Reconstruct
from ....protocol.messages import Message, UserError
from ...block.opening import absolute, height_scale, open_dem
from ...block.recognition import open_images
from ...core.grid import Bounds, Grid
from ...core.points import GROUND
from ...formats import crs as systems
from ...formats.cog import write_cog
from ...formats.images import Image
from ...formats.outputs import Outputs
from ...formats.polygons import Polygons
from ...formats.references import Reference, ReferenceOptions, open_reference
from ...formats.references.listing import open_readers
from ...geometry.terrain import Terrain
from ...matching.matcher import Matcher
from ..parallax import common_pixel, open_orthophotos
from .gathering import Sites, Surface, bounds_of, choose_pairs, gather_evidence, points_of
from .ground import grid_ground
from .projection import find_projection
from .quality import Quality, calibrate

MOST_IMAGES = 40

_FINEST_PIXEL_M = 0.1  # finer than this, LiDAR cannot tell what the images show
_FINEST_GROUND_M = 1.0
_MOST_GROUND_CELLS = 9e6
_WIDEST_ROOF_M = 150


@dataclass(frozen=True)
class Calibration:
    job: Reconstruct  # with the drafts of the cameras and the surface that were found
    fields: dict[str, Any]  # for the DSM's record and the job's result
    summary: list[Message]


def reference_files(job: Reconstruct) -> list[str]:
    return [reader.source.path for reader in open_readers(job.calibrate_on)[0]]


def find_cameras(job: Reconstruct, outputs: Outputs, report: Report) -> Calibration:
    """Drafts the cameras, and the surface if none is given, to lie beside the job's output."""
    images = open_images(job)
    _check(job, len(images))
    orthophotos = open_orthophotos(job, images)
    pixel = common_pixel(orthophotos, _FINEST_PIXEL_M)
    pairs = choose_pairs(orthophotos, pixel)
    crs, reference = _open_reference(job, orthophotos[0].crs, report)
    needs_ground = not job.ortho_dem and job.ortho_height is None
    stem = Path(job.output).absolute().with_suffix("")
    cameras, ground = f"{stem}_cameras.csv", f"{stem}_ground.tif"

    cameras_draft = outputs.claim(cameras)
    ground_draft = outputs.claim(ground) if needs_ground else None
    sites = Sites.choose(pairs, reference, report)
    surface = _surface(job, crs, bounds_of(pairs).padded(64 * pixel), pixel, report)
    matcher = Matcher.load(job.model, job.device)
    evidence = gather_evidence(pairs, sites, surface, matcher, report)
    report(Progress(Message("Fitting the cameras"), 0, 1))
    metres, projection = systems.metres_per_unit(crs), None
    if ground_draft:
        whole = surface(bounds_of(pairs))
        projection = find_projection(evidence, sites.patches, whole, 1 / metres, sites.are_all)
        evidence = [pair.draped(projection.surface) for pair in evidence]
        _write_surface(ground_draft, projection.surface)
    centres, qualities = calibrate(evidence, sites.patches)
    names = [image.name for image in images]
    _write_cameras(cameras_draft, images, centres / [1, 1, height_scale(crs)], crs)

    board = sites.patches.board
    outlines = [ring for site in sites.patches.sites for ring in board.black_outlines(site)]
    record: dict[str, Any] = {
        "blocks": Polygons.from_rings(outlines).wkt,
        "references": [absolute(file) for file in reference.files],
        "ground_from_reference": needs_ground,
        "pairs": [
            {"images": [names[index] for index in pair.images], **_figures(quality, metres)}
            for pair, quality in zip(evidence, qualities, strict=True)
        ],
    }
    if projection:
        record["ground_departure_m"] = round(projection.departure * metres, 3)
        record["ground_error_m"] = round(projection.error * metres, 3)
    found = replace(
        job,
        cameras=str(cameras_draft),
        ortho_dem=str(ground_draft) if ground_draft else job.ortho_dem,
        crs=crs,
        columns=None,
    )
    files = {"cameras": cameras, **({"ortho_dem": ground} if needs_ground else {})}
    return Calibration(found, {**files, "calibration": record}, _summary(reference, record))


def _check(job: Reconstruct, count: int) -> None:
    if job.cameras or job.frames or (job.ortho_dem and job.ortho_height is not None):
        raise UserError(
            "bad_option",
            "--calibrate-on is for orthophotos without cameras. Leave out --cameras and --frames, "
            "and give at most one of --ortho-dem and --ortho-height.",
        )
    if count > MOST_IMAGES:
        raise UserError(
            "image_count",
            "At most {most} orthophotos can be calibrated at once, and here are {count}. Work in "
            "parts, or ask the supplier for the camera positions.",
            most=MOST_IMAGES,
            count=count,
        )


def _open_reference(job: Reconstruct, map_crs: str, report: Report) -> tuple[str, Reference]:
    """Heights come from the reference, so they keep its datum unless the job names another."""
    own = open_reference(job.calibrate_on, job.unpack(ReferenceOptions), map_crs).parts[0][1].crs
    crs = systems.with_heights(map_crs, job.height_crs or (systems.vertical_datum(own) and own))
    reference = open_reference(job.calibrate_on, job.unpack(ReferenceOptions), crs)
    for message in reference.warnings:
        report(Note(message, warning=True))
    return crs, reference


def _surface(job: Reconstruct, crs: str, bounds: Bounds, pixel: float, report: Report) -> Surface:
    if job.ortho_dem:
        dem, _ = open_dem(job.ortho_dem, crs, bounds)
        return lambda part: dem.terrain(part, 2 * pixel)
    if job.ortho_height is None:
        whole = _ground(job, crs, bounds, pixel, report)
    else:
        whole = Terrain.level(job.ortho_height * height_scale(crs))
    return lambda part: whole


def _ground(job: Reconstruct, crs: str, bounds: Bounds, pixel: float, report: Report) -> Terrain:
    metres = systems.metres_per_unit(crs)
    area = (bounds.right - bounds.left) * (bounds.top - bounds.bottom)
    cell = max(_FINEST_GROUND_M / metres, pixel, (area / _MOST_GROUND_CELLS) ** 0.5)
    grid = Grid.covering(bounds, cell, crs)
    options = replace(job.unpack(ReferenceOptions), returns="all", classes=str(GROUND))
    ground = open_reference(job.calibrate_on, options, crs)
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


def _write_surface(path: Path, surface: Terrain) -> None:
    crs = surface.grid.crs
    heights = (surface.heights / height_scale(crs)).astype(np.float32)
    write_cog(path, surface.grid, heights, unit=systems.height_unit_name(crs))


def _write_cameras(path: Path, images: Sequence[Image], centres: np.ndarray, crs: str) -> None:
    """Rows hold whole paths: a bare name could be shared, or look like a spreadsheet's formula."""
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["name", "x", "y", "z"])
        table.writerows([i.source, *at.round(3)] for i, at in zip(images, centres, strict=True))
    path.with_suffix(".prj").write_text(crs, encoding="utf-8")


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
