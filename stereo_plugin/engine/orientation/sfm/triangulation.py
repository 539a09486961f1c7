"""Points from their rays, and which observations of them to believe."""

from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from .bundle import Bundle
from .tracks import ImagePoints

_LEAST_ANGLE = np.radians(2)  # between the rays of a point
_CONTROL_TOLERANCE_PX = 20.0  # targets are marked by eye, and the block may still be bent
_MOST_RAY_PAIRS = 200


def triangulated(bundle: Bundle, seen: ImagePoints) -> Bundle:
    """With each point where its rays come closest; NaN unless they meet at a useful angle."""
    seen = seen[bundle.oriented[seen.image]]
    rays = bundle.rays(seen)
    seen, rays = seen[np.isfinite(rays[:, 0])], rays[np.isfinite(rays[:, 0])]
    count = len(bundle.points)
    return replace(bundle, points=_meet(bundle.centres[seen.image], rays, seen.point, count))


def fitting(bundle: Bundle, seen: ImagePoints, tolerance_px: float | np.ndarray) -> ImagePoints:
    """The observations within the tolerance, of the points that those still determine."""
    seen = seen[np.linalg.norm(bundle.errors(seen), axis=1) < tolerance_px]
    rays = bundle.points[seen.point] - bundle.centres[seen.image]
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    return seen[_normal_matrices(rays, seen.point, len(bundle.points))[1][seen.point]]


def agreeing_marks(bundle: Bundle, marks: ImagePoints) -> ImagePoints:
    """For each control point, the largest set of its marks whose rays meet."""
    marks = marks[bundle.oriented[marks.image]]
    rays, kept = bundle.rays(marks), np.zeros(len(marks), bool)
    for point in np.unique(marks.point):
        rows = np.flatnonzero(marks.point == point)
        pairs = np.array(list(islice(combinations(rows, 2), _MOST_RAY_PAIRS)), int).ravel()
        if not len(pairs):
            continue
        count = len(pairs) // 2
        trial = np.arange(count)
        places = _meet(bundle.centres[marks.image[pairs]], rays[pairs], trial.repeat(2), count)
        tests = replace(marks[np.tile(rows, count)], point=trial.repeat(len(rows)))
        errors = np.linalg.norm(replace(bundle, points=places).errors(tests), axis=1)
        errors = np.fmin(errors, _CONTROL_TOLERANCE_PX).reshape(count, -1)
        agree = errors[errors.sum(axis=1).argmin()] < _CONTROL_TOLERANCE_PX
        kept[rows] = agree & (agree.sum() >= 2)
    return marks[kept]


def _meet(centres: np.ndarray, rays: np.ndarray, point: np.ndarray, count: int) -> np.ndarray:
    matrices, is_determined = _normal_matrices(rays, point, count)
    sums = np.zeros((count, 3, 1))
    np.add.at(sums[..., 0], point, centres - rays * (rays * centres).sum(axis=1, keepdims=True))
    points = np.full((count, 3), np.nan)
    points[is_determined] = np.linalg.solve(matrices[is_determined], sums[is_determined])[..., 0]
    return points


def _normal_matrices(
    rays: np.ndarray, point: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each point the sum of I - r rᵀ over its rays, and whether they spread enough."""
    matrices = np.zeros((count, 3, 3))
    np.add.at(matrices, point, np.eye(3) - rays[:, :, None] * rays[:, None])
    # For two rays, the least eigenvalue is one less the cosine of their angle.
    return matrices, np.linalg.eigvalsh(np.nan_to_num(matrices))[:, 0] > 1 - np.cos(_LEAST_ANGLE)
