"""Adjusting a survey's cameras, or finding them."""

from dataclasses import dataclass

from ..options import Kind, option
from .survey import SurveyJob


@dataclass(frozen=True)
class Orient(SurveyJob):
    command = "orient"
    title = "Orient a survey"
    description = (
        "Adjusts the given cameras to tie points across the images, or finds the cameras of "
        "geotagged photographs, and writes them as a table. Checking, reconstructing and learning "
        "do the same by themselves."
    )

    output: str = option(
        Kind.FILE_OUTPUT,
        "Oriented cameras",
        "A table that can be given as the cameras of a later run.",
        short="-o",
        suffix="csv",
    )
