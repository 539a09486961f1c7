"""Bare earth from a surface model."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Job, Kind, option


@dataclass(frozen=True)
class Terrain(Job):
    command = "terrain"
    title = "Derive the terrain"
    description = (
        "Takes buildings, trees and cars out of a DSM, and interpolates the ground under them. "
        "Interpolated cells are flagged."
    )

    dsm: str = option(Kind.RASTER, "DSM", "The surface model.", positional=True)
    output: str = option(
        Kind.RASTER_OUTPUT, "Terrain", "The bare earth, on the DSM's grid.", short="-o"
    )
    heights: str | None = option(
        Kind.RASTER_OUTPUT, "Heights above ground", "Also write the DSM minus the terrain.", None
    )
    contours: str | None = option(
        Kind.VECTOR_OUTPUT, "Contours", "Also write the terrain's contour lines.", None
    )
    contour_interval: float | None = option(
        Kind.NUMBER,
        "Contour interval",
        "In the DSM's height unit. A round number that suits the relief if left out.",
        None,
        minimum=0.01,
        maximum=10_000,
        advanced=True,
    )
    points: str | None = option(
        Kind.FILE,
        "Points to classify",
        "A LAS or LAZ file. A copy with the ground in class 2 is written beside the terrain.",
        None,
        advanced=True,
    )
