"""Moves fused heights by a fraction of a pixel, to where all the images agree best."""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy import ndimage

from .neighbourhoods import local_mean
from .sampling import FAST_MATH, Rays, grey_at

_PROBE = 0.4  # pixels of disparity, up and down, that give a grey's derivative
_LARGEST_STEP = 0.7  # pixels of disparity, within which that derivative holds
_SUPPORT = 0.8  # cells: the standard deviation of the Gaussian that pools the equations
# The damping grows with the square of the cells per pixel of disparity: with a short base, the
# images' noise would otherwise make the ground rough.
_LEAST_DAMPING, _DAMPING = 5.0, 2.0
_MOST_DAMPING = 25.0  # with more, too little moves to be worth the time
_DETAIL = 7  # cells across the largest shape that is refined
_RIPPLE = 0.07  # pixels of disparity: relief this low is the matcher's noise
_PLANE = 5  # cells along the side of a square that is flattened


def refined(
    heights: np.ndarray, rays: Rays, sees: np.ndarray, greys: np.ndarray, cell_size: float
) -> np.ndarray:
    """One damped Gauss-Newton step on the variance between the images that see each cell.

    Each image counts less its local mean and in units of its local contrast. The equations are
    weighted by their residual, so where the images differ for any other reason, little moves.
    """
    damping = max(_LEAST_DAMPING, _DAMPING * (rays.height_per_pixel / cell_size) ** 2)
    if damping > _MOST_DAMPING:
        return heights
    shown = np.where(sees, rays.greys, np.nan)
    means = local_mean(shown, 3)
    gains = (np.abs(local_mean((shown - means) ** 2, 15)) + np.float32(1e-12)) ** -0.5
    equations = _equations(greys, rays.pixels, rays.rates, sees, means, gains)
    residuals, freedom = ndimage.uniform_filter(equations[2:], (1, 3, 3))
    weights = freedom / (np.abs(residuals) + 1e-4)
    gradient, curvature = ndimage.gaussian_filter(equations[:2] * weights, (0, _SUPPORT, _SUPPORT))
    step = (gradient / (curvature + damping)).clip(-_LARGEST_STEP, _LARGEST_STEP)
    # What is left of the orientation's errors moves whole areas, which the pairs measured well.
    step -= local_mean(np.where(np.isnan(heights), np.nan, step), _DETAIL)
    return heights - step * np.float32(rays.height_per_pixel)


def flattened(heights: np.ndarray, height_per_pixel: float) -> np.ndarray:
    """Lee's filter: ripples on a plane go, and whatever stands out from them stays."""
    is_inside = ndimage.minimum_filter(np.isfinite(heights), _PLANE, mode="constant")
    means = local_mean(heights.astype(np.float64), _PLANE)
    relief = np.where(is_inside, heights - means, np.nan)
    noise = (_RIPPLE * height_per_pixel) ** 2
    ripples = relief * noise / (local_mean(relief**2, _PLANE) + noise)
    return heights - np.nan_to_num(ripples).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy")
def _equations(
    greys: np.ndarray,
    pixels: np.ndarray,
    rates: np.ndarray,
    sees: np.ndarray,
    means: np.ndarray,
    gains: np.ndarray,
) -> np.ndarray:
    """(4, row, col): gradient, curvature, squared residual and degrees of freedom.

    Each is a mean over the cell's four quarters.
    """
    images, rows, cols = sees.shape
    found = np.zeros((4, rows, cols), np.float32)
    for row in range(1, rows - 1):
        for col in range(1, cols - 1):
            for quarter in range(4):
                i, j = row + quarter // 2 * 2 - 1, col + quarter % 2 * 2 - 1
                count = grey_sum = rate_sum = products = rate_squares = grey_squares = 0.0
                for image in range(images):
                    if not sees[image, row, col]:
                        continue
                    x = _quarter(pixels, 0, image, row, col, i, j)
                    y = _quarter(pixels, 1, image, row, col, i, j)
                    dx, dy = _PROBE * rates[0, image, row, col], _PROBE * rates[1, image, row, col]
                    below = grey_at(greys, image, x - dx, y - dy)
                    above = grey_at(greys, image, x + dx, y + dy)
                    grey = ((above + below) / 2 - means[image, row, col]) * gains[image, row, col]
                    rate = (above - below) / (2 * _PROBE) * gains[image, row, col]
                    if not np.isnan(grey):
                        count, grey_sum, rate_sum = count + 1, grey_sum + grey, rate_sum + rate
                        products += grey * rate
                        rate_squares += rate**2
                        grey_squares += grey**2
                if count > 1:
                    found[0, row, col] += (products - grey_sum * rate_sum / count) / 4
                    found[1, row, col] += (rate_squares - rate_sum**2 / count) / 4
                    found[2, row, col] += (grey_squares - grey_sum**2 / count) / 4
                    found[3, row, col] += (count - 1) / 4
    return found


@njit(cache=True, inline="always", fastmath=FAST_MATH)
def _quarter(
    pixels: np.ndarray, axis: int, image: int, row: int, col: int, next_row: int, next_col: int
) -> float:
    """A quarter of the way from a cell's pixel towards those of two of its neighbours."""
    beside = pixels[axis, image, next_row, col] + pixels[axis, image, row, next_col]
    return pixels[axis, image, row, col] / 2 + beside / 4
