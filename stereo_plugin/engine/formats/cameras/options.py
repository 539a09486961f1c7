"""The options that say where cameras come from and how to read them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CameraOptions:
    """Named like the job's options, so that `job.unpack(CameraOptions)` fills it."""

    cameras: str | None
    columns: str | None
    crs: str | None
    height_crs: str | None
    angle_unit: str  # a key of RADIANS_PER, or "auto"
    interior: str | None
    focal_length: float | None
    pixel_size: float | None
    principal_point: tuple[float, float] | None
    distortion: tuple[float, ...] | None
