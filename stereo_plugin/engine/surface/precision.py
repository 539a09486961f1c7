"""Each height's standard deviation. docs/fusion.md says how the weights were fitted."""

from __future__ import annotations

import numpy as np

from .neighbourhoods import extremes, local_mean

_NOISE = 0.135  # pixels of disparity, of a sure match on a plane
_DOUBT = 0.65  # pixels of disparity, added at a confidence of 0
_CONFIDENCE_WINDOW = 7  # cells
_ROUGHNESS = 1.45  # times a height's distance from the mean round it
_RELIEF = 0.14  # times the range of the heights round it


def standard_deviation(
    heights: np.ndarray, confidence: np.ndarray, height_per_pixel: np.ndarray
) -> np.ndarray:
    """From the matcher's noise and doubt, and the relief that one height cannot hold. By cell."""
    lowest, highest = extremes(heights, np.isfinite(heights), 1)
    terms = [
        _NOISE * height_per_pixel,
        _DOUBT * height_per_pixel * (1 - local_mean(confidence, _CONFIDENCE_WINDOW)),
        _ROUGHNESS * (heights - local_mean(heights.astype(np.float64), 3)),
        _RELIEF * (highest - lowest),
    ]
    return np.sqrt(np.square(terms).sum(axis=0)).astype(np.float32)
