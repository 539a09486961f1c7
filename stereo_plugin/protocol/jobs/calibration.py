"""The options of a job that can fit its cameras to control."""

from __future__ import annotations

from dataclasses import dataclass

from ..options import Kind, option
from .evaluate import ReferenceJob


@dataclass(frozen=True)
class CalibrationJob(ReferenceJob):
    calibrate_on: tuple[str, ...] = option(
        Kind.REFERENCE,
        "Calibrate on",
        "LiDAR, or another surface, to fit the cameras to; orthophotos then need none. "
        "Part of it is held out for scoring. Repeat for more tiles, or give their folder.",
        (),
        many=True,
    )
    control: str | None = option(
        Kind.FILE,
        "Ground control",
        "Surveyed points with their marks in the images, as in OpenDroneMap's gcp_list.txt.",
        None,
    )
    check_points: str | None = option(
        Kind.TEXT,
        "Check points",
        "The names of control points that only test the result, with commas between them.",
        None,
        advanced=True,
    )
    adjust: bool = option(
        Kind.FLAG,
        "Adjust the block",
        "Correct the cameras that tie points across three or more images show to be off.",
        True,
        advanced=True,
    )
