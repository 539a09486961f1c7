"""OpenDroneMap's shots.geojson and cameras.json."""

from pathlib import Path
from typing import Any

import numpy as np

from ...crs import transform_xy, utm_at
from ..lenses import Lens, camera_key
from ..orientation import Orientation
from .opensfm import lens_of, rotation_of
from .parsing import head_of, numbers, posed, read_json

SIGNATURE = r'(?s)\A\s*\{(?=.*"Feature")(?=.*"translation"\s*:\s*\[).*"rotation"\s*:\s*\['
LENS_SIGNATURE = r'(?s)\A\s*\{(?!.*"(Feature|intrinsics)).*"focal(_x)?"\s*:'
_ZONE_WIDTH = 6  # degrees
_SAME_PLACE = 5  # metres, which allows for another datum


def read_shots(path: Path) -> Orientation:
    """A shot's `translation` is its centre on a map, and its geometry tells which map that is."""
    features = read_json(path)["features"]
    lenses = _project_lenses(path)
    cameras = []
    for shot in (feature["properties"] for feature in features):
        camera = shot.get("camera") or ""
        lens = lenses.get(camera_key(camera)) or (lens_of(shot) if shot.get("focal") else None)
        rotation = rotation_of(shot["rotation"])
        cameras.append((shot["filename"], posed(shot["translation"], rotation, camera, lens)))
    return Orientation.of(cameras, crs=_utm_zone(features[0]), metres_per_z=1.0)


def read_lenses(path: Path) -> dict[str, Lens]:
    return {name: lens_of(camera) for name, camera in read_json(path).items()}


def _project_lenses(shots: Path) -> dict[str, Lens]:
    """A shot has no distortion. That is in cameras.json, one folder up in a whole project."""
    for file in (folder / "cameras.json" for folder in shots.absolute().parents[:2]):
        if file.is_file() and '"projection_type"' in head_of(file):
            return {camera_key(name): lens for name, lens in read_lenses(file).items()}
    return {}


def _utm_zone(feature: dict[str, Any]) -> str:
    """A block on the edge of a zone, or on the equator, may be in the neighbouring one."""
    longitude, latitude = numbers(feature["geometry"]["coordinates"][:2])
    centre = numbers(feature["properties"]["translation"][:2])
    for step in (0, -_ZONE_WIDTH, _ZONE_WIDTH):
        for crs in (utm_at(longitude + step, side * latitude) for side in (1, -1)):
            place = transform_xy("EPSG:4326", crs, longitude, latitude)
            if np.linalg.norm(centre - place) < _SAME_PLACE:
                return crs
    return ""
