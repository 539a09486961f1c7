"""The 3D shift that lays a DSM best on the reference.

The loss is Geman and McClure's, which stops growing beyond the noise. So a new building costs
the same wherever the DSM is moved, and only what did not change steers the fit.
"""

import math
from itertools import product

import numpy as np

from ...protocol.messages import Message
from ..core.statistics import median_and_nmad
from .sample import PointSample
from .surface import ScoredSurface, Shift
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
_TRIAL_STEP = 2  # cells; whole, so that interpolation smooths the DSM's noise alike
_AXES = ((1, 0), (0, 1), (1, 1), (1, -1))
_SIGNIFICANT = 4  # standard errors
_LEAST_RISE = 1e-3  # of the loss per point
_INLIER_NMADS, _CHANGE_NMADS = 3, 5
_CHANGED_SHARE, _LEAST_STABLE_SHARE = 0.8, 0.1  # of a block's points; of all points


def coregister(tiles: PointTiles, surface: ScoredSurface) -> tuple[Shift | None, Message | None]:
    """The best shift, and a warning if there is none or it could be fitted only in height."""
    reach = int(np.clip(_REACH_METRES / tiles.cell_metres, *_REACH_CELLS))
    sample = PointSample.draw(tiles, surface, reach + _TRIAL_STEP + 2)
    if np.count_nonzero(~np.isnan(sample.errors())) < _LEAST_POINTS:
        return None, Message("{name} meets too few points to be aligned.", name=surface.name)
    coarse = sample.thinned(_COARSE_POINTS)
    lattice = np.linspace(-reach, reach, 11)
    best = _best_of(coarse, [(0, 0), *product(lattice, lattice)])
    steps = reach / 10 / 2 ** np.arange(math.ceil(math.log2(reach / 10 / _FINEST_STEP)))
    for step in steps[steps > 0.5]:
        best = _descend(coarse, best, step, reach)
    sample = _away_from_changes(sample, best)
    for step in steps[steps <= 0.5]:
        best = _descend(sample, best, step, reach)
    if max(map(abs, best)) < reach - 0.5 and _is_determined(sample, best):
        return Shift(*best, -centre_and_noise(sample.errors(*best))[0]), None
    return Shift(z=-centre_and_noise(sample.errors())[0]), Message(
        "{name} is aligned in height only: the ground is too even to fix a horizontal "
        "shift, or the shift is too large to find.",
        name=surface.name,
    )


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
        cluster = errors[np.abs(errors - centre) <= _INLIER_NMADS * max(noise, _LEAST_NOISE)]
        centre, noise = median_and_nmad(cluster)
    return float(centre), max(float(noise), _LEAST_NOISE)


def _away_from_changes(sample: PointSample, shift: tuple[float, float]) -> PointSample:
    """The sample without changed blocks: one cut by the area's edge would bias the shift."""
    errors = sample.errors(*shift)
    centre, noise = centre_and_noise(errors)
    side = 4
    while side < TILE and len(errors) < _POINTS_PER_BLOCK * len(np.unique(sample.blocks(side))):
        side *= 2
    blocks = sample.blocks(side)
    numbers, index = np.unique(blocks, return_inverse=True)
    far_off = np.bincount(index, np.abs(errors - centre) > max(_CHANGE, _CHANGE_NMADS * noise))
    changed = numbers[far_off > _CHANGED_SHARE * np.bincount(index)]
    around = np.add.outer(np.arange(-1, 2) * sample.heights.shape[1], np.arange(-1, 2)).ravel()
    stable = ~np.isin(blocks, np.add.outer(changed, around))
    return (
        sample.where(stable)
        if (stable & ~np.isnan(errors)).mean() > _LEAST_STABLE_SHARE
        else sample
    )


def _losses(sample: PointSample, shift: tuple[float, float], noise: float) -> np.ndarray:
    """Each point's loss: that of the interpolated height, which suits slopes, or the interpolated
    loss of its four cells, which suits walls, whichever is smaller.
    """
    errors, weights = sample.neighbours(*shift)
    between = (errors * weights).sum(axis=0)
    centre = centre_and_noise(between[:: len(between) // _COARSE_POINTS + 1])[0]

    def loss(error: np.ndarray) -> np.ndarray:
        squares = (error - centre) ** 2
        return squares / (squares + (_INLIER_NMADS * noise) ** 2)

    return np.minimum(loss(between), (loss(errors) * weights).sum(axis=0))


def _best_of(sample: PointSample, shifts: list[tuple[float, float]]) -> tuple[float, float]:
    """The shift with the least mean loss. The first sets the loss's scale and wins a tie."""
    noise = centre_and_noise(sample.errors(*shifts[0]))[1]
    costs = []
    for shift in shifts:
        losses = _losses(sample, shift, noise)
        losses = losses[~np.isnan(losses)]
        costs.append(losses.mean(dtype=float) if len(losses) >= _LEAST_POINTS else math.inf)
    col, row = shifts[int(np.argmin(costs))]
    return float(col), float(row)


def _descend(
    sample: PointSample, start: tuple[float, float], step: float, reach: int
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


def _is_determined(sample: PointSample, shift: tuple[float, float]) -> bool:
    """Whether the fit gets clearly worse along every direction."""
    noise = centre_and_noise(sample.errors(*shift))[1]
    here = _losses(sample, shift, noise)
    # Neighbouring points share the DSM's noise, so each block counts as one observation.
    blocks = np.unique(sample.blocks(4), return_inverse=True)[1]
    for i, j in _AXES:
        ahead, behind = (
            _losses(sample, (shift[0] + far * i, shift[1] + far * j), noise)
            for far in (_TRIAL_STEP, -_TRIAL_STEP)
        )
        rises = np.bincount(blocks, np.nan_to_num(ahead + behind - 2 * here))
        is_clear = rises.sum() > _SIGNIFICANT * np.linalg.norm(rises - rises.mean())
        if not (is_clear and rises.sum() > _LEAST_RISE * len(here)):
            return False
    return True
