"""From the LiDAR's ground to the surface that the orthophotos were really projected on.

Suppliers use a DEM that is smoother than the ground, and some decimetres off. Wherever a match
should land on the reference, its misfit is that very difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from ...geometry.terrain import Terrain
from . import refusals
from .chequerboard import ReferenceSites
from .fit import fit_centres
from .observations import Observations, group_medians
from .quality import FEWEST_RAISED, WORST_OFFSET, plausible_base

_SMOOTHINGS_M = 0, 2, 5, 10, 20
_REACHES_M = 12, 25, 50  # of a local correction
_NOISE_M = 0.12  # of one observation
_FARTHEST_M = 1.0  # from the ground; a surface beyond that is some other one
_OUTLIER_M = 1.5  # built or felled since the LiDAR
_TALL_M = 2.5


@dataclass(frozen=True, eq=False)
class Projection:
    surface: Terrain
    departure: float  # from the ground: two places in three are nearer
    error: float  # likewise, of its prediction for blocks that were left out in turn


def find_projection(
    pairs: Sequence[Observations],
    reference: ReferenceSites,
    ground: Terrain,
    metre: float,
    is_covered: bool,
) -> Projection:
    """The smoothing and correction of `ground` that best predict each block from the others.

    Unless the sites cover the whole area, `is_covered`, the correction is a constant.
    `metre` is in map units.
    """
    places, heights, step = _observe(pairs, reference, ground, metre)
    departures = heights - ground.height_at(places)
    departure = float(np.quantile(np.abs(departures), 2 / 3))
    if departure > _FARTHEST_M * metre + step / 2:
        raise refusals.other_surface(pairs[0].title)
    usual = np.abs(departures - np.median(departures)) < _OUTLIER_M * metre + step
    places, heights = places[usual], heights[usual]
    blocks = np.unique(reference.board.blocks_at(places), axis=0, return_inverse=True)[1]

    smoothed = [_smoothed(ground, radius * metre) for radius in _SMOOTHINGS_M]
    reaches = [np.inf, *(np.multiply(_REACHES_M, metre) if is_covered else ())]
    trials = [
        (base, _Field.through(places, heights - base.height_at(places), reach, _NOISE_M * metre))
        for base, reach in product(smoothed, reaches)
    ]
    errors = [np.abs(field.errors_without(blocks)) for _, field in trials]
    best = int(np.argmin(np.mean(errors, axis=1)))
    (base, field), error = trials[best], float(np.quantile(errors[best], 2 / 3))
    if error > WORST_OFFSET * step:
        raise refusals.other_surface(pairs[0].title)
    surface = Terrain(base.grid, base.heights + field.on(*base.grid.centres()))
    return Projection(surface, departure, error)


def _observe(
    pairs: Sequence[Observations], reference: ReferenceSites, ground: Terrain, metre: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The surface's place and height in each quarter of a block, and a pixel's worth of height."""
    for pair in pairs:
        # Without tall things, any scale would do: the correction would make up for it.
        middles = pair.matches.mean(axis=0)
        rise = reference.sample(reference.heights, pair.sites, middles) - middles[:, 2]
        is_tall = (rise > _TALL_M * metre) & reference.sample(reference.known, pair.sites, middles)
        if (is_tall & pair.is_raised).sum() < FEWEST_RAISED / 2:
            raise refusals.flat(pair.title)
    centres = fit_centres(pairs, reference, may_float=True)
    step = max(pair.gsd / plausible_base(pair, centres) for pair in pairs)
    found = []
    for pair in pairs:
        pair, _, misfits = pair.on_smooth_ground(reference, centres)
        found.append(pair.matches.mean(axis=0) - np.outer(misfits, [0, 0, 1]))
    shown = np.concatenate(found)
    departures = shown - np.outer(ground.height_at(shown), [0, 0, 1])
    medians = group_medians(departures, reference.board.blocks_at(2 * shown), fewest=8)
    if len(medians) < 8:
        raise refusals.weak(pairs[0].title)
    return medians[:, :2], medians[:, 2] + ground.height_at(medians), step


def _smoothed(ground: Terrain, radius: float) -> Terrain:
    known = np.isfinite(ground.heights)
    total, weight = (
        ndimage.gaussian_filter(np.where(known, layer, 0.0), radius / ground.grid.cell_size)
        for layer in (ground.heights, 1)
    )
    return Terrain(ground.grid, np.where(known, total / weight.clip(1e-6), np.nan).astype("f4"))


@dataclass(frozen=True, eq=False)
class _Field:
    """Kriging with a Gaussian covariance, which is a constant if `reach` is infinite."""

    places: np.ndarray
    reach: float
    mean: float
    precision: np.ndarray
    weights: np.ndarray

    @classmethod
    def through(
        cls, places: np.ndarray, values: np.ndarray, reach: float, noise: float
    ) -> "_Field":
        covariance = np.exp(-((cdist(places, places) / reach) ** 2) / 2)
        nugget = noise**2 / max(values.var(), noise**2 / 100)
        precision = np.linalg.inv(covariance + nugget * np.eye(len(places)))
        mean = float(np.median(values))
        return cls(places, reach, mean, precision, precision @ (values - mean))

    def errors_without(self, groups: np.ndarray) -> np.ndarray:
        """The error at each place when its whole group is left out."""
        members = (np.flatnonzero(groups == group) for group in np.unique(groups))
        return np.concatenate(
            [np.linalg.solve(self.precision[np.ix_(m, m)], self.weights[m]) for m in members]
        )

    def on(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """On the cell centres of a north-up grid, where the covariance separates by axis."""
        by_column, by_row = (
            np.exp(-(((line[:, None] - own) / self.reach) ** 2) / 2)
            for line, own in zip((x[0], y[:, 0]), self.places.T, strict=True)
        )
        return self.mean + (by_row * self.weights) @ by_column.T
