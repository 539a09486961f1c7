"""Pix4Dmapper's params folder. Pixels count from the image's corner."""

import re
from pathlib import Path

import numpy as np

from ...table_crs import sidecar_crs
from ..lenses import Lens
from ..orientation import Orientation
from ..poses import FLIP_YZ
from .parsing import companion, number, numbers, posed, read_text

_LINES_PER_IMAGE = 10
_MICRONS = 1000  # per millimetre


def read_cameras(path: Path) -> Orientation:
    """<project>_calibrated_camera_parameters.txt, whose centres are less <project>_offset.xyz."""
    project = path.stem.partition("calibrated_camera")[0]
    offset = numbers(read_text(companion(path, f"{project}offset.xyz")))
    text = re.split(r"camera model m.*\n", read_text(path))[-1]
    lines = [line for line in text.splitlines() if line.strip()]
    cameras = []
    for at in range(0, len(lines), _LINES_PER_IMAGE):
        name, width, height = lines[at].rsplit(maxsplit=2)
        values = numbers(" ".join(lines[at + 1 : at + _LINES_PER_IMAGE]))
        matrix, (k1, k2, k3, t1, t2), centre, to_camera = np.split(values, [9, 14, 17])
        size, distortion = (number(width), number(height)), (k1, k2, t1, t2, k3)
        lens = Lens.in_pixels(size, matrix[[0, 4]], matrix[[2, 5]] - 0.5, distortion)
        cameras.append(
            (name, posed(centre + offset, to_camera.reshape(3, 3).T @ FLIP_YZ, "", lens))
        )
    return Orientation.of(cameras, crs=sidecar_crs(path.with_name(f"{project}wkt.prj")))


def read_calibration(path: Path) -> dict[str, Lens]:
    """Either kind of .cam file. Lengths are millimetres on a sensor whose size a comment gives."""
    text = read_text(path)
    sensor = numbers(re.findall(r"sensor width of ([\d.]+)x([\d.]+)", text)[0])
    pixels = re.findall(r"Image size ([\d.]+)x([\d.]+)", text)
    size = numbers(pixels[0]) if pixels else sensor * _MICRONS
    # Of a name that comes several times, the first counts.
    fields = {
        name: numbers(rest) for name, rest in re.findall(r"(?m)^(\w+) +([-\d].*)", text)[::-1]
    }
    if "FOCAL" in fields:
        (focal,) = fields["FOCAL"]
        principal = sensor / 2 + (*fields["XPOFF"], *-fields["YPOFF"])
        k1, k2, k3 = fields["SYM_DIST"][1:] * focal ** np.array([3, 5, 7])
        t1, t2 = fields["DEC_DIST"][:2] * focal**2
    else:
        names = "F", "Px", "Py", "K1", "K2", "K3", "T1", "T2"
        focal, x, y, k1, k2, k3, t1, t2 = (fields[name][0] for name in names)
        principal = np.array([x, y])
    scale = size / sensor
    distortion = k1, k2, t1, t2, k3
    return {"": Lens.in_pixels(tuple(size), focal * scale, principal * scale - 0.5, distortion)}
