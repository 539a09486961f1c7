"""PAT-B's .ori files: name, focal length and centre, then the rotation as five and four numbers."""

from pathlib import Path

from ..lenses import Length, Lens
from ..orientation import Orientation
from .parsing import numbers, posed, read_text

_COSINES = r"[ \t]*\n\s*(?:[-+]?[01]?\.\d+(?:[eE][-+]?\d+)?[ \t]*){%d}"
SIGNATURE = r"(?m)^[ \t]*\S+(?:[ \t]+[-+]?[\d.]+){4}" + _COSINES % 5 + _COSINES % 4 + "$"
_LONGEST_FOCAL_MM = 1000  # a larger number is in microns


def read_cameras(path: Path) -> Orientation:
    lines = [line.split() for line in read_text(path).splitlines() if line.strip()]
    cameras = []
    for first, second, third in zip(lines, lines[1:], lines[2:], strict=False):
        if (len(first), len(second), len(third)) == (5, 5, 4):
            focal, *centre = numbers(first[1:])
            millimetres = abs(focal) / (1000 if abs(focal) > _LONGEST_FOCAL_MM else 1)
            lens = Lens(Length(millimetres, "mm")) if focal else Lens()
            cameras.append((first[0], posed(centre, numbers(second + third), lens=lens)))
    return Orientation.of(cameras)
