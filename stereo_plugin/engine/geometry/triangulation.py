"""Where two rays come closest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .views import View


def cross_rays(left: Sequence[Any], right: Sequence[Any]) -> tuple[Any, Any, Any]:
    """x, y and z midway between rays given as (x at z = 0, y at z = 0, dx/dz, dy/dz).

    Only arithmetic is used, so that it serves numpy arrays and torch tensors alike.
    """
    (lx, ly, lsx, lsy), (rx, ry, rsx, rsy) = left, right
    closing_x, closing_y = rsx - lsx, rsy - lsy
    z = ((lx - rx) * closing_x + (ly - ry) * closing_y) / (closing_x**2 + closing_y**2)
    return (lx + rx + (lsx + rsx) * z) / 2, (ly + ry + (lsy + rsy) * z) / 2, z


def parallax_rate(left: View, right: View, points: np.ndarray) -> np.ndarray:
    """Parallax (..., 2) per unit of height. Its length is the base-to-height ratio."""
    return right.ray_slope(points) - left.ray_slope(points)


def across(direction: np.ndarray) -> np.ndarray:
    """The unit vectors (..., 2) a quarter turn anticlockwise from `direction`."""
    turned = direction[..., ::-1] * (-1, 1)
    return turned / np.linalg.norm(turned, axis=-1, keepdims=True)


def triangulate(left: View, right: View, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points (n, 3) of ties, and how far the right ray misses the left one.

    `seen` (2, n, 3) holds any point of each left and each right ray.
    """
    slopes = np.stack([left.ray_slope(seen[0]), right.ray_slope(seen[1])])
    starts = seen[..., :2] - slopes * seen[..., 2:]
    points = np.stack(cross_rays(*np.concatenate([starts, slopes], axis=-1).swapaxes(1, 2)), -1)
    return points, ((starts[1] - starts[0]) * across(slopes[1] - slopes[0])).sum(axis=-1)
