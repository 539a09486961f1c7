"""orthority's exterior parameters (GeoJSON) and interior parameters (YAML)."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...table_crs import known_crs
from ..lenses import DISTORTION, Lens
from ..orientation import Exposure, Orientation
from .parsing import number, numbers, read_json, read_text, two

_BROWN_MODELS = ("pinhole", "brown", "opencv")
_BEYOND_BROWN = ("k4", "k5", "k6", "s1", "s2", "s3", "s4", "tx", "ty")
_ENTRIES = {"type", "im_size", "focal_len", "sensor_size", "cx", "cy", *DISTORTION, *_BEYOND_BROWN}


def read_cameras(path: Path) -> Orientation:
    content = read_json(path)
    cameras = []
    for each in (feature["properties"] for feature in content["features"]):
        x, y, z = numbers(each["xyz"]).tolist()
        omega, phi, kappa = np.degrees(numbers(each["opk"])).tolist()
        exposure = Exposure((x, y, z), (omega, phi, kappa), each.get("camera") or "")
        cameras.append((each["filename"], exposure))
    return Orientation.of(cameras, crs=known_crs(content["world_crs"]))


def read_lenses(path: Path) -> dict[str, Lens]:
    content = yaml.safe_load(read_text(path))
    cameras = {"": content} if "focal_len" in content else content
    return {str(name): _lens(camera) for name, camera in cameras.items()}


def _lens(camera: dict[str, Any]) -> Lens:
    if unknown := camera.keys() - _ENTRIES:
        raise ValueError(f"{next(iter(unknown))}?")  # a misspelt entry would silently count as 0
    size = width, height = two(camera["im_size"])
    sensor = two(camera.get("sensor_size") or [1, height / width])
    focal = np.multiply(two(camera["focal_len"]), size) / sensor
    offset = two([camera.get("cx", 0), camera.get("cy", 0)])
    principal = np.add(size, -1) / 2 + np.multiply(offset, max(size))
    model = camera.get("type", "brown").lower()
    terms = ", ".join(name for name in _BEYOND_BROWN if camera.get(name))
    if terms or model not in _BROWN_MODELS:
        return Lens.in_pixels(size, focal, principal, unsupported=terms or model)
    return Lens.in_pixels(size, focal, principal, [number(camera.get(k, 0)) for k in DISTORTION])
