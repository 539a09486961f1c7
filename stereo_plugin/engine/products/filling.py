"""Filling holes smoothly, from their low side where a wall stands at the rim.

Most holes are ground that a wall or a tree hid from one camera, so interpolating across them would
build a ramp up to the roof. Straight bridges along rows, columns and diagonals find the holes that
are enclosed, and the rims that stand too high above the other side. A spline meets the other rims.
"""

import numba
import numpy as np
from scipy import ndimage

from .spline import interpolate

_LOWEST_WALL_M = 1.0
_WIDEST_OCCLUSION_M = 100.0
_UNSEEN_SLOPE = 0.4  # that ground may have in a hole, beyond the slope at its rims
_STEEPEST_GROUND = 2.0
_SLOPE_CELLS = 4  # over which a rim's slope is measured
_TENSION = 0.005
_TENSION_AT_WALLS = 0.3  # where nothing on the far side would catch a slope again
_THINNEST = 15  # cells across what is filled beside ground that stays empty
_BRIDGES_NEEDED = 2  # a single one also spans the notches of the outer edge


def fill_holes(
    heights_m: np.ndarray, cell_m: float, widest: int, wanted: np.ndarray | None = None
) -> np.ndarray:
    """`heights_m` with holes of up to `widest` cells filled; or those that reach into `wanted`."""
    lowest = np.full(heights_m.shape, np.inf, np.float32)
    bridges = np.zeros(heights_m.shape, np.uint8)
    at_wall = np.zeros(heights_m.shape, bool)
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        step_m = cell_m * float(np.hypot(down, across))
        _bridge(heights_m, down, across, step_m, widest, lowest, bridges, at_wall)
    holes = _enclosed(np.isfinite(heights_m), bridges)
    if wanted is not None:
        holes = _connected(holes, wanted)
    at_wall &= holes
    # Matches on a facade lie anywhere between the street and the roof.
    street = ndimage.minimum_filter(np.where(at_wall, lowest, np.inf), 3)
    ground = np.where(heights_m > street + cell_m, np.nan, heights_m)
    tension = np.where(at_wall, _TENSION_AT_WALLS, _TENSION)
    spline = interpolate(ground, np.where(holes, lowest, np.nan), cell_m, tension)
    return np.where(holes, spline, heights_m)


def _enclosed(known: np.ndarray, bridges: np.ndarray) -> np.ndarray:
    """The cells to fill. Stray heights beyond the outer edge would add thin lines to them."""
    holes = bridges >= _BRIDGES_NEEDED
    empty = ~(known | holes)
    if not empty.any():
        return holes
    thin = ~ndimage.maximum_filter(~ndimage.maximum_filter(empty, _THINNEST), _THINNEST)
    return holes & ~(thin & _connected(~known, empty))


def _connected(cells: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(cells)
    return np.isin(labels, labels[cells & seeds], kind="table")


@numba.njit(cache=True, nogil=True)
def _bridge(
    heights: np.ndarray,
    down: int,
    across: int,
    step_m: float,
    widest: int,
    lowest: np.ndarray,
    bridges: np.ndarray,
    at_wall: np.ndarray,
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
            # Both slopes count towards the higher rim.
            sign = 1 if far > near else -1
            slopes = _rise(heights, far_row, far_col, down, across)
            slopes -= _rise(heights, row, col, -down, -across)
            slope = min(max(sign * slopes / (2 * step_m), 0), _STEEPEST_GROUND)
            width_m = span * step_m
            highest = max(_LOWEST_WALL_M, 2 * step_m) + (slope + _UNSEEN_SLOPE) * width_m
            is_wall = abs(far - near) > highest and width_m < _WIDEST_OCCLUSION_M
            for step in range(1, span):
                height = min(near, far) if is_wall else near + (far - near) * step / span
                cell = row + step * down, col + step * across
                lowest[cell] = min(lowest[cell], height)
                bridges[cell] += 1
                at_wall[cell] |= is_wall


@numba.njit(cache=True, nogil=True)
def _rise(heights: np.ndarray, row: int, col: int, down: int, across: int) -> float:
    """Per step away from a cell: the gentlest of the first few, as the others may be walls."""
    rise, last = np.nan, heights[row, col]
    for _ in range(_SLOPE_CELLS):
        row, col = row + down, col + across
        if not (0 <= row < heights.shape[0] and 0 <= col < heights.shape[1]):
            break
        step = heights[row, col] - last
        if np.isnan(rise) or abs(step) < abs(rise):
            rise = step
        last = heights[row, col]
    return 0.0 if np.isnan(rise) else rise
