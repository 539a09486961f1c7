"""reconstruction.json, as OpenSfM writes it and as OpenDroneMap rewrites it."""

from pathlib import Path
from typing import Any

import numpy as np

from ...crs import transform_xy, utm_at
from ..lenses import DISTORTION, Lens
from ..orientation import Angles, Orientation
from ..poses import FLIP_YZ, from_geocentric, from_horizon, scipy_rotation
from .parsing import number, numbers, posed, read_json, two

SIGNATURE = r'\A\s*\[\s*\{\s*"(cameras|shots|points|reference_lla|biases|rig_\w+)"'
_BROWN_MODELS = ("brown", "perspective", "simple_radial", "radial")
_TOPOCENTRIC = "reconstruction.topocentric.json"  # OpenDroneMap's copy of OpenSfM's own file
_WGS84 = "EPSG:4326"


def read_cameras(path: Path) -> Orientation:
    """OpenSfM's axes are east, north and up at a reference point. OpenDroneMap's are UTM's."""
    blocks = read_json(path, dropped="coordinates")
    reference = blocks[0]["reference_lla"]
    origin = numbers(reference[name] for name in ("longitude", "latitude", "altitude"))
    crs = utm_at(*origin[:2])
    shots = {name: shot for block in blocks for name, shot in block["shots"].items()}
    rotations = np.array([rotation_of(shot["rotation"]) for shot in shots.values()])
    translations = np.array([numbers(shot["translation"]) for shot in shots.values()])
    offsets = -np.einsum("nij,nj->ni", rotations @ FLIP_YZ, translations)
    start = np.array([*transform_xy(_WGS84, crs, *origin[:2]), origin[2]])
    gps = np.array([numbers(shot.get("gps_position", (0, 0, 0))) for shot in shots.values()])
    gps_on_map = from_geocentric(crs, *from_horizon(origin, gps, rotations))[0] - start
    is_topocentric = _is_topocentric(path, offsets, gps, gps_on_map)
    centres = start + offsets
    if is_topocentric:
        centres, rotations = from_geocentric(crs, *from_horizon(origin, offsets, rotations))
    lenses = _lenses(blocks)
    cameras = [
        (name, posed(centre, rotation, shot["camera"], lenses[shot["camera"]]))
        for (name, shot), centre, rotation in zip(shots.items(), centres, rotations, strict=True)
    ]
    angles = Angles.ON_HORIZON if is_topocentric else Angles.ON_MAP
    return Orientation.of(cameras, crs=crs, metres_per_z=1.0, angles=angles, is_crs_certain=True)


def read_lenses(path: Path) -> dict[str, Lens]:
    return _lenses(read_json(path, dropped="coordinates"))


def rotation_of(vector: Any) -> np.ndarray:
    """From a shot's rotation vector, which turns the world into axes with y down."""
    return scipy_rotation().from_rotvec(numbers(vector)).as_matrix().T @ FLIP_YZ


def lens_of(camera: dict[str, Any]) -> Lens:
    size = two([camera["width"], camera["height"]])
    focal = np.multiply(
        two(camera.get("focal") or [camera["focal_x"], camera["focal_y"]]), max(size)
    )
    offset = two([camera.get("c_x", 0), camera.get("c_y", 0)])
    principal = np.add(size, -1) / 2 + np.multiply(offset, max(size))
    model = camera.get("projection_type", "perspective").strip().lower()
    if model not in _BROWN_MODELS:
        return Lens.in_pixels(size, focal, principal, unsupported=model)
    return Lens.in_pixels(size, focal, principal, [number(camera.get(k, 0)) for k in DISTORTION])


def _lenses(blocks: list[dict[str, Any]]) -> dict[str, Lens]:
    return {name: lens_of(each) for block in blocks for name, each in block["cameras"].items()}


def _is_topocentric(
    path: Path, offsets: np.ndarray, gps: np.ndarray, gps_on_map: np.ndarray
) -> bool:
    """The file does not say. Its GPS positions are always topocentric, so the poses lie either
    nearer to them or nearer to their UTM offsets."""
    if path.with_name(_TOPOCENTRIC).is_file():
        return path.name == _TOPOCENTRIC
    has_gps = gps.any(axis=1)
    as_given, on_map = (((offsets - each)[has_gps, :2] ** 2).sum() for each in (gps, gps_on_map))
    return bool(as_given < on_map)
