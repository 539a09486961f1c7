"""The smooth part of the y-parallax (across the rows), which small orientation errors leave."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.grid import Bounds

# In units of one tie: few or bunched ties give a shift, and only many give a bend.
_DAMPING = np.diag([1e-9, 0.01, 0.01, 0.3, 0.3, 0.3])
# Shrinking limits on the residuals of the ties that count, in pixels.
_LIMITS = (8, 4, 2, 1, 1, 0.7, 0.7)


@dataclass(frozen=True, eq=False)
class YParallax:
    """A quadratic in x and y that gives the miss of `triangulate`, in map units."""

    bounds: Bounds  # of the ties; the fit is not trusted far outside
    coefficients: np.ndarray
    left_share: float = 0.5  # of the error, that is put down to the left image

    @classmethod
    def fit(cls, points: np.ndarray, misses: np.ndarray, gsd: float) -> YParallax:
        """Tukey's biweight, from the median, so that wrong tie points have no weight."""
        bounds = Bounds.around(*points[:, :2].T).padded(gsd)
        terms = _terms(points, bounds)
        coefficients = np.array([np.median(misses), 0, 0, 0, 0, 0])
        for limit in _LIMITS:
            residuals = (misses - terms @ coefficients) / (limit * gsd)
            weighted = terms.T * (1 - residuals**2).clip(0) ** 2
            coefficients = np.linalg.solve(weighted @ terms + _DAMPING, weighted @ misses)
        return cls(bounds, coefficients)

    @property
    def twist(self) -> float:
        """How fast the error changes over the ground; about the rotation it implies, in radians."""
        return float(np.hypot(*self.coefficients[1:3]) / _half_size(self.bounds))

    def at(self, points: np.ndarray) -> np.ndarray:
        return np.einsum("...t,t", _terms(points, self.bounds), self.coefficients)


def _half_size(bounds: Bounds) -> float:
    return max(bounds.right - bounds.left, bounds.top - bounds.bottom) / 2


def _terms(points: np.ndarray, bounds: Bounds) -> np.ndarray:
    middle = np.add(bounds[:2], bounds[2:]) / 2
    x, y = np.moveaxis(((points[..., :2] - middle) / _half_size(bounds)).clip(-1.5, 1.5), -1, 0)
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
