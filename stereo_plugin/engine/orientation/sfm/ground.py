"""The overall shape of the ground: a quadric through a sample of the tie points."""

from dataclasses import dataclass

import numpy as np

from ...core.statistics import median_and_nmad
from .cells import cell_of, rank_within

_CELLS_PER_SIDE = 10
_LEAST_CELLS = 15
_REWEIGHTINGS = 10
_OUTLIER_NMADS = 3


@dataclass(frozen=True, eq=False)
class GroundShape:
    points: np.ndarray  # indices of the sample
    slopes: np.ndarray  # (2, n): times the sample's heights, the slope along each main axis
    sags: np.ndarray  # (3, n): likewise, how far each quadratic term bends the edge, in metres
    roughness: float  # the NMAD about the quadric


def ground_shape(points: np.ndarray) -> GroundShape | None:
    """Of points (n, 3), some of which may be NaN. None if they are too few."""
    known = np.flatnonzero(np.isfinite(points[:, 0]))
    if len(known) < _LEAST_CELLS:
        return None
    places = points[known, :2] - points[known, :2].mean(axis=0)
    places = places @ np.linalg.eigh(np.cov(places.T))[1]
    low, high = np.percentile(places, [1, 99], axis=0)
    cells = cell_of(places - low, high - low, _CELLS_PER_SIDE)
    heights = points[known, 2]
    is_median = rank_within(cells, heights) == np.bincount(cells)[cells] // 2
    if is_median.sum() < _LEAST_CELLS:
        return None
    reach = (high - low) / 2
    u, v = (places[is_median] / reach).T
    design = np.column_stack([np.ones_like(u), u, v, u * u, u * v, v * v])
    slopes, _ = _robust_estimator(design[:, :3], heights[is_median])
    terms, roughness = _robust_estimator(design, heights[is_median])
    return GroundShape(known[is_median], slopes[1:] / reach[:, None], terms[3:], roughness)


def ground_normal(points: np.ndarray) -> np.ndarray:
    """A unit normal, of either sign, of the plane that most of the points (n, 3) lie near."""
    is_near = np.isfinite(points[:, 0])
    for _ in range(_REWEIGHTINGS):
        normal = np.linalg.eigh(np.cov(points[is_near].T))[1][:, 0]
        middle, spread = median_and_nmad(points[is_near] @ normal)
        is_near = np.abs(points @ normal - middle) <= _OUTLIER_NMADS * spread
    return normal


def _robust_estimator(design: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, float]:
    """The matrix that turns heights into coefficients, and the NMAD of what is left."""
    roots = np.ones(len(heights))
    for _ in range(_REWEIGHTINGS):
        estimator = np.linalg.pinv(design * roots[:, None]) * roots
        residuals = heights - design @ (estimator @ heights)
        spread = max(median_and_nmad(residuals)[1], 1e-6)
        roots = (1 + (residuals / (_OUTLIER_NMADS * spread)) ** 2) ** -0.5
    return estimator, spread
