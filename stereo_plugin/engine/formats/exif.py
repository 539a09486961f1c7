"""What a photograph's EXIF and XMP tags say about its position, attitude and lens."""

import math
import re
from dataclasses import dataclass

from ..core.cameras import Interior
from .images import Image
from .library import text_of

Tags = dict[str, str]

_NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")
# XMP writes a value as an attribute or as an element, and resizing tools turn one into the other.
_XMP_VALUE = re.compile(r"""[\s<]([\w-]+:\w+)(?:="([^"]*)"|='([^']*)'|>([^<]*)</)""")
_MM_PER_RESOLUTION_UNIT = {"2": 25.4, "3": 10.0, "4": 1.0, "5": 0.001}
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_PLAUSIBLE_FOCAL_PER_SIDE = (0.2, 30.0)
_MOST_FOCAL_DISAGREEMENT = 0.15  # the 35 mm equivalent is rounded, and makers define it variously
_SAME_SHAPE = 0.005  # resizing rounds each side to whole pixels


@dataclass(frozen=True)
class Exif:
    """None marks what the tags do not say."""

    camera: str  # make, model and serial number
    time: str  # sorts in the order of exposure
    position: tuple[float, float, float] | None  # WGS 84 longitude and latitude, altitude in metres
    accuracy_m: tuple[float, float] | None  # standard deviations: horizontal, vertical
    # Yaw, pitch and roll in degrees. At zero the camera looks down, with north at the image's top.
    attitude: tuple[float, float, float] | None
    interior: Interior | None  # in the pixels of this file, as GDAL reads them
    is_fisheye: bool


def read_exif(image: Image) -> Exif:
    """The tags of an image. Its orientation flag is ignored, as it is when pixels are read."""
    with image.file.opened() as dataset:
        exif = {**dataset.GetMetadata(), **(dataset.GetMetadata("EXIF") or {})}
        xmp = "".join(map(text_of, dataset.GetMetadata_List("xml:XMP") or []))
    tags = {
        text_of(name).removeprefix("EXIF_"): text_of(value).strip() for name, value in exif.items()
    }
    tags |= {name: "".join(value).strip() for name, *value in _XMP_VALUE.findall(xmp)}
    stored = _number(tags, "PixelXDimension"), _number(tags, "PixelYDimension")
    full_size = stored if all(side > 0 for side in stored) else (image.width, image.height)
    # A file whose pixels were turned or cropped no longer has the axes that the tags describe.
    has_sensor_axes = (
        abs(full_size[0] / full_size[1] * image.height / image.width - 1) < _SAME_SHAPE
    )
    calibrated = _calibrated_interior(tags, image, full_size[0]) if has_sensor_axes else None
    return Exif(
        camera=" ".join(tags.get(name, "") for name in ("Make", "Model", "BodySerialNumber")),
        time=tags.get("DateTimeOriginal", ""),
        position=_position(tags),
        accuracy_m=_accuracy(tags),
        attitude=_attitude(tags) if has_sensor_axes else None,
        interior=calibrated or _nominal_interior(tags, image, max(full_size)),
        is_fisheye=tags.get("Camera:ModelType") == "fisheye",
    )


def _numbers(tags: Tags, name: str) -> list[float]:
    return list(filter(math.isfinite, map(float, _NUMBER.findall(tags.get(name, "")))))


def _number(tags: Tags, name: str) -> float:
    """NaN if it is missing. XMP may hold a fraction such as 2301/1000."""
    numerator, denominator, *_ = [*(_numbers(tags, name) or [math.nan]), 1.0]
    return numerator / denominator if denominator else math.nan


def _position(tags: Tags) -> tuple[float, float, float] | None:
    def degrees(name: str, negative: str) -> float:
        parts = _numbers(tags, name) or [math.nan]
        size = sum(part / 60**place for place, part in enumerate(parts[:3]))
        return -abs(size) if tags.get(f"{name}Ref", "").upper().startswith(negative) else size

    longitude, latitude = degrees("GPSLongitude", "W"), degrees("GPSLatitude", "S")
    altitude = _number(tags, "GPSAltitude")
    if tags.get("GPSAltitudeRef") in ("0x01", "1"):
        altitude = -abs(altitude)
    # Receivers without a fix write zeros.
    has_fix = (longitude, latitude) != (0, 0) and math.isfinite(altitude)
    is_on_earth = abs(longitude) <= 180 and abs(latitude) <= 90
    return (longitude, latitude, altitude) if has_fix and is_on_earth else None


