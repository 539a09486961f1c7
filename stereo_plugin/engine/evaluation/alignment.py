"""The 3D shift that lays a DSM best on the reference.

The loss is Geman and McClure's, which stops growing beyond the noise. So a new building costs
the same wherever the DSM is moved, and only what did not change steers the fit.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..core.statistics import median_and_nmad
from .sample import Sample
from .surface import Shift, Surface
from .tiles import TILE, PointTiles

_REACH_METRES = 10
_REACH_CELLS = (5, 100)  # whatever that is in metres, at least and at most
_FINEST_STEP = 1 / 64  # cells
_LEAST_NOISE = 0.02  # metres
_MIDDLE_THIRD = 0.86  # of a normal distribution, in standard deviations
_LEAST_POINTS = 30
_COARSE_POINTS = 10_000
_CHANGE = 1.0  # metres
_POINTS_PER_BLOCK = 8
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
    steps = reach / 10 / 2 ** np.arange(math.ceil(math.log2(reach / 10 / _FINEST_STEP)))
    for step in steps[steps > 0.5]:
        best = _descend(coarse, best, step, reach)
    sample = _away_from_changes(sample, best)
    for step in steps[steps <= 0.5]:
        best = _descend(sample, best, step, reach)
    is_fitted = max(map(abs, best)) < reach - 0.5 and _is_determined(sample, best)
    col, row = best if is_fitted else (0.0, 0.0)
    return Alignment(Shift(col, row, -centre_and_noise(sample.errors(col, row))[0]), is_fitted)


def centre_and_noise(errors: np.ndarray) -> tuple[float, float]:
    """Median and NMAD of the main cluster; a plain median is pulled by one-sided change."""
    errors = np.sort(errors[~np.isnan(errors)])
    if not len(errors):
        return 0.0, math.inf
    third = len(errors) // 3
    widths = errors[third:] - errors[: len(errors) - third]
    densest = int(np.argmin(widths))
    centre, noise = errors[densest + third // 2], widths[densest] / _MIDDLE_THIRD
    for _ in range(2):
        cluster = errors[np.abs(errors - centre) <= 3 * max(noise, _LEAST_NOISE)]
        centre, noise = median_and_nmad(cluster)
    return float(centre), max(float(noise), _LEAST_NOISE)


def _away_from_changes(sample: Sample, shift: tuple[float, float]) -> Sample:
    """A change that the area's edge cuts through shrinks as the DSM moves, and so would pull."""
    errors = sample.errors(*shift)
    centre, noise = centre_and_noise(errors)
    side = 4
    while side < TILE and len(errors) < _POINTS_PER_BLOCK * len(np.unique(sample.blocks(side))):
        side *= 2
    blocks = sample.blocks(side)
    numbers, index = np.unique(blocks, return_inverse=True)
    far_off = np.bincount(index, np.abs(errors - centre) > max(_CHANGE, 5 * noise))
    changed = numbers[far_off > 0.8 * np.bincount(index)]
    around = np.add.outer(np.arange(-1, 2) * sample.heights.shape[1], np.arange(-1, 2)).ravel()
    stable = ~np.isin(blocks, np.add.outer(changed, around))
    return sample.where(stable) if (stable & ~np.isnan(errors)).mean() > 0.1 else sample


def _losses(sample: Sample, shift: tuple[float, float], noise: float) -> np.ndarray:
    """On a slope the interpolated height is right. Across a wall it is right for no point, and
    would leave the shift free within a cell; there the cells' own losses are interpolated.
    """
    errors, weights = sample.neighbours(*shift)
    between = (errors * weights).sum(axis=0)
    centre = centre_and_noise(between[:: len(between) // _COARSE_POINTS + 1])[0]

    def loss(error: np.ndarray) -> np.ndarray:
        squares = (error - centre) ** 2
        return squares / (squares + (3 * noise) ** 2)

    return np.minimum(loss(between), (loss(errors) * weights).sum(axis=0))


def _best_of(sample: Sample, shifts: list[tuple[float, float]]) -> tuple[float, float]:
    """The first of the shifts wins a tie, and sets the scale of the loss."""
    noise = centre_and_noise(sample.errors(*shifts[0]))[1]
    costs = []
    for shift in shifts:
        losses = _losses(sample, shift, noise)
        losses = losses[~np.isnan(losses)]
        costs.append(losses.mean(dtype=float) if len(losses) >= _LEAST_POINTS else math.inf)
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
    blocks = np.unique(sample.blocks(4), return_inverse=True)[1]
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
