"""An orientation file's content, before it is matched to images."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .lenses import Lens


class Angles(Enum):
    """What a camera's three angles are."""

    ON_MAP = auto()  # omega, phi and kappa on the axes of the CRS
    ON_HORIZON = auto()  # omega, phi and kappa on east, true north and up at the camera
    YAW_PITCH_ROLL = auto()


@dataclass(frozen=True)
class Exposure:
    centre: tuple[float, float, float] | None = None  # None if the file has not oriented the image
    angles: tuple[float, float, float] | None = None
    camera: str = ""
    lens: Lens = Lens()  # noqa: RUF009 (it is frozen)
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
    metres_per_z: float | None = None  # if a heading or the format states it
    angles: Angles = Angles.ON_MAP
    earth_curvature: bool = False
    is_crs_certain: bool = False  # --crs cannot replace it
    is_ellipsoidal: bool = False  # the heights are, whatever the vertical part of `crs` says
    format: str = ""  # of a program's own file; "" for a table

    @classmethod
    def of(cls, cameras: Sequence[tuple[str, Exposure]], **details: Any) -> Orientation:
        """From named exposures whose angles are in degrees."""
        names = [name for name, _ in cameras]
        return cls(names, lambda row, _: cameras[row][1], angle_unit="degrees", **details)