def _accuracy(tags: Tags) -> tuple[float, float] | None:
    for names in (
        ("drone-dji:RtkStdLon", "drone-dji:RtkStdLat", "drone-dji:RtkStdHgt"),
        ("Camera:GPSXYAccuracy", "Camera:GPSXYAccuracy", "Camera:GPSZAccuracy"),
    ):
        east, north, up = (_number(tags, name) for name in names)
        if east > 0 and north > 0 and up > 0:
            return max(east, north), up
    return None


def _attitude(tags: Tags) -> tuple[float, float, float] | None:
    axes = ("Yaw", "Pitch", "Roll")
    yaw, pitch, roll = (_number(tags, f"drone-dji:Gimbal{axis}Degree") for axis in axes)
    # Zeros throughout come from drones whose gimbal reports nothing.
    if math.isfinite(yaw + pitch + roll) and any((yaw, pitch, roll)):
        # DJI's pitch starts at the horizon, and a roll of 180° stands for the image upside down.
        return (yaw + 180, -pitch - 90, 0.0) if abs(roll) > 90 else (yaw, pitch + 90, roll)
    yaw, pitch, roll = (_number(tags, f"Camera:{axis}") for axis in axes)
    return (yaw, pitch, roll) if math.isfinite(yaw + pitch + roll) else None


def _pixels_per_mm(tags: Tags) -> float:
    """On the sensor, in the full-size image."""
    unit = _MM_PER_RESOLUTION_UNIT.get(tags.get("FocalPlaneResolutionUnit", "2"), math.nan)
    return _number(tags, "FocalPlaneXResolution") / unit


def _is_plausible(focal_px: float, image: Image) -> bool:
    least, most = _PLAUSIBLE_FOCAL_PER_SIDE
    return least < focal_px / max(image.width, image.height) < most


def _nominal_interior(tags: Tags, image: Image, full_side: float) -> Interior | None:
    scale = max(image.width, image.height) / full_side
    by_sensor = _number(tags, "FocalLength") * _pixels_per_mm(tags) * scale
    diagonal = math.hypot(image.width, image.height)
    by_film = _number(tags, "FocalLengthIn35mmFilm") / _FILM_DIAGONAL_MM * diagonal
    focals = [focal for focal in (by_sensor, by_film) if _is_plausible(focal, image)]
    if not focals:
        return None
    # Some tools update the size tags and leave the sensor's resolution. The equivalent is immune.
    agree = abs(focals[0] / focals[-1] - 1) < _MOST_FOCAL_DISAGREEMENT
    return Interior(focals[0 if agree else -1], (image.width - 1) / 2, (image.height - 1) / 2)


def _calibrated_interior(tags: Tags, image: Image, full_width: float) -> Interior | None:
    """The maker's calibration, in DJI's tags or Pix4D's."""
    scale = image.width / full_width
    dewarp = _numbers(tags, "drone-dji:DewarpData")[-9:]  # after a date
    principal_mm = _numbers(tags, "Camera:PrincipalPoint")
    distortion = _numbers(tags, "Camera:PerspectiveDistortion")
    if len(dewarp) == 9 and tags.get("drone-dji:DewarpFlag") != "1":  # 1: undistorted on board
        across, down, right, below = (value * scale for value in dewarp[:4])
        cx, cy = (image.width - 1) / 2 + right, (image.height - 1) / 2 + below
        interior = Interior(across, cx, cy, down / (across or math.nan), tuple(dewarp[4:]))
    elif len(principal_mm) == 2 and len(distortion) == 5:
        per_mm = _pixels_per_mm(tags) * scale
        k1, k2, k3, p1, p2 = distortion
        cx, cy = (value * per_mm - 0.5 for value in principal_mm)
        focal = _number(tags, "Camera:PerspectiveFocalLength") * per_mm
        interior = Interior(focal, cx, cy, 1.0, (k1, k2, p1, p2, k3))
    else:
        return None
    # If a tool rewrote the size tags, the calibration is in pixels of an unknown size.
    nominal = _nominal_interior(tags, image, full_width * max(image.height / image.width, 1))
    fits = not nominal or abs(interior.focal_px / nominal.focal_px - 1) < _MOST_FOCAL_DISAGREEMENT
    return interior if fits and _is_plausible(interior.focal_px, image) else None
