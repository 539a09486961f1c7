"""Smooth pieces of a DSM, and which of them are roofs. Heights and cells are in metres."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

_STEEPEST_GROUND = 1.5
_SMALLEST_SEGMENT = 6  # cells
_LOWEST_WALL_M = 1.8
_GAP_SLOPE = 0.15  # that the ground may have, unseen, between two segments
_WALLED_SHARE = 0.6  # of a roof's outline
_CUT_BY_EDGE = 1.5  # times its walls: the most of a building's outline that the raster's edge is
_LARGEST_ROOF_M2 = 150_000
_WIDEST_OCCLUSION = 10  # cells from any height; beyond lies the edge of the survey
_STOREYS = 3  # times that roofs are taken off, to lay bare lower ones


def local_rises(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per cell, down and across: the median of five, which keeps a bank and drops a wall."""

    def along_rows(values: np.ndarray) -> np.ndarray:
        rises = np.pad(np.diff(values), ((0, 0), (2, 3)), "edge")
        windows = sliding_window_view(rises, 5, axis=1)
        return np.sort(np.nan_to_num(windows))[..., 2]

    return along_rows(heights.T).T, along_rows(heights)


def smooth_segments(heights: np.ndarray, cell_m: float, tolerance: float) -> np.ndarray:
    """Labels from 1; 0 for rough cells.

    Only squares of four cells join a segment, so that a lone cell is no bridge to a roof.
    """
    squares = np.ones(np.subtract(heights.shape, 1), bool)
    for axis, usual in enumerate(local_rises(heights)):
        rises, usual = np.diff(heights, axis=axis), np.delete(usual, -1, axis)
        is_smooth = np.abs(rises - usual) < tolerance + 0.3 * np.abs(usual)
        is_smooth &= np.abs(rises) < _STEEPEST_GROUND * cell_m + tolerance
        squares &= np.delete(is_smooth, 0, 1 - axis) & np.delete(is_smooth, -1, 1 - axis)
    labels, _ = ndimage.label(np.pad(squares, (0, 1)))
    labels = ndimage.maximum_filter(labels, 2, mode="constant")
    return np.where(np.bincount(labels.ravel())[labels] < _SMALLEST_SEGMENT, 0, labels)


def find_roofs(heights: np.ndarray, labels: np.ndarray, cell_m: float) -> np.ndarray:
    """The cells of the segments that drop to their neighbours along most of their outline."""
    roofs, rises = np.zeros(labels.shape, bool), local_rises(heights)
    is_small = np.bincount(labels.ravel()) * cell_m**2 < _LARGEST_ROOF_M2
    for _ in range(_STOREYS):
        if not (left := np.where(roofs, 0, labels)).any():
            break
        walls, outline, edge = _outlines(heights, rises, left, len(is_small), cell_m)
        is_roof = is_small & (walls > _WALLED_SHARE * outline) & (edge <= _CUT_BY_EDGE * walls)
        roofs |= is_roof[left]
    return roofs


def _outlines(
    heights: np.ndarray,
    rises: tuple[np.ndarray, ...],
    labels: np.ndarray,
    count: int,
    cell_m: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each segment's outline in cells: where it drops, where it has a neighbour, and where not.

    Segments are neighbours across any rough or empty cells between them.
    """
    nearest = ndimage.distance_transform_edt(
        labels == 0, return_distances=False, return_indices=True
    )
    is_surveyed = ndimage.maximum_filter(np.isfinite(heights), 2 * _WIDEST_OCCLUSION + 1)
    owners = np.where(is_surveyed, labels[tuple(nearest)], 0)
    walls, outline = np.zeros(count), np.zeros(count)
    for before, after in ((np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:])):
        meet = (owners[before] != owners[after]) & is_surveyed[before] & is_surveyed[after]
        one, other = (nearest[:, side[0], side[1]][:, meet] for side in (before, after))
        for here, there in ((one, other), (other, one)):
            start, end, way = tuple(here), tuple(there), there - here
            drop = heights[start] - heights[end]
            by_slopes = sum((r[start] + r[end]) / 2 * n for r, n in zip(rises, way, strict=True))
            unseen = _GAP_SLOPE * cell_m * np.hypot(*way)
            is_wall = drop + np.minimum(by_slopes, 0) > max(_LOWEST_WALL_M, cell_m) + unseen
            walls += np.bincount(labels[start], is_wall, count)
            outline += np.bincount(labels[start], minlength=count)
    rim = owners[is_surveyed & ~ndimage.binary_erosion(is_surveyed)]
    return walls, outline, np.bincount(rim, minlength=count)
