"""A depth buffer for triangles: the one way in which scenes become pictures, heights and shadows.

Screen coordinates are (column, row, nearness), with pixel centres at integers. Nearness is any
quantity that is linear on the screen and larger for what is in front.
"""

import math

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter


@njit(cache=True, nogil=True)
def rasterise(triangles: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's nearness and front triangle (-1 if none), from screen triangles [N, 3, 3]."""
    nearness = np.full(shape, -np.inf)
    front = np.full(shape, -1, np.int32)
    for index in range(len(triangles)):
        t = triangles[index]
        x1, y1, z1 = t[1, 0] - t[0, 0], t[1, 1] - t[0, 1], t[1, 2] - t[0, 2]
        x2, y2, z2 = t[2, 0] - t[0, 0], t[2, 1] - t[0, 1], t[2, 2] - t[0, 2]
        area = x1 * y2 - x2 * y1
        if abs(area) < 1e-7:
            continue
        per_column, per_row = (z1 * y2 - z2 * y1) / area, (x1 * z2 - x2 * z1) / area
        top = max(math.ceil(min(t[0, 1], t[1, 1], t[2, 1])), 0)
        bottom = min(math.floor(max(t[0, 1], t[1, 1], t[2, 1])), shape[0] - 1)
        for row in range(top, bottom + 1):
            left, right = _span(t, row)
            start = t[0, 2] + (row - t[0, 1]) * per_row
            for column in range(max(math.ceil(left), 0), min(math.floor(right) + 1, shape[1])):
                value = start + (column - t[0, 0]) * per_column
                if value > nearness[row, column]:
                    nearness[row, column] = value
                    front[row, column] = index
    return nearness, front


@njit(cache=True, inline="always")
def _span(t: np.ndarray, row: int) -> tuple[float, float]:
    left, right = 1e9, -1e9
    for a in range(3):
        b = (a + 1) % 3
        if t[a, 1] != t[b, 1] and (t[a, 1] - row) * (t[b, 1] - row) <= 0:
            x = t[a, 0] + (row - t[a, 1]) * (t[b, 0] - t[a, 0]) / (t[b, 1] - t[a, 1])
            left, right = min(left, x), max(right, x)
    return left - 1e-7, right + 1e-7  # rounding must open no crack between neighbours


def shadow_share(
    triangles: np.ndarray,
    points: np.ndarray,
    axes: np.ndarray,
    bias: float,
    ramp: float,
    blur: float = 0.0,
) -> np.ndarray:
    """How much of a parallel light is kept from `points` [H, W, 3], from 0 to 1.

    `axes` [3, 3] turns scene coordinates into the light's screen. A point is fully covered by
    what is `bias + ramp` nearer to the light; `blur`, in cells, softens the edges.
    """
    margin = 2 + math.ceil(3 * blur)
    low, high = _bounds(points, axes)
    corner = np.array([*(np.floor(low) - margin), 0.0])
    columns, rows = (np.ceil(high) - corner[:2] + margin).astype(int)
    nearness, _ = rasterise(transformed(triangles, axes) - corner, (rows, columns))
    if blur:
        nearness = gaussian_filter(np.maximum(nearness, nearness[nearness > -np.inf].min()), blur)
    return _covered(nearness, points, axes, corner, bias, ramp)


def transformed(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (points.reshape(-1, 3) @ matrix.T).reshape(points.shape)


@njit(cache=True, inline="always")
def dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True, nogil=True)
def _bounds(points: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for row in range(points.shape[0]):
        for column in range(points.shape[1]):
            x, y = dot(axes[0], points[row, column]), dot(axes[1], points[row, column])
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return np.array([left, top]), np.array([right, bottom])


@njit(cache=True, nogil=True)
def _covered(
    nearness: np.ndarray,
    points: np.ndarray,
    axes: np.ndarray,
    corner: np.ndarray,
    bias: float,
    ramp: float,
) -> np.ndarray:
    covered = np.empty(points.shape[:2], np.float32)
    steepness = 1 / ramp
    for row in range(points.shape[0]):
        for column in range(points.shape[1]):
            point = points[row, column]
            x, y = dot(axes[0], point) - corner[0], dot(axes[1], point) - corner[1]
            own = dot(axes[2], point) + bias
            total = 0.0
            for j in range(int(y), int(y) + 2):
                for i in range(int(x), int(x) + 2):
                    share = min(max((nearness[j, i] - own) * steepness, 0.0), 1.0)
                    total += share * (1 - abs(x - i)) * (1 - abs(y - j))
            covered[row, column] = total
    return covered
