"""Finds small patches far below or above all the ground near them, that rest on no texture."""

import numpy as np
from scipy import ndimage

from .neighbourhoods import extremes
from .patches import between_walls, totals

_LARGEST_ISLAND = 1500  # cells
_REACH = 12  # cells within which the larger patches are its surroundings
_LEAST_GAP = 8  # pixels of disparity between it and them
_LEAST_CORRELATION = 0.3
_LEAST_EVIDENCE = 6  # cells; fewer correlate by chance


def unfounded(
    heights: np.ndarray, greys: np.ndarray, of_pair: np.ndarray, height_per_pixel: float
) -> np.ndarray:
    """The cells of such islands. `greys` (image, row, col) are what the images show at `heights`.

    A tower or a shaft is an island too, but the images of some pair agree on it.
    """
    is_measured = np.isfinite(heights)
    patches = between_walls(heights, is_measured, height_per_pixel)
    is_large = (totals(patches)[0] > _LARGEST_ISLAND)[patches] & (patches > 0)
    lowest, highest = extremes(heights, is_large, _REACH)
    gap = _LEAST_GAP * height_per_pixel
    is_apart = (heights < lowest - gap) | (heights > highest + gap)
    islands = ndimage.label(is_apart & ~is_large)[0]
    own, greys = islands[is_apart], greys[:, is_apart]
    is_founded = np.zeros(islands.max() + 1, bool)
    for first, second in of_pair:
        is_founded |= _correlates(own, greys[first], greys[second], len(is_founded))
    return (islands > 0) & ~is_founded[islands]


def _correlates(
    islands: np.ndarray, first: np.ndarray, second: np.ndarray, count: int
) -> np.ndarray:
    """By island: whether two images' greys in its cells are alike."""
    is_shown = np.isfinite(first + second)
    a, b = first[is_shown].astype(float), second[is_shown].astype(float)
    cells, sum_a, sum_b, aa, bb, ab = (
        np.bincount(islands[is_shown], each, count) for each in (None, a, b, a * a, b * b, a * b)
    )
    variances = np.abs((cells * aa - sum_a**2) * (cells * bb - sum_b**2))
    is_alike = cells * ab - sum_a * sum_b > _LEAST_CORRELATION * np.sqrt(variances)
    return is_alike & (cells >= _LEAST_EVIDENCE)
