"""MicMac's Ori folders: an Orientation-<image>.xml for each image, and their calibrations."""

from functools import lru_cache
from pathlib import Path, PureWindowsPath

import numpy as np

from ..lens_fit import brown, fit_lens
from ..lenses import Lens
from ..orientation import Exposure, Orientation
from ..poses import FLIP_YZ
from .parsing import (
    Element,
    companion,
    number,
    number_at,
    numbers_at,
    posed,
    read_xml,
    siblings,
    text_at,
    understood,
)

SIGNATURE = r"<OrientationConique>"
_CONVENTION = "eConvApero_DistM2C"
_UNCHANGED = (0.0, 0.0, 1.0, 0.0, 0.0, 1.0)


def read_cameras(path: Path) -> Orientation:
    """Those of the whole folder."""
    filed_lens = lru_cache(lambda file, to_pixels: _lens(read_xml(file), to_pixels))

    def exposure(file: Path) -> Exposure:
        with understood(file):
            pose = next(read_xml(file).iter("OrientationConique"))
            if (convention := text_at(pose, ".//KnownConv")) != _CONVENTION:
                raise ValueError(convention)
            affine = [f"OrIntImaM2C/{name}" for name in ("I00", "V10", "V01")]
            has_affine = pose.find("OrIntImaM2C") is not None
            to_pixels = tuple(numbers_at(pose, *affine)) if has_affine else _UNCHANGED
            name = PureWindowsPath(pose.findtext("FileInterne", "").strip()).name
            lens = filed_lens(companion(file, name), to_pixels) if name else _lens(pose, to_pixels)
            rows = numbers_at(pose, *(f"Externe/ParamRotation/CodageMatr/L{n}" for n in (1, 2, 3)))
            return posed(
                numbers_at(pose, "Externe/Centre"), rows.reshape(3, 3) @ FLIP_YZ, name, lens
            )

    files = siblings(path, SIGNATURE)
    return Orientation.of([(f.stem.removeprefix("Orientation-"), exposure(f)) for f in files])


def read_calibration(path: Path) -> dict[str, Lens]:
    return {path.name: _lens(read_xml(path), _UNCHANGED)}


def _lens(calibration: Element, to_pixels: tuple[float, ...]) -> Lens:
    """Distortion acts about a centre of its own, in the calibration's units, which the affine
    `to_pixels` takes to the image's."""
    (focal,), principal = numbers_at(calibration, ".//F"), numbers_at(calibration, ".//PP")
    shift, matrix = np.array(to_pixels[:2]), np.reshape(to_pixels[2:], (2, 2)).T
    width, height = (numbers_at(calibration, ".//SzIm") * np.diag(matrix)).round()
    models = [m for m in calibration.iterfind(".//CalibDistortion/*") if m.tag != "ModNoDist"]
    name = ", ".join(each.findtext("TypeModele", each.tag).strip() for each in models)
    if len(models) > 1 or any(each.tag not in ("ModRad", "ModPhgrStd") for each in models):
        focals, middle = focal * np.diag(matrix), shift + matrix @ principal
        return Lens.in_pixels((width, height), focals, middle, unsupported=name)
    model = models[0] if models else Element("ModRad")
    centre = numbers_at(model, ".//CDist") if models else principal
    k1, k2, *higher = [*(number(each.text) for each in model.iter("CoeffDist")), 0, 0]
    p1, p2, b1, b2 = (number_at(model, name) for name in ("P1", "P2", "b1", "b2"))

    def project(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (principal - centre)[:, None] + focal * np.array([x, y])
        across, down = brown(x, y, k1, k2, p2, p1, *higher)
        distorted = centre[:, None] + (across + b1 * x + b2 * y, down)
        column, row = shift[:, None] + matrix @ distorted
        return column, row

    return fit_lens((width, height), project, name)
