"""Statistics of the cells round each cell, where some have no data."""

from __future__ import annotations

import numpy as np
from scipy import ndimage


def extremes(heights: np.ndarray, among: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest of the cells `among` within `reach`; infinite where there is none."""
    size = 2 * reach + 1
    return (
        ndimage.minimum_filter(np.where(among, heights, np.inf), size),
        ndimage.maximum_filter(np.where(among, heights, -np.inf), size),
    )


def local_mean(values: np.ndarray, size: int) -> np.ndarray:
    """Over squares in the last two axes, of the values that are not NaN; 0 where all are."""
    known = np.isfinite(values)
    total, share = (
        ndimage.uniform_filter(each, size, axes=(-2, -1))
        for each in (np.where(known, values, 0), known.astype(np.float32))
    )
    return np.divide(total, share, out=np.zeros_like(total), where=share > 0.5 / size**2)


def nearest(heights: np.ndarray, among: np.ndarray, reach: int) -> np.ndarray:
    """The height of the nearest of the cells `among`; NaN if there is none within `reach`."""
    if not among.any():
        return np.full_like(heights, np.nan)
    distances, places = ndimage.distance_transform_edt(~among, return_indices=True)
    return np.where(distances <= reach, heights[tuple(places)], np.nan)
