"""Finding what rose and what fell since the reference was measured."""

from dataclasses import dataclass

from ..options import Kind, option
from .evaluate import ComparisonJob


@dataclass(frozen=True)
class Changes(ComparisonJob):
    command = "changes"
    title = "Find changes since the LiDAR"
    description = (
        "Writes polygons of what rose and what fell since the reference was measured. Where the "
        "DSM or the reference measured nothing, nothing is reported."
    )

    output: str = option(
        Kind.VECTOR_OUTPUT,
        "Changes",
        "Polygons with area, height, volume, confidence and the old LiDAR class.",
        short="-o",
        suffix="gpkg",
    )
    min_height: float = option(
        Kind.NUMBER,
        "Least height",
        "The least rise or fall to report, in metres.",
        2.0,
        minimum=0.1,
        maximum=1000,
        unit="m",
    )
    min_area: float = option(
        Kind.NUMBER,
        "Least area",
        "The least area to report, in square metres.",
        10.0,
        minimum=0,
        unit="m²",
    )
    min_confidence: float = option(
        Kind.NUMBER,
        "Least confidence",
        "The least confidence to report, from 0 to 1.",
        0.5,
        minimum=0,
        maximum=1,
    )
    align: bool = option(
        Kind.FLAG,
        "Align",
        "First shift the DSM onto the ground and roofs that did not change.",
        True,
        advanced=True,
    )
