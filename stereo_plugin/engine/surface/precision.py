"""Each height's standard deviation. docs/methods/fusion.md says how the weights were fitted."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from .neighbourhoods import extremes, local_mean

_NOISE = 0.135  # pixels of disparity, of a sure match on a plane
_DOUBT = 0.65  # pixels of disparity, added at a confidence of 0
_CONFIDENCE_WINDOW = 7  # cells
_TEXTURE_WINDOW, _USUAL_WINDOW = 7, 101  # cells
_TEXTURE_POWER = -0.2  # by which noise and doubt follow the squared gradient of the images
_MOST_TEXTURE_RATIO = 20
_ROUGHNESS = 1.45  # times a height's distance from the mean round it
_RELIEF = 0.14  # times the range of the heights round it


def standard_deviation(
    heights: np.ndarray, confidence: np.ndarray, height_per_pixel: np.ndarray, greys: np.ndarray
) -> np.ndarray:
    """From the matcher's noise and doubt, and the relief that one height cannot hold. By cell.

    `greys` (image, row, col) are what the images show at those heights.
    """
    height_per_pixel = height_per_pixel * _relative_texture(greys) ** _TEXTURE_POWER
    lowest, highest = extremes(heights, np.isfinite(heights), 1)
    terms = [
        _NOISE * height_per_pixel,
        _DOUBT * height_per_pixel * (1 - local_mean(confidence, _CONFIDENCE_WINDOW)),
        _ROUGHNESS * (heights - local_mean(heights.astype(np.float64), 3)),
        _RELIEF * (highest - lowest),
    ]
    return np.sqrt(np.square(terms).sum(axis=0)).astype(np.float32)


def _relative_texture(greys: np.ndarray) -> np.ndarray:
    """The squared gradient of the images' mean, over its geometric mean in the surroundings."""
    shown = np.isfinite(greys).sum(axis=0, dtype=np.float32)
    mean = np.nansum(greys, axis=0) / np.where(shown > 0, shown, np.nan)
    squares = ndimage.sobel(mean, 0) ** 2 + ndimage.sobel(mean, 1) ** 2
    texture = local_mean(squares, _TEXTURE_WINDOW)
    logs = np.log(np.where(texture > 0, texture, np.nan))
    ratios = np.exp(np.nan_to_num(logs - local_mean(logs, _USUAL_WINDOW)))
    return ratios.clip(1 / _MOST_TEXTURE_RATIO, _MOST_TEXTURE_RATIO)
