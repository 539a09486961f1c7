"""Where a newer surface lies above or below an older one.

Stereo fattens roofs and rounds off crowns, so two surfaces of one town differ along every edge.
A cell is clear only if it differs from all that the other surface holds nearby, and
only a wide enough patch of clear cells starts a change.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .tiles import TILE, PointTile, pooled

ROSE, FELL = 1, 2
POINTS_PER_CELL = 1.5
_LEAST_CELL = 0.3  # metres; finer cells only cost time
_EDGE_TOLERANCE = 1.0  # metres by which an edge may be misplaced
_LEAST_WIDTH = 1.5  # metres
_LASER_GAP = 1.5  # cells from a laser point that take its height
_HALF_CONFIDENT_M2 = 5.0  # the clear area at which confidence is 0.5
_DEVIATIONS = 3  # standard deviations by which a clear cell differs
_FEW_PAIRS = 3  # among more, one that is far off is outvoted
_DISPUTE = 4  # times a change, by which so few pairs must differ to discredit it
_SURROUNDINGS = 6.0  # metres each way; within the halo
_LEAST_MEASURED = 0.25  # of the surroundings of a fall
_SQUARE = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Differences:
    kinds: np.ndarray  # ROSE, FELL or 0
    heights: np.ndarray  # new minus old in metres; NaN where either is unknown
    is_clear: np.ndarray  # no misplaced edge explains it


def least_patch(cell_metres: float) -> int:
    return 1 << max(math.ceil(math.log2(_LEAST_CELL / cell_metres)), 0)


def halo(cell_metres: float) -> int:
    """How many cells around a tile bear on what is found in it."""
    return (
        3 * len(_disc(_EDGE_TOLERANCE, cell_metres)) + len(_disc(_LEAST_WIDTH / 2, cell_metres)) + 4
    )


def highest_points(tile: PointTile, patch: int) -> np.ndarray:
    """Height and class of each patch's highest point, as (2, row, col); NaN where it has none."""
    side = TILE // patch
    heights, classes = np.full((2, side**2), np.nan)
    for batch in tile.batches():
        index = batch.patches(patch)
        np.fmax.at(heights, index, batch.z)
        is_top = batch.z == heights[index]
        classes[index[is_top]] = batch.classes[is_top]
    return np.stack([heights, classes]).reshape(2, side, side)


def patch_medians(cells: np.ndarray, patch: int) -> np.ndarray:
    """Of the measured cells; always one of them, so that an edge gets no height in between."""
    ordered = np.sort(pooled(cells, patch), axis=-1)  # NaN goes last
    middle = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True) // 2
    return np.take_along_axis(ordered, middle, axis=-1)[..., 0]


def between_points(values: np.ndarray) -> np.ndarray:
    """Fills the cells that lie between laser points from the nearest one."""
    empty = np.isnan(values)
    if empty.all():
        return values
    distances, nearest = ndimage.distance_transform_edt(empty, return_indices=True)
    return np.where(distances <= _LASER_GAP, values[tuple(nearest)], np.nan)


def compare(
    old: np.ndarray, new: np.ndarray, deviations: np.ndarray, cell_metres: float, least: float
) -> Differences:
    """Heights and the new ones' standard deviations, in metres on one grid, NaN where unknown.

    `least` is the least change of height. An unsure cell needs more to start a change, but not to
    join one, since every roof is unsure along its edge.
    """
    thresholds = np.fmax(least, _DEVIATIONS * deviations)
    heights = new - old
    unknown = np.isnan(heights)
    tolerance, width = _disc(_EDGE_TOLERANCE, cell_metres), _disc(_LEAST_WIDTH / 2, cell_metres)
    kinds, is_clear = np.zeros(old.shape, np.uint8), np.zeros(old.shape, bool)
    # A hole in the DSM may hide what is still standing, so nothing beside it has clearly fallen.
    holes = ndimage.binary_opening(np.isnan(new), _SQUARE)
    for kind, upper, lower in ((ROSE, new, old), (FELL, old, new)):
        highest = np.where(holes & (kind == FELL), np.inf, np.nan_to_num(lower, nan=-np.inf))
        nearby = ndimage.maximum_filter(highest, footprint=tolerance)
        clear = (upper - nearby >= thresholds) & ~unknown
        differs = _without_pinholes(upper - lower >= least, unknown)
        cores = ndimage.binary_opening(_without_pinholes(clear, unknown), width)
        reach = len(tolerance) // 2 + 1
        kinds[ndimage.binary_dilation(cores, _SQUARE, reach, mask=differs)] = kind
        is_clear |= clear & (kinds == kind)
    return Differences(kinds, heights, is_clear)


def disputed(heights: np.ndarray, pairs: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Where a few pairs differ among themselves by far more than the change, as on waves."""
    return (pairs <= _FEW_PAIRS) & (spread > _DISPUTE * np.abs(heights))


def stranded(found: Differences, new: np.ndarray, cell_metres: float) -> np.ndarray:
    """Falls amid unmeasured ground, as on open water. A rise there may be a new pier."""
    side = 2 * round(_SURROUNDINGS / cell_metres) + 1
    measured = ndimage.uniform_filter(np.isfinite(new).astype(np.float32), side)
    return (found.kinds == FELL) & (measured < _LEAST_MEASURED)


def confidence(is_clear: np.ndarray, quality: np.ndarray, cell_metres: float) -> float:
    """From 0 to 1, growing with the area that is clear and well matched; not a probability.

    `quality` is the matcher's confidence in each cell, as a share of what is usual in the DSM.
    No cell counts for more than the change's median, since even a false match has sure spots.
    """
    known = quality[np.isfinite(quality)]
    most = min(float(np.median(known)), 1) if known.size else 0
    clear_m2 = np.nansum(np.minimum(quality[is_clear], most) ** 3) * cell_metres**2
    return float(clear_m2 / (clear_m2 + _HALF_CONFIDENT_M2))


def _without_pinholes(cells: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    return cells | (ndimage.binary_closing(cells, _SQUARE) & unknown)


def _disc(radius_metres: float, cell_metres: float) -> np.ndarray:
    radius = max(radius_metres / cell_metres, 1) + 0.25
    steps = np.arange(-int(radius), int(radius) + 1)
    return np.hypot(steps, steps[:, None]) <= radius
