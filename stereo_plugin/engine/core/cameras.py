"""What an orientation file says about one image, whatever its format."""

import math
from dataclasses import dataclass
from typing import Any

RADIANS_PER = {"degrees": math.pi / 180, "gon": math.pi / 200, "radians": 1.0}


@dataclass(frozen=True)
class Interior:
    """A pinhole with Brown distortion, in the pixels of one image; centres lie at whole numbers."""

    focal_px: float
    cx_px: float
    cy_px: float
    aspect: float = 1.0  # the focal length down the image, over that across it
    distortion: tuple[float, ...] = (0.0,) * 5  # k1, k2, p1, p2, k3 as in OpenCV, with y down


@dataclass(frozen=True)
class CameraRecord:
    name: str
    # x and y in the set's CRS, z always in metres. None for an image that has RPCs instead.
    centre: tuple[float, float, float] | None
    angles: tuple[float, float, float] | None = None  # omega, phi, kappa, in the set's unit
    interior: Interior | None = None
    pixel_offset: tuple[float, float] | None = (
        None  # the column and row added to RPCs or a georeference
    )


@dataclass(frozen=True)
class CameraSet:
    records: list[CameraRecord]  # in the order of the images
    crs: str  # "" if unknown
    angle_unit: str  # a key of RADIANS_PER
    angle_unit_stated: bool  # by the file or the analyst; otherwise degrees are assumed
    record: dict[str, Any] | None = None  # what the cameras were fitted to, as JSON values
    earth_curvature: bool = False  # the poses hold on the curved Earth, not on a flat map
