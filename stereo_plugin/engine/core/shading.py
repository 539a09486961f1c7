"""Shaded relief."""

import numpy as np

_TO_SUN = (-0.5, 0.5, np.sqrt(0.5))  # east, north, up: from the north-west, 45 degrees high


def hillshade(heights: np.ndarray, cell_size: float | tuple[float, float]) -> np.ndarray:
    """Brightness from 0 to 1 of a north-up raster, NaN where it has no height.

    `cell_size` is in the heights' unit; a pair is (width, height).
    """
    width, height = np.broadcast_to(cell_size, 2).tolist()
    east, north = _rise(heights) / width, -_rise(heights.T).T / height
    light = (_TO_SUN[2] - _TO_SUN[0] * east - _TO_SUN[1] * north) / np.sqrt(1 + east**2 + north**2)
    return np.where(np.isnan(heights), np.nan, light.clip(0, 1))


def _rise(heights: np.ndarray) -> np.ndarray:
    """Per cell along rows; from one side only at the rim of a hole."""
    steps = np.diff(heights, axis=1, prepend=np.float32("nan"), append=np.float32("nan"))
    before, after = steps[:, :-1], steps[:, 1:]
    return np.nan_to_num((np.fmin(before, after) + np.fmax(before, after)) / 2)
