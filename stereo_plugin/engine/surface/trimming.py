"""Finds the parts of a tile that are worth matching.

A tile is a rectangle along the pair's rows, but the overlap is often turned against them, and a
low camera's rows converge. Much of such a tile is empty, or shows the ground of its neighbours.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..geometry.triangulation import cross_rays
from .tile import Section, Side, Tile

_SPACING = 16  # pixels between the nodes that are looked at; a multiple of every tile's step
_CONTEXT = 1  # of those nodes, above and below a section
_SECTION_COST = 40_000  # pixels that a further section must save

IsWanted = Callable[[np.ndarray, np.ndarray], np.ndarray]


def trimmed(tile: Tile, is_wanted: IsWanted) -> Tile | None:
    """With the sections that show ground whose x and y are wanted, in both images. None if none."""
    needed = _needed(tile, is_wanted)
    if not needed.any():
        return None
    columns = np.arange(needed.shape[2])
    firsts = np.where(needed, columns, len(columns)).min(axis=2)
    lasts = np.where(needed, columns, 0).max(axis=2)
    sections = [_section(tile.shape, firsts, lasts, *rows) for rows in _row_ranges(firsts, lasts)]
    return replace(tile, sections=tuple(filter(None, sections)))


def _needed(tile: Tile, is_wanted: IsWanted) -> np.ndarray:
    """The nodes (side, row, col) that have a wanted match in the range, and their neighbours."""
    (left, left_rays), (right, right_rays) = (_nodes(tile, s) for s in (tile.left, tile.right))
    needed, count = np.zeros((2, *left.shape), bool), left.shape[1]
    lowest, highest = tile.disparities[0] // _SPACING, -(-tile.disparities[1] // _SPACING)
    for shift in range(max(lowest, 1 - count), min(highest, count - 1) + 1):
        here = np.s_[..., max(shift, 0) : count + min(shift, 0)]
        there = np.s_[..., max(-shift, 0) : count - max(shift, 0)]
        x, y, _ = cross_rays(list(left_rays[here]), list(right_rays[there]))
        matches = left[here] & right[there] & is_wanted(x, y)
        needed[0][here] |= matches
        needed[1][there] |= matches
    return ndimage.maximum_filter(needed, (1, 3, 3))


def _nodes(tile: Tile, side: Side) -> tuple[np.ndarray, np.ndarray]:
    """Whether each node falls on data, and its ray."""
    cols, rows = np.nan_to_num(side.pixels).round()
    height, width = side.image.shape
    values = side.image[rows.clip(0, height - 1).astype(int), cols.clip(0, width - 1).astype(int)]
    rows, cols = (
        np.minimum(np.arange(0, size + _SPACING, _SPACING) // tile.step, count - 1)
        for size, count in zip(tile.shape, values.shape, strict=True)
    )
    return np.isfinite(values[rows][:, cols]), side.rays[:, rows][..., cols]


def _row_ranges(firsts: np.ndarray, lasts: np.ndarray) -> list[tuple[int, int]]:
    """The division of the node rows into sections that holds the fewest pixels.

    `firsts` and `lasts` (side, row) are the needed nodes at the ends of each row.
    """
    top, bottom = np.flatnonzero((firsts <= lasts).any(axis=0))[[0, -1]].tolist()
    costs, ranges = [0.0], [list[tuple[int, int]]()]
    for end in range(top + 1, bottom + 1):
        upwards = np.arange(end, top - 1, -1)
        widths = np.maximum.accumulate(lasts[:, upwards], axis=1)
        widths -= np.minimum.accumulate(firsts[:, upwards], axis=1)
        pixels = widths.max(axis=0).clip(0) * (end - upwards + 2 * _CONTEXT) * _SPACING**2
        totals = np.add(costs, pixels[:0:-1] + _SECTION_COST)
        best = int(totals.argmin())
        costs.append(totals[best])
        ranges.append([*ranges[best], (top + best, end)])
    return ranges[-1]


def _section(
    shape: tuple[int, int], firsts: np.ndarray, lasts: np.ndarray, top: int, bottom: int
) -> Section | None:
    first, last = firsts[:, top : bottom + 1].min(axis=1), lasts[:, top : bottom + 1].max(axis=1)
    width = min(int((last - first).max()) * _SPACING, shape[1])
    if width <= 0 or top * _SPACING >= shape[0]:
        return None
    left, right = np.minimum(first * _SPACING, shape[1] - width).tolist()
    rows, core = (
        slice(max(top - more, 0) * _SPACING, min((bottom + more) * _SPACING, shape[0]))
        for more in (_CONTEXT, 0)
    )
    return Section(rows, core, slice(left, left + width), slice(right, right + width))
