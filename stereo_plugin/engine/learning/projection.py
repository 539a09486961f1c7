"""Projects a surface into a rectified pair: each pixel's ray is followed until it meets it."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

_STRIDE = 0.5  # cells that a ray moves sideways between two looks at the surface
_BISECTIONS, _NEWTON_STEPS = 10, 4
_SETTLED = 0.05  # nodes


class PairRays(NamedTuple):
    """The rays of a rectified pair, in the cells and the heights of a surface."""

    nodes: np.ndarray  # (2, 4, node row, node col): col and row at height 0, and per unit of height
    step: int  # pixels between nodes


class Projection(NamedTuple):
    """(2, row, col) for the left and the right view; NaN where a pixel has no ray."""

    cols: np.ndarray  # of the cell that the pixel shows, which may lie beyond the surface
    rows: np.ndarray
    disparity: np.ndarray

    def sample(self, cells: np.ndarray) -> np.ndarray:
        """The value of the cell that each pixel shows; NaN beyond the surface."""
        places = [
            np.nan_to_num(place, nan=-1).round().clip(-1, size).astype(np.intp) + 1
            for place, size in zip((self.rows, self.cols), cells.shape, strict=True)
        ]
        return np.pad(cells.astype(np.float32), 1, constant_values=np.nan)[tuple(places)]


def project(heights: np.ndarray, rays: PairRays, shape: tuple[int, ...]) -> Projection:
    """`heights` have no holes, and their rim goes on beyond them. `shape` is the images'."""
    found = np.full((3, 2, *shape), np.nan, np.float32)
    _project(heights.astype(np.float32), rays.nodes.astype(np.float32), rays.step, found)
    return Projection(*found)


@njit(cache=True, nogil=True)
def _project(heights: np.ndarray, nodes: np.ndarray, step: int, found: np.ndarray) -> None:
    lowest, highest = heights.min(), heights.max()
    for row in range(found.shape[2]):
        above = min(row // step, nodes.shape[2] - 2)
        down = row / step - above
        rays = (1 - down) * nodes[:, :, above] + down * nodes[:, :, above + 1]
        for side in range(2):
            own, other = rays[side], rays[1 - side]
            for col in range(found.shape[3]):
                start_x, start_y = _on_ray(own, col / step, 0.0)
                end_x, end_y = _on_ray(own, col / step, 1.0)
                ray = start_x, start_y, end_x - start_x, end_y - start_y
                if math.isnan(ray[2] + ray[3]):
                    continue
                z = _first_hit(heights, ray, lowest, highest)
                x, y = start_x + ray[2] * z, start_y + ray[3] * z
                partner = step * _node_showing(other, x, y, z, col / step)
                found[0, side, row, col], found[1, side, row, col] = x, y
                found[2, side, row, col] = partner - col if side else col - partner


@njit(cache=True)
def _on_ray(rays: np.ndarray, node: float, z: float) -> tuple[float, float]:
    """Where the ray at a fractional node of one row passes the height `z`."""
    first = min(max(int(node), 0), rays.shape[1] - 2)
    x, y = rays[0, first] + rays[2, first] * z, rays[1, first] + rays[3, first] * z
    next_x = rays[0, first + 1] + rays[2, first + 1] * z
    next_y = rays[1, first + 1] + rays[3, first + 1] * z
    return x + (node - first) * (next_x - x), y + (node - first) * (next_y - y)


@njit(cache=True)
def _node_showing(rays: np.ndarray, x: float, y: float, z: float, node: float) -> float:
    """The fractional node whose ray passes a point, by Newton's method from `node`."""
    for _ in range(_NEWTON_STEPS):
        here_x, here_y = _on_ray(rays, node, z)
        next_x, next_y = _on_ray(rays, node + 1, z)
        along_x, along_y = next_x - here_x, next_y - here_y
        length = along_x**2 + along_y**2
        if not length > 0:
            return math.nan
        change = ((x - here_x) * along_x + (y - here_y) * along_y) / length
        node += change
        if abs(change) < _SETTLED:
            break
    return node


@njit(cache=True)
def _first_hit(
    heights: np.ndarray, ray: tuple[float, float, float, float], lowest: float, highest: float
) -> float:
    """The height at which a ray from above first lies beneath the surface."""
    count = int((highest - lowest) * math.hypot(ray[2], ray[3]) / _STRIDE) + 1
    drop = (highest - lowest) / count
    z = highest - drop
    for _ in range(count - 1):
        if _clearance(heights, ray, z) <= 0:
            break
        z -= drop
    for _ in range(_BISECTIONS):
        drop /= 2
        if _clearance(heights, ray, z + drop) <= 0:
            z += drop
    return z + drop / 2


@njit(cache=True)
def _clearance(heights: np.ndarray, ray: tuple[float, float, float, float], z: float) -> float:
    x = min(max(ray[0] + ray[2] * z, 0), heights.shape[1] - 1.001)
    y = min(max(ray[1] + ray[3] * z, 0), heights.shape[0] - 1.001)
    col, row = int(x), int(y)
    upper = heights[row, col] + (x - col) * (heights[row, col + 1] - heights[row, col])
    lower = heights[row + 1, col] + (x - col) * (heights[row + 1, col + 1] - heights[row + 1, col])
    return z - upper - (y - row) * (lower - upper)
