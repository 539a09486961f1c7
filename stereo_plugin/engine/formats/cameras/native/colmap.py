"""COLMAP's models, as text or binary. Pixels count from the image's corner."""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...text_files import open_text
from ..lens_fit import brown, fit_lens
from ..lenses import Lens
from ..orientation import Orientation
from ..poses import FLIP_YZ, scipy_rotation
from .parsing import companion, number, numbers, posed

SIGNATURE = (
    r"(?m)^# (Image|Camera|3D point|Frame|Rig calib) list with"
    r"|\A\d+ (SIMPLE_|FULL_)?(PINHOLE|RADIAL|OPENCV) \d+ \d+ "
    r"|\A\d+( [-+.\de]+){7} \d+ \S+\.(?i:jpe?g|tiff?|png)$"
)
BINARY_FILES = ("images.bin", "cameras.bin", "points3D.bin", "frames.bin", "rigs.bin")

# Each model with its parameters, in the order of the models' numbers in a binary file.
_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy - - - -",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "fx fy cx cy -",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy -",
    "RADIAL_FISHEYE": "f cx cy - -",
    "THIN_PRISM_FISHEYE": "fx fy cx cy" + " -" * 8,
    "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy" + " -" * 12,
}
_BYTES_PER_KEYPOINT = 24


def read_cameras(path: Path) -> Orientation:
    """Of the model that `path` is one file of."""
    lenses, images = read_lenses(path), companion(path, f"images{path.suffix}")
    cameras = []
    for name, camera, pose in (_binary_images if path.suffix == ".bin" else _text_images)(images):
        to_world = scipy_rotation().from_quat(np.roll(pose[:4], -1)).as_matrix().T
        centre = -to_world @ pose[4:]
        cameras.append((name, posed(centre, to_world @ FLIP_YZ, camera, lenses[camera])))
    return Orientation.of(cameras)


def read_lenses(path: Path) -> dict[str, Lens]:
    cameras = companion(path, f"cameras{path.suffix}")
    if path.suffix == ".bin":
        return dict(_binary_lenses(cameras))
    rows = [line.split() for line in _lines(cameras) if line]
    return {id: _lens(model, (number(w), number(h)), rest) for id, model, w, h, *rest in rows}


def _lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        yield from (line.strip() for line in file if not line.startswith("#"))


def _text_images(path: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    lines = _lines(path)
    for line in filter(None, lines):
        _, *pose, camera, name = line.split(maxsplit=9)
        yield name, camera, numbers(pose)
        next(lines, "")  # its keypoints


def _binary_images(path: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            _, *pose, camera = _unpack(file, "I7dI")
            name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0"))
            yield name.decode(errors="replace"), str(camera), numbers(pose)
            (keypoints,) = _unpack(file, "Q")
            file.seek(min(keypoints * _BYTES_PER_KEYPOINT, path.stat().st_size), os.SEEK_CUR)


def _binary_lenses(path: Path) -> Iterator[tuple[str, Lens]]:
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            id, index, width, height = _unpack(file, "IIQQ")
            model = list(_MODELS)[index]
            values = _unpack(file, f"{len(_MODELS[model].split())}d")
            yield str(id), _lens(model, (width, height), values)


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(f"<{layout}")
    if len(data := file.read(size)) < size:
        raise ValueError("EOF")
    return struct.unpack(f"<{layout}", data)


def _lens(model: str, size: tuple[float, float], values: Sequence[Any]) -> Lens:
    if model not in _MODELS:
        return Lens(unsupported=model)
    named = dict(zip(_MODELS[model].split(), numbers(values), strict=True))
    focal = np.array([named.get("f") or named[name] for name in ("fx", "fy")])
    principal = np.array([named["cx"], named["cy"]]) - 0.5
    if "-" in named:
        return Lens.in_pixels(size, focal, principal, unsupported=model)
    k1, k2, p1, p2, k3, *divisor = (
        named.get(name, 0) for name in ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]
    )
    if not any(divisor):
        return Lens.in_pixels(size, focal, principal, (k1, k2, p1, p2, k3))

    def project(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below = np.polynomial.polynomial.polyval(x * x + y * y, [1, *divisor])
        decentring = np.subtract(brown(x, y, 0, 0, p1, p2), (x, y))
        x, y = brown(x, y, k1, k2, 0, 0, k3) / below + decentring
        return principal[0] + focal[0] * x, principal[1] + focal[1] * y

    return fit_lens(size, project, "k4, k5, k6")
