"""Which points of a DSM a camera sees. Lengths are in cells of the DSM."""

import numba
import numpy as np
from scipy import ndimage

from ..terrain.pyramid import blocks

_BLOCK = 16  # cells that a ray skips at once while it is above all of them
_NOISE = 1.0  # by which a cell must stand above a ray to block it


class Horizon:
    def __init__(self, heights: np.ndarray) -> None:
        self._heights = np.nan_to_num(heights, nan=-np.inf)
        highest = np.nan_to_num(blocks(heights, _BLOCK), nan=-np.inf).max(axis=-1)
        self._highest = ndimage.maximum_filter(highest, 3)

    def sees(self, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """For points (n, 3) as column, row and height, and rays (n, 2) that go so far per rise."""
        return _clear(self._heights, self._highest, points, slopes)


@numba.njit(cache=True, nogil=True)
def _clear(
    heights: np.ndarray, highest: np.ndarray, points: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    clear, top = np.ones(len(points), np.bool_), highest.max()
    for index in range(len(points)):
        across, down = slopes[index]
        run = max(abs(across), abs(down), 1e-6)
        col, row, height = points[index, 0] + 0.5, points[index, 1] + 0.5, points[index, 2] + _NOISE
        while height < top and 0 <= row < heights.shape[0] and 0 <= col < heights.shape[1]:
            if heights[int(row), int(col)] > height:
                clear[index] = False
                break
            is_above = height > highest[int(row) // _BLOCK, int(col) // _BLOCK]
            rise = (_BLOCK if is_above else 0.5) / run
            col, row, height = col + across * rise, row + down * rise, height + rise
    return clear
