"""The 3D shift that lays a DSM best on the reference.

The loss is Geman and McClure's, which stops growing beyond the noise. So a new building costs
the same wherever the DSM is moved, and only what did not change steers the fit.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from .sample import Sample
from .surface import Shift, Surface
from .tally import NMAD_PER_MAD
from .tiles import PointTiles

_REACH_METRES = 10
_REACH_CELLS = (5, 100)  # whatever that is in metres, at least and at most
_FINEST_STEP = 1 / 64  # cells
_LEAST_NOISE = 0.02  # metres
_LEAST_POINTS = 30
_COARSE_POINTS = 15_000
_PROBE = 2  # cells; whole, so that interpolation smooths the DSM's noise alike
_AXES = ((1, 0), (0, 1), (1, 1), (1, -1))
_SIGNIFICANT = 4  # standard errors


@dataclass(frozen=True)
class Alignment:
    shift: Shift
    is_horizontal_fitted: bool  # not on flat or evenly sloping ground, nor beyond the reach


def align(tiles: PointTiles, surface: Surface) -> Alignment | None:
    """None if the DSM measured too few of the points."""
    reach = int(np.clip(_REACH_METRES / tiles.cell_metres, *_REACH_CELLS))
    sample = Sample.draw(tiles, surface, reach + _PROBE + 2)
    if np.count_nonzero(~np.isnan(sample.errors())) < _LEAST_POINTS:
        return None
    coarse = sample.thinned(_COARSE_POINTS)
    lattice = np.linspace(-reach, reach, 11)
    best = _best_of(coarse, [(0, 0), *product(lattice, lattice)])
    step = reach / 10
    while step >= _FINEST_STEP:
        best = _descend(coarse if step > 1 else sample, best, step, reach)
        step /= 2
    is_fitted = max(map(abs, best)) < reach - 0.5 and _is_determined(sample, best)
    col, row = best if is_fitted else (0.0, 0.0)
    return Alignment(Shift(col, row, -centre_and_noise(sample.errors(col, row))[0]), is_fitted)


def centre_and_noise(errors: np.ndarray) -> tuple[float, float]:
    """Median and NMAD of the main cluster; a plain median is pulled by one-sided change."""
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return 0.0, math.inf
    for _ in range(3):
        centre = float(np.median(errors))
        distances = np.abs(errors - centre)
        noise = max(NMAD_PER_MAD * float(np.median(distances)), _LEAST_NOISE)
        errors = errors[distances <= 3 * noise]
    return centre, noise


def _losses(sample: Sample, shift: tuple[float, float], noise: float) -> np.ndarray:
    errors = sample.errors(*shift)
    squares = (errors - centre_and_noise(errors[::8] if len(errors) > 40_000 else errors)[0]) ** 2
    return squares / (squares + (3 * noise) ** 2)


def _best_of(sample: Sample, shifts: list[tuple[float, float]]) -> tuple[float, float]:
    """The first of the shifts wins a tie, and sets the scale of the loss."""
    noise = centre_and_noise(sample.errors(*shifts[0]))[1]
    costs = []
    for shift in shifts:
        losses = _losses(sample, shift, noise)
        losses = losses[~np.isnan(losses)]
        costs.append(losses.mean() if len(losses) >= _LEAST_POINTS else math.inf)
    col, row = shifts[int(np.argmin(costs))]
    return float(col), float(row)


def _descend(
    sample: Sample, start: tuple[float, float], step: float, reach: int
) -> tuple[float, float]:
    for _ in range(6):
        around = [
            (start[0] + i * step, start[1] + j * step) for i, j in product((0, -1, 1), repeat=2)
        ]
        best = _best_of(sample, [shift for shift in around if max(map(abs, shift)) <= reach])
        if best == start:
            break
        start = best
    return start


def _is_determined(sample: Sample, shift: tuple[float, float]) -> bool:
    """Whether the fit gets clearly worse along every direction."""
    noise = centre_and_noise(sample.errors(*shift))[1]
    here = _losses(sample, shift, noise)
    # Neighbouring points share the DSM's noise, so evidence is counted in blocks.
    blocks = (sample.row // 4 * sample.heights.shape[1] + sample.col // 4).astype(np.int64)
    blocks = np.unique(blocks, return_inverse=True)[1]
    for i, j in _AXES:
        ahead, behind = (
            _losses(sample, (shift[0] + far * i, shift[1] + far * j), noise)
            for far in (_PROBE, -_PROBE)
        )
        rises = np.bincount(blocks, np.nan_to_num(ahead + behind - 2 * here))
        is_clear = rises.sum() > _SIGNIFICANT * np.linalg.norm(rises - rises.mean())
        if not (is_clear and rises.sum() > 1e-3 * len(here)):
            return False
    return True
