"""nFrames SURE's .ori files, each named like its image."""

import re
from pathlib import Path

import numpy as np

from ..lenses import Lens
from ..orientation import Exposure, Orientation
from ..poses import FLIP_YZ
from .parsing import numbers, posed, read_text, siblings, understood

SIGNATURE = r"\$ImageID_"
_FIELD = re.compile(r"^\$(?:IntOri_|ExtOri_)?([A-Za-z]+).*\n([^$]*)", re.MULTILINE)


def read_cameras(path: Path) -> Orientation:
    """Those of the whole folder."""
    return Orientation.of([_camera(file) for file in siblings(path, SIGNATURE)])


def _camera(path: Path) -> tuple[str, Exposure]:
    """A point X is seen at K R (X - centre). The signs in K say where the camera's axes point."""
    with understood(path):
        fields = dict(_FIELD.findall(read_text(path)))
        matrix = numbers(fields["CameraMatrix"]).reshape(3, 3)
        signs = np.sign(np.diag(matrix))
        to_camera = signs.prod() * signs[:, None] * numbers(fields["RotationMatrix"]).reshape(3, 3)
        model, *terms = fields.get("Distortion", "").split() or ["none"]
        unsupported = model if numbers(terms[1:]).any() else "skew" if matrix[0, 1] else None
        width, height = numbers(fields["SensorSize"])
        focal = np.abs(np.diag(matrix)[:2])
        lens = Lens.in_pixels((width, height), focal, matrix[:2, 2], unsupported=unsupported)
        exposure = posed(numbers(fields["TranslationVector"]), to_camera.T @ FLIP_YZ, lens=lens)
        return path.stem, exposure
