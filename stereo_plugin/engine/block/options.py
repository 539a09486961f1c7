"""What the analyst says about a block's images, and which part of it is wanted."""

from dataclasses import dataclass
from enum import Enum


class Imagery(str, Enum):
    ORTHOPHOTOS = "orthophotos"
    FRAMES = "frames"
    SATELLITE = "satellite"


@dataclass(frozen=True)
class BlockOptions:
    cameras: str | None
    ortho_dem: str | None
    ortho_height: float | None
    frames: bool
    crs: str | None
    height_crs: str | None
    earth_curvature: bool
    area: str | None
    exclude: str | None
    extent: tuple[float, float, float, float] | None
    extent_crs: str | None
    downscale: int
    max_pairs: int
