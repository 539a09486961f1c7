"""Cuts a rectified pair into tiles, each of which holds every possible partner of its core."""

import math
from itertools import pairwise, product
from typing import NamedTuple

from .network import ALIGNMENT

_STEP = 2 * ALIGNMENT  # so that tiles are aligned at half size too
_SMALLEST_CORE = 128  # pixels


class MatchTile(NamedTuple):
    """Slices of the images. Starts are aligned, so that strided layers see the same pixels."""

    rows: slice
    left_columns: slice
    right_columns: slice
    core: tuple[slice, slice]  # the left pixels whose result is used

    @property
    def shift(self) -> int:
        """What to add to a disparity between the two cuts."""
        return self.left_columns.start - self.right_columns.start

    @property
    def core_within(self) -> tuple[slice, slice]:
        (rows, columns), top, left = self.core, self.rows.start, self.left_columns.start
        return slice(rows.start - top, rows.stop - top), slice(
            columns.start - left, columns.stop - left
        )


def aligned(size: float) -> int:
    return math.ceil(size / _STEP) * _STEP


def plan_tiles(
    shape: tuple[int, int], search: tuple[int, int], most_pixels: int, margin: int
) -> list[MatchTile]:
    """Tiles of at most `most_pixels` if possible, with `margin` px of context and least work."""
    height, width = map(aligned, shape)
    reach = max(aligned((search[1] - search[0] + margin) / 2), margin)
    shift = round((search[0] + search[1]) / 2 / _STEP) * _STEP

    def options(size: int, overlap: int) -> list[tuple[int, int]]:
        """Numbers of cuts along one axis, each with the size of a cut."""
        counts = range(1, max(size // _SMALLEST_CORE, 1) + 1)
        return [(n, min(size, aligned(size / n) + overlap * min(n - 1, 2))) for n in counts]

    def cost(plan: tuple[tuple[int, int], tuple[int, int]]) -> tuple[int, int]:
        (down, tall), (across, wide) = plan
        return max(tall * wide, most_pixels), down * tall * across * wide

    # A shifted right cut can need its margin on the outer side too.
    widths = [
        (n, min(width, w + reach * (n == 2 and shift != 0))) for n, w in options(width, reach)
    ]
    (down, tall), (across, wide) = min(product(options(height, margin), widths), key=cost)

    def cut(start: int, size: int, limit: int) -> slice:
        start = min(max(start, 0), limit - size)
        return slice(start, start + size)

    def cores(size: int, count: int) -> list[slice]:
        edges = [*range(0, size, aligned(aligned(size) / count)), size]
        return [slice(*ends) for ends in pairwise(edges)]

    return [
        MatchTile(
            cut(rows.start - margin, tall, height),
            cut(columns.start - reach, wide, width),
            cut(columns.start - reach - shift, wide, width),
            (rows, columns),
        )
        for rows, columns in product(cores(shape[0], down), cores(shape[1], across))
    ]
