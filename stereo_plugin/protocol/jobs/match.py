"""Matching one rectified pair."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Job, Kind, option


@dataclass(frozen=True)
class MatcherJob(Job):
    """The options of every job that runs the matcher."""

    model: str = option(
        Kind.MODEL,
        "Model",
        "A shipped model (accurate, fast), the classical baseline (sgm), or a model file.",
        "accurate",
        choices=("accurate", "fast", "sgm"),
    )
    device: str = option(
        Kind.CHOICE,
        "Device",
        "Where to compute; auto takes the best device that is present.",
        "auto",
        choices=("auto", "cpu", "cuda", "mps"),
        advanced=True,
    )


@dataclass(frozen=True)
class Match(MatcherJob):
    command = "match"
    title = "Match a rectified pair"
    description = "Writes the disparity d of each left pixel, where x_right = x_left - d."

    left: str = option(Kind.RASTER, "Left image", "The reference image.", positional=True)
    right: str = option(Kind.RASTER, "Right image", "Its partner, row for row.", positional=True)
    output: str = option(
        Kind.RASTER_OUTPUT, "Disparity", "Float32 pixels, nodata where unsure.", short="-o"
    )
    range: tuple[int, int] | None = option(
        Kind.INTEGER,
        "Disparity range",
        "The disparities to search, in pixels; found from the images if left out.",
        None,
        parts=("MIN", "MAX"),
    )
    confidence: str | None = option(
        Kind.RASTER_OUTPUT, "Confidence", "Also write each pixel's confidence, from 0 to 1.", None
    )
