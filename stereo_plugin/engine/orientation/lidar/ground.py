"""A terrain model from a point cloud's ground class."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from ...core.grid import Grid

_SWEEPS = 40
_RIM = 8  # cells beyond the last point, on which the roofs at the edge appear


def grid_ground(grid: Grid, chunks: Iterable[np.ndarray], widest_gap: float) -> np.ndarray:
    """The mean height of (x, y, z) rows in each cell.

    Gaps up to `widest_gap` across, as under buildings, are bridged; the rest is NaN.
    """
    sums, counts = np.zeros(grid.shape), np.zeros(grid.shape, np.int32)
    for points in chunks:
        col, row = np.rint(grid.world_to_pixel(*points.T[:2])).astype(np.intp)
        cells = row.clip(0, grid.height - 1), col.clip(0, grid.width - 1)
        np.add.at(sums, cells, points[:, 2])
        np.add.at(counts, cells, 1)
    known = counts > 0
    heights = np.where(known, sums / counts.clip(1), np.nan).astype(np.float32)
    if not known.any():
        return heights
    width = int(widest_gap / grid.cell_size) | 1
    enclosed = ndimage.grey_closing(np.pad(known, width), width)[width:-width, width:-width]
    return np.where(ndimage.maximum_filter(enclosed, 2 * _RIM + 1), _stretched(heights), np.nan)


def _stretched(heights: np.ndarray) -> np.ndarray:
    """With a membrane over each void, relaxed from coarse to fine. It keeps a plane a plane."""
    void = np.isnan(heights)
    if not void.any():
        return heights
    even = np.pad(heights, [(0, size % 2) for size in heights.shape], "edge")
    quarters = np.ma.masked_invalid([even[i::2, j::2] for i, j in np.ndindex(2, 2)])
    coarse = _stretched(quarters.mean(axis=0).filled(np.nan).astype(np.float32))
    guess = coarse.repeat(2, 0).repeat(2, 1)[: void.shape[0], : void.shape[1]]
    heights = np.where(void, guess, heights)
    for _ in range(_SWEEPS):
        np.copyto(heights, ndimage.uniform_filter(heights, 3, mode="nearest"), where=void)
    return heights
