"""An orientation file's content, before it is matched to images."""

from collections.abc import Callable
from dataclasses import dataclass

from .lenses import Lens


@dataclass(frozen=True)
class Exposure:
    centre: tuple[float, float, float] | None
    angles: tuple[float, float, float] | None
    camera: str
    lens: Lens
    pixel_offset: tuple[float, float] | None = None
    fitted_to: str = ""


@dataclass(frozen=True)
class Orientation:
    names: list[str]
    # Parses one row, with or without what only raw frames need. A fault in a row that no image
    # uses then stops nothing.
    exposure: Callable[[int, bool], Exposure]
    crs: str = ""
    angle_unit: str | None = None
    height_unit: str = ""  # a key of METRES_PER, if the heading or the format states it
