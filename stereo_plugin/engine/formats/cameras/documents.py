"""Cameras in JSON and YAML: OpenDroneMap's reconstruction, and orthority's interior parameters."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from ....protocol.messages import UserError
from ..crs import transform_xy, utm_at
from .lenses import DISTORTION, Lens
from .orientation import Exposure, Orientation

MAX_JSON_BYTES = 1 << 30
MAX_YAML_BYTES = 1 << 20
_BROWN_MODELS = ("pinhole", "brown", "opencv", "perspective", "simple_radial", "radial")
_BEYOND_BROWN = ("k4", "k5", "k6", "s1", "s2", "s3", "s4", "tx", "ty")


def read_reconstruction(source: str) -> Orientation:
    """OpenDroneMap stores positions as UTM offsets from a reference point."""
    from scipy.spatial.transform import Rotation  # slow to import, and seldom needed

    names, exposures, crs = [], [], ""
    with _understood(source):
        for block in _load(source):
            reference = block["reference_lla"]
            longitude, latitude, altitude = (
                _number(reference[name]) for name in ("longitude", "latitude", "altitude")
            )
            crs = crs or utm_at(longitude, latitude)
            origin = [*transform_xy("EPSG:4326", crs, longitude, latitude), altitude]
            lenses = {name: _opensfm_lens(camera) for name, camera in block["cameras"].items()}
            for name, shot in block["shots"].items():
                to_map = Rotation.from_rotvec(list(map(_number, shot["rotation"]))).inv()
                translation = list(map(_number, shot["translation"]))
                x, y, z = map(_number, origin - to_map.apply(translation))
                # OpenSfM's camera has y down and looks along +z.
                angles = tuple((to_map * Rotation.from_euler("x", math.pi)).as_euler("XYZ"))
                names.append(name)
                exposures.append(
                    Exposure((x, y, z), angles, shot["camera"], lenses[shot["camera"]])
                )
    return Orientation(names, lambda row, _: exposures[row], crs, "radians")


def read_lens_document(source: str) -> dict[str, Lens]:
    """By camera name, from orthority's YAML or OpenDroneMap's cameras or reconstruction."""
    with _understood(source):
        content = _load(source) or {}
        if isinstance(content, list):
            content = {name: each for block in content for name, each in block["cameras"].items()}
        if "focal_len" in content:
            content = {"": content}
        return {
            str(name): _orthority_lens(camera) if "focal_len" in camera else _opensfm_lens(camera)
            for name, camera in content.items()
        }


def _load(source: str) -> Any:
    path = Path(source)
    if not path.is_file():
        raise UserError("missing_file", "{file} does not exist. Check the path.", file=source)
    is_json = path.suffix.lower() == ".json"
    limit = MAX_JSON_BYTES if is_json else MAX_YAML_BYTES
    if path.stat().st_size > limit:
        raise UserError(
            "too_large",
            "{file} is larger than {limit} MB, too large for a camera file. Choose another.",
            file=source,
            limit=limit >> 20,
        )
    if is_json:
        # Tie points make up most of a reconstruction, and are dropped as they are parsed.
        return json.loads(path.read_bytes(), object_hook=lambda o: 0 if "coordinates" in o else o)
    return yaml.safe_load(path.read_bytes())


@contextmanager
def _understood(source: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(
            "bad_cameras",
            "{file} lacks the entry {entry}. Add it, or choose another camera file.",
            file=source,
            entry=str(error)[:60],
        ) from error
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise UserError(
            "bad_cameras",
            "{file} is damaged or holds no cameras ({cause}). Mend it, or choose another file.",
            file=source,
            cause=" ".join(str(error).split())[:200],
        ) from error


def _number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError(value)
    return float(value)


def _two(value: Any) -> tuple[float, float]:
    first, second = value if isinstance(value, list) else (value, value)
    return _number(first), _number(second)


def _distortion(camera: dict[str, Any], model: str) -> tuple[float, ...] | None:
    if model.lower() not in _BROWN_MODELS or any(camera.get(name) for name in _BEYOND_BROWN):
        return None
    return tuple(_number(camera.get(name, 0)) for name in DISTORTION)


def _lens(camera: dict[str, Any], model: str, *geometry: tuple[float, float]) -> Lens:
    size, focal_px, offset = geometry
    lens = Lens.normalised(size, focal_px, offset, _distortion(camera, model))
    return lens if lens.distortion else Lens(unsupported=model).over(lens)


def _opensfm_lens(camera: dict[str, Any]) -> Lens:
    size = _two([camera["width"], camera["height"]])
    across, down = _two(camera.get("focal") or [camera["focal_x"], camera["focal_y"]])
    offset = _two([camera.get("c_x", 0), camera.get("c_y", 0)])
    focal_px = across * max(size), down * max(size)
    return _lens(camera, camera.get("projection_type", "perspective"), size, focal_px, offset)


def _orthority_lens(camera: dict[str, Any]) -> Lens:
    allowed = {"type", "im_size", "focal_len", "sensor_size", "cx", "cy"}
    if unknown := camera.keys() - allowed - {*DISTORTION, *_BEYOND_BROWN}:
        raise ValueError(f"{next(iter(unknown))}?")  # a misspelt entry would silently count as 0
    width, height = _two(camera["im_size"])
    across, down = _two(camera["focal_len"])
    sensor = _two(camera.get("sensor_size") or [1, height / width])
    focal_px = across * width / sensor[0], down * height / sensor[1]
    offset = _two([camera.get("cx", 0), camera.get("cy", 0)])
    return _lens(camera, camera.get("type", "brown"), (width, height), focal_px, offset)
