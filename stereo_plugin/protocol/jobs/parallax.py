"""What two orthophotos show of relief when nothing else is known."""

from dataclasses import dataclass

from ..options import Kind, option
from .match import MatcherJob


@dataclass(frozen=True)
class Parallax(MatcherJob):
    command = "parallax"
    title = "Map the parallax of two orthophotos"
    description = (
        "Writes how far each place is displaced between two overlapping orthophotos. It shows "
        "where buildings and trees are, but it is not height: that needs cameras or LiDAR."
    )

    images: tuple[str, ...] = option(
        Kind.RASTER, "Orthophotos", "Two that overlap.", positional=True, many=True
    )
    output: str = option(
        Kind.RASTER_OUTPUT, "Parallax", "In map units, where the first image shows it.", short="-o"
    )
