"""Bentley's BlocksExchange XML, which ContextCapture, DJI Terra and Metashape write."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...table_crs import known_crs
from ..lens_fit import brown, fit_lens
from ..lenses import Lens
from ..orientation import Angles, Exposure, Orientation
from ..poses import from_geocentric, from_horizon, scipy_rotation
from .parsing import Element, number_at, numbers, numbers_at, posed, read_xml, text_at

_DIRECTIONS = {"Right": (1, 0, 0), "Left": (-1, 0, 0), "Up": (0, 1, 0), "Down": (0, -1, 0)}
_WGS84 = "EPSG:4326"


def read_cameras(path: Path) -> Orientation:
    root = read_xml(path)
    block = next(root.iter("Block"))
    systems = {text_at(each, "Id"): text_at(each, "Definition") for each in root.iter("SRS")}
    system = systems.get(block.findtext("SRSId", "").strip(), "")
    cameras = []
    for group in block.iter("Photogroup"):
        axes, name = _camera_axes(group), group.findtext("Name", "")
        lens = _lens(group, axes)
        for photo in group.iterfind("Photo"):
            exposure = replace(_exposure(photo, axes, system), camera=name, lens=lens)
            cameras.append((text_at(photo, "ImagePath"), exposure))
    if not system.startswith("ENU:"):
        crs = known_crs(system)
        return Orientation.of(cameras, crs=crs, earth_curvature=bool(crs))
    return Orientation.of(
        cameras,
        crs=known_crs(_WGS84),
        angles=Angles.ON_HORIZON,
        is_crs_certain=True,
        is_ellipsoidal=True,
    )


def _camera_axes(group: Element) -> np.ndarray:
    """Rows are the file's camera axes in ours, from a name such as XRightYDown."""
    across, _, down = group.findtext("CameraOrientation", "XRightYDown").strip()[1:].partition("Y")
    x, y = _DIRECTIONS[across], _DIRECTIONS[down]
    return np.array([x, y, np.cross(x, y)])


def _exposure(photo: Element, axes: np.ndarray, system: str) -> Exposure:
    if photo.find("Pose/Center") is None:
        return Exposure()
    centre = numbers_at(photo, *(f"Pose/Center/{axis}" for axis in "xyz"))
    to_world = _rotation(photo)
    rotation = np.eye(3) if to_world is None else to_world @ axes
    if system.startswith("ENU:"):
        latitude, longitude = numbers(system[4:].split(","))[:2]
        geocentric = from_horizon((longitude, latitude, 0), centre[None], rotation[None])
        (centre,), (rotation,) = from_geocentric(_WGS84, *geocentric)
    exposure = posed(centre, rotation)
    return replace(exposure, angles=None) if to_world is None else exposure


def _rotation(photo: Element) -> np.ndarray | None:
    """From the file's camera axes to the world's; None if only a position is given."""
    if photo.find("Pose/Rotation/M_00") is not None:
        cells = [f"Pose/Rotation/M_{row}{column}" for row in range(3) for column in range(3)]
        return numbers_at(photo, *cells).reshape(3, 3).T
    if photo.find("Pose/Rotation") is None:
        return None
    angles = numbers_at(photo, *(f"Pose/Rotation/{name}" for name in ("Omega", "Phi", "Kappa")))
    return scipy_rotation().from_euler("XYZ", angles, degrees=True).as_matrix()


def _lens(group: Element, axes: np.ndarray) -> Lens:
    """Its P1 and P2 are OpenCV's p2 and p1."""
    width, height = numbers_at(group, "ImageDimensions/Width", "ImageDimensions/Height")
    size = width, height
    pixel_mm = number_at(group, "PixelSize") or number_at(group, "SensorSize") / max(size)
    focal = number_at(group, "FocalLengthPixels")
    focal = focal or (pixel_mm and number_at(group, "FocalLength") / pixel_mm)
    if not focal:
        return Lens()
    principal = np.add(size, -1) / 2
    if group.find("PrincipalPoint/x") is not None:
        principal = numbers_at(group, "PrincipalPoint/x", "PrincipalPoint/y")
    elif group.find("PrincipalPoint/xmm") is not None:
        offset = numbers_at(group, "PrincipalPoint/xmm", "PrincipalPoint/ymm") @ axes[:2, :2]
        principal += offset * (1, -1) / pixel_mm
    focals = focal, focal * number_at(group, "AspectRatio", 1)
    model = group.findtext("CameraModelType", "Perspective").strip()
    if group.findtext("Distortion/Direct", "true").strip() != "true":
        model = "Direct = false"
    if model != "Perspective":
        return Lens.in_pixels(size, focals, principal, unsupported=model)
    distortion = [number_at(group, f"Distortion/{name}") for name in ("K1", "K2", "P2", "P1", "K3")]
    skew = number_at(group, "Skew")
    if not skew:
        return Lens.in_pixels(size, focals, principal, distortion)

    def project(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = brown(x, y, *distortion)
        return principal[0] + focals[0] * x + skew * y, principal[1] + focals[1] * y

    return fit_lens(size, project, "Skew")
