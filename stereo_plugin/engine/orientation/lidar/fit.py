"""Moves the camera centres until the matches land on the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from .chequerboard import ReferenceSites
from .observations import Observations
from .search import guess_centres

# The reference's blur in cells, and the misfit in pixels at which a match counts half.
_STAGES = (2, 2.5), (1, 1.5), (0.5, 1.0), (0.5, 0.7)
_TIE_WEIGHT = 3.0  # ties are sharper than dense matches, and far fewer
_HEIGHT_SPREAD = 0.05  # between the flying heights of one survey, as a share of them
_HIGHEST = 300  # flying height, in radii of the matched area; any more looks the same


def fit_centres(
    pairs: Sequence[Observations], reference: ReferenceSites, may_float: bool = False
) -> np.ndarray:
    """Every image's camera centre (n, 3). Each image must be in one of the pairs.

    With `may_float`, the projection surface is allowed to be too high or too low throughout.
    """
    guesses: dict[int, np.ndarray] = {}
    for pair in sorted(pairs, key=lambda pair: pair.is_raised.sum()):
        guesses.update(zip(pair.images, guess_centres(pair, reference), strict=True))
    cameras = _Cameras.around(pairs, len(guesses))
    values = cameras.values(np.array([guesses[image] for image in range(len(guesses))]))
    values = np.append(values, 0.0)  # the surface's error of height
    for blur, tolerance in _STAGES:
        surface = reference.blurred(blur)
        terms = [_Term.of(pair, surface, cameras.centres(values[:-1])) for pair in pairs]
        values = _adjust(cameras, terms, values, tolerance, may_float)
    return cameras.centres(values[:-1])


@dataclass(frozen=True, eq=False)
class _Cameras:
    """Each centre as the slope of one ray and an inverse height, in which the fit is near linear.

    In plain coordinates, a small overlap leaves a long, curved valley of equally good answers.
    """

    origins: np.ndarray  # (n, 3), amid each image's matches
    radius: float
    lowest: float  # flying height

    @classmethod
    def around(cls, pairs: Sequence[Observations], count: int) -> "_Cameras":
        shown = [
            np.concatenate([pair.matches[0] for pair in pairs if image in pair.images])
            for image in range(count)
        ]
        radius = max(np.ptp(points[:, :2], axis=0).max() for points in shown) / 2
        relief = max(np.ptp(points[:, 2]) for points in shown)
        return cls(np.array([points.mean(axis=0) for points in shown]), radius, relief + radius / 5)

    @property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = [-np.inf, -np.inf, 1 / _HIGHEST], [np.inf, np.inf, self.radius / self.lowest]
        return np.tile(low, len(self.origins)), np.tile(high, len(self.origins))

    def values(self, centres: np.ndarray) -> np.ndarray:
        x, y, z = (centres - self.origins).T
        return np.clip((np.array([x, y, np.full_like(z, self.radius)]) / z).T.ravel(), *self.limits)

    def centres(self, values: np.ndarray) -> np.ndarray:
        x, y, nearness = values.reshape(-1, 3).T
        return self.origins + (np.array([x, y, np.ones_like(x)]) * self.radius / nearness).T


@dataclass(frozen=True, eq=False)
class _Term:
    """One pair's misfits, in pixels."""

    pair: Observations
    surface: ReferenceSites
    weights: np.ndarray

    @classmethod
    def of(cls, pair: Observations, surface: ReferenceSites, centres: np.ndarray) -> "_Term":
        pair = pair.where(surface.sample(surface.known, pair.sites, pair.triangulate(centres)))
        # At a wall, a match misses sideways; its error of height would overstate that.
        slopes = surface.sample(surface.slopes(), pair.sites, pair.triangulate(centres))
        per_height = pair.base_to_height(centres) if len(slopes) else 1.0
        return cls(pair, surface, 1 / (pair.gsd * np.hypot(1 / per_height, slopes)))

    def misfits(self, centres: np.ndarray, lift: float) -> np.ndarray:
        pair, surface = self.pair, self.surface
        points = pair.triangulate(centres)
        above = points[:, 2] + lift - surface.sample(surface.heights, pair.sites, points)
        return np.append(above * self.weights, _TIE_WEIGHT * pair.tie_misses(centres))


def _adjust(
    cameras: _Cameras, terms: Sequence[_Term], start: np.ndarray, tolerance: float, may_float: bool
) -> np.ndarray:
    def misfits(values: np.ndarray) -> np.ndarray:
        centres, lift = cameras.centres(values[:-1]), values[-1] * may_float
        heights = centres[:, 2] - cameras.origins[:, 2].mean()
        unequal = (heights / heights.mean() - 1) / _HEIGHT_SPREAD
        return np.concatenate([*(term.misfits(centres, lift) for term in terms), unequal])

    low, high = cameras.limits
    bounds = np.append(low, -np.inf), np.append(high, np.inf)
    fit = least_squares(
        misfits,
        start,
        bounds=bounds,
        x_scale="jac",
        loss="cauchy",
        f_scale=tolerance,
        ftol=1e-5,
        max_nfev=15,
    )
    return fit.x
