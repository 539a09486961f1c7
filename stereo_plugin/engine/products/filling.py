"""Filling holes from their low side.

Most holes are ground that a wall or a tree hid from one camera, so interpolating across them would
build a ramp up to the roof. Each hole is bridged along rows, columns and both diagonals: by a
straight line where its rims can be one surface, else at the lower rim. The lowest bridge wins.
"""

import numba
import numpy as np

_STEP_METRES = 2.0  # rims that differ by less are one surface
_STEEPEST_GROUND = 1.0  # so are rims joined by no more than this slope
_BRIDGES_NEEDED = 2  # a single one also spans the notches of the outer edge


def fill_holes(heights_m: np.ndarray, cell_m: float, widest: int) -> np.ndarray:
    """`heights_m` with holes of up to `widest` cells filled.

    A cell's result depends only on the cells within `widest` of it.
    """
    lowest = np.full(heights_m.shape, np.inf, np.float32)
    bridges = np.zeros(heights_m.shape, np.uint8)
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        step_m = cell_m * float(np.hypot(down, across))
        _bridge(heights_m, down, across, step_m, widest, lowest, bridges)
    return np.where(bridges >= _BRIDGES_NEEDED, lowest, heights_m)


@numba.njit(cache=True, nogil=True)
def _bridge(
    heights: np.ndarray,
    down: int,
    across: int,
    step_m: float,
    widest: int,
    lowest: np.ndarray,
    bridges: np.ndarray,
) -> None:
    rows, cols = heights.shape
    for row in range(rows):
        for col in range(cols):
            near = heights[row, col]
            if np.isnan(near):
                continue
            far, span = np.nan, 0
            while np.isnan(far) and span <= widest:
                span += 1
                far_row, far_col = row + span * down, col + span * across
                if far_row >= rows or not 0 <= far_col < cols:
                    break
                far = heights[far_row, far_col]
            if span == 1 or np.isnan(far):
                continue
            is_wall = abs(far - near) > max(_STEP_METRES, _STEEPEST_GROUND * span * step_m)
            for step in range(1, span):
                height = min(near, far) if is_wall else near + (far - near) * step / span
                cell = row + step * down, col + step * across
                lowest[cell] = min(lowest[cell], height)
                bridges[cell] += 1
