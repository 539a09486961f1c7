"""Walls that matching has rounded into ramps. Heights and cells are in metres.

Such ramps join roofs and crowns to the ground's smooth segment. It then holds both the top and the
foot of many steep sides, as real ground does only in rugged country.
"""

import numpy as np
from scipy import ndimage

_RELIEF_M = 12.0  # the deviation of the Gaussian that takes off the hills
_SIDE, _STEEP, _LOWEST_M = 5, 0.75, 3.0  # cells across a side, and its least slope and height
_REGION_M, _SIDES_SHARE = 80.0, 0.1
_WIDEST_OBJECT_M, _MOST_RELIEF_M = 40.0, 8.0  # of a region that counts as flat
_RAMP = 0.3  # a slope


def find_ramps(heights: np.ndarray, ground: np.ndarray, cell_m: float) -> np.ndarray:
    """The sloping cells of the flat regions in which what seems `ground` has many steep sides."""
    total, weight = (
        ndimage.gaussian_filter(np.where(ground, each, 0), _RELIEF_M / cell_m, truncate=2)
        for each in (heights, np.float32(1))
    )
    above = heights - total / weight.clip(1e-6)
    top, foot = (
        ndimage.maximum_filter(np.where(ground, s * above, -np.inf), _SIDE) for s in (1, -1)
    )
    is_side = ground & (top + foot > max(_LOWEST_M, _STEEP * (_SIDE - 1) * cell_m))
    region = round(_REGION_M / cell_m) | 1
    sides, area = (ndimage.uniform_filter(np.float32(each), region) for each in (is_side, ground))
    is_ramp = ground & (np.hypot(*np.gradient(above, cell_m)) > _RAMP)
    is_ramp &= sides > _SIDES_SHARE * area
    return is_ramp & _is_flat(heights, region, cell_m) if is_ramp.any() else is_ramp


def _is_flat(heights: np.ndarray, region: int, cell_m: float) -> np.ndarray:
    """By the lowest heights, which lie between the buildings and trees."""
    floor = ndimage.minimum_filter(np.fmin(heights, np.inf), round(_WIDEST_OBJECT_M / cell_m) | 1)
    highest = ndimage.maximum_filter(np.where(np.isfinite(floor), floor, -np.inf), region)
    return highest - ndimage.minimum_filter(floor, region) < _MOST_RELIEF_M
