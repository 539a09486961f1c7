"""Checking a survey before time is spent on it."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Kind, option
from .survey import SurfaceJob


@dataclass(frozen=True)
class Check(SurfaceJob):
    command = "check"
    title = "Check a survey"
    description = (
        "Finds footprints, pairs and overlap, measures how well the cameras fit the images, and "
        "estimates precision, time and disk space."
    )

    footprints: str | None = option(
        Kind.VECTOR_OUTPUT,
        "Footprints",
        "Also write the images' footprints and their stereo overlap as polygons.",
        None,
    )
    keep_going: bool = option(
        Kind.FLAG,
        "Report problems without failing",
        "Put a problem in the result, beside what was found until then.",
        False,
        advanced=True,
    )
    quick: bool = option(
        Kind.FLAG,
        "Skip a long orientation",
        "Find no missing cameras, and adjust a large block only if a sample of it does not fit.",
        False,
        advanced=True,
    )
