"""What each image shows at the cells of a window, and from which height up it sees them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

# Without "nnan": NaN is no data.
FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
OCCLUSION_REACH = 48  # cells within which something may hide a cell


class ImageStack(NamedTuple):
    """Images with a lattice of nodes, which start at the window's first cell."""

    greys: np.ndarray  # (image, row, col), with a rim of NaN
    pixels: np.ndarray  # (image, level, node row, node col, 2): col and row in `greys`
    slopes: np.ndarray  # (image, node row, node col, 2): a ray's cols and rows per unit of height
    of_pair: np.ndarray  # (pair, 2): its two images
    step: int  # cells between nodes
    lowest: float  # the height of the first level
    rise: float  # between levels


class Rays(NamedTuple):
    """Where a surface appears in the images of a stack. NaN is outside."""

    pixels: np.ndarray  # (2, image, row, col): col and row in the stack's `greys`
    rates: np.ndarray  # how far they move, when the surface rises by `height_per_pixel`
    greys: np.ndarray  # (image, row, col)
    height_per_pixel: float


def rays_to(heights: np.ndarray, stack: ImageStack, height_per_pixel: float) -> Rays:
    found = np.full((5, len(stack.greys), *heights.shape), np.nan, np.float32)
    _project(stack, heights, height_per_pixel / stack.rise, found)
    return Rays(found[:2], found[2:4], found[4], height_per_pixel)


@njit(cache=True, nogil=True, fastmath=FAST_MATH)
def _project(stack: ImageStack, heights: np.ndarray, rise: float, found: np.ndarray) -> None:
    """Interpolates the lattice. `rise` is in levels."""
    pixels, step = stack.pixels, stack.step
    images, levels, node_rows, node_cols, _ = pixels.shape
    for image in range(images):
        for row in range(heights.shape[0]):
            i = min(row // step, node_rows - 2)
            for col in range(heights.shape[1]):
                level = (heights[row, col] - stack.lowest) / stack.rise
                if np.isnan(level):
                    continue
                j, k = min(col // step, node_cols - 2), min(max(int(level), 0), levels - 2)
                down, along = row / step - i, col / step - j
                for axis in range(2):
                    lower = upper = 0.0
                    for a in range(2):
                        for b in range(2):
                            weight = (down if a else 1 - down) * (along if b else 1 - along)
                            lower += weight * pixels[image, k, i + a, j + b, axis]
                            upper += weight * pixels[image, k + 1, i + a, j + b, axis]
                    found[axis, image, row, col] = lower + (level - k) * (upper - lower)
                    found[2 + axis, image, row, col] = rise * (upper - lower)
                x, y = found[0, image, row, col], found[1, image, row, col]
                found[4, image, row, col] = grey_at(stack.greys, image, x, y)


@njit(cache=True, inline="always", fastmath=FAST_MATH)
def grey_at(greys: np.ndarray, image: int, x: float, y: float) -> float:
    if not (0 <= x < greys.shape[2] - 1 and 0 <= y < greys.shape[1] - 1):
        return np.nan
    j, i, one = np.uint32(x), np.uint32(y), np.uint32(1)
    upper = greys[image, i, j] + (x - j) * (greys[image, i, j + one] - greys[image, i, j])
    left, right = greys[image, i + one, j], greys[image, i + one, j + one]
    return upper + (y - i) * (left + (x - j) * (right - left) - upper)


def visibility(
    heights: np.ndarray, obstacles: np.ndarray, stack: ImageStack, rays: Rays
) -> np.ndarray:
    """(image, row, col): which heights an image shows past `obstacles`, which are -inf if none."""
    padded = np.pad(obstacles, OCCLUSION_REACH, constant_values=-np.inf)
    relief = obstacles.max() - np.nanmin(heights, initial=np.inf)
    horizons = np.full(rays.greys.shape, -np.inf, np.float32)
    _follow_rays(padded, stack.slopes, stack.step, float(relief), horizons)
    return np.isfinite(rays.greys) & (heights + rays.height_per_pixel > horizons)


@njit(cache=True, nogil=True, fastmath=FAST_MATH)
def _follow_rays(
    padded: np.ndarray, slopes: np.ndarray, step: int, relief: float, found: np.ndarray
) -> None:
    """Raises `found` to the height below which each cell is hidden from each image.

    The cells between four nodes share the direction of their rays.
    """
    images, rows, cols = found.shape
    for image in range(images):
        for top in range(0, rows, step):
            for left in range(0, cols, step):
                east, south = slopes[image, top // step, left // step]
                pace = max(abs(east), abs(south))
                for count in range(1, OCCLUSION_REACH):
                    if not count < pace * relief:
                        break
                    climb = np.float32(count / pace)
                    down = OCCLUSION_REACH + round(south * climb)
                    along = OCCLUSION_REACH + round(east * climb)
                    for row in range(top, min(top + step, rows)):
                        for col in range(left, min(left + step, cols)):
                            hidden = padded[np.uint32(row + down), np.uint32(col + along)] - climb
                            at = image, np.uint32(row), np.uint32(col)
                            found[at] = max(found[at], hidden)
