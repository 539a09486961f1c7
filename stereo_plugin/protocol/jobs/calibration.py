"""The options of a job that can find its cameras from LiDAR."""

from dataclasses import dataclass

from ..options import Kind, option
from .evaluate import ReferenceJob


@dataclass(frozen=True)
class CalibrationJob(ReferenceJob):
    calibrate_on: tuple[str, ...] = option(
        Kind.REFERENCE,
        "Calibrate on",
        "For orthophotos without cameras: LiDAR, or another surface, to find the cameras from. "
        "Part of it is held out for scoring. Repeat for more tiles, or give their folder.",
        (),
        many=True,
    )
