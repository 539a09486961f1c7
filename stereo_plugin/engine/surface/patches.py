"""Parts a surface at its walls."""

import numpy as np
from scipy import ndimage

from .neighbourhoods import extremes

_WALL = 4  # pixels of disparity between neighbours, that part two patches


def between_walls(heights: np.ndarray, among: np.ndarray, height_per_pixel: float) -> np.ndarray:
    """Numbers the connected patches of the cells `among`. Walls and all other cells get 0."""
    lowest, highest = extremes(heights, among, 1)
    return ndimage.label(among & (highest - lowest < _WALL * height_per_pixel))[0]


def totals(patches: np.ndarray, *layers: np.ndarray) -> list[np.ndarray]:
    """By patch: its count of cells, and then its sum of each layer."""
    weights = [None, *(layer.ravel() for layer in layers)]
    return [np.bincount(patches.ravel(), each) for each in weights]
