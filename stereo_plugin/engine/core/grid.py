"""Rectangles of pixels and of map coordinates, and the grid that links them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_ROUNDING = 1e-6  # of a cell: an edge that misses a cell's edge by less lies on it
_PIXELS = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


class Bounds(NamedTuple):
    """A rectangle in map units."""

    left: float
    bottom: float
    right: float
    top: float

    @classmethod
    def around(cls, x: ArrayLike, y: ArrayLike) -> Bounds:
        """The smallest rectangle that holds the points; NaN is skipped."""
        x, y = np.asarray(x), np.asarray(y)
        return cls(*map(float, (np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y))))

    @property
    def is_empty(self) -> bool:
        return not (self.left < self.right and self.bottom < self.top)

    def padded(self, margin: float) -> Bounds:
        left, bottom, right, top = self
        return Bounds(left - margin, bottom - margin, right + margin, top + margin)

    def intersection(self, other: Bounds) -> Bounds:
        return Bounds(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def union(self, other: Bounds) -> Bounds:
        return Bounds(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y, anticlockwise from the lower left."""
        left, bottom, right, top = self
        return np.array([left, right, right, left]), np.array([bottom, bottom, top, top])


@dataclass(frozen=True)
class Window:
    """A rectangle of whole pixels. It may overhang its raster."""

    col: int
    row: int
    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns, for a window that does not overhang."""
        return slice(self.row, self.row + self.height), slice(self.col, self.col + self.width)

    def padded(self, margin: int) -> Window:
        return Window(
            self.col - margin, self.row - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def intersection(self, other: Window) -> Window:
        col, row = max(self.col, other.col), max(self.row, other.row)
        right = min(self.col + self.width, other.col + other.width)
        bottom = min(self.row + self.height, other.row + other.height)
        return Window(col, row, max(right - col, 0), max(bottom - row, 0))

    def relative_to(self, outer: Window) -> Window:
        """This window within an array that holds `outer`."""
        return Window(self.col - outer.col, self.row - outer.row, self.width, self.height)

    def coarser(self, factor: int) -> Window:
        """The cells of `factor` x `factor` that cover it."""
        col, row = self.col // factor, self.row // factor
        right, bottom = (-(-part.stop // factor) for part in self.slices[::-1])
        return Window(col, row, right - col, bottom - row)

    def finer(self, factor: int) -> Window:
        """The same ground, in cells that are `factor` times smaller each way."""
        return Window(*(factor * side for side in (self.col, self.row, self.width, self.height)))

    def tiles(self, size: int) -> Iterator[Window]:
        """Squares that cover the window once, row by row, cut short at its far edges."""
        for row in range(self.row, self.row + self.height, size):
            for col in range(self.col, self.col + self.width, size):
                yield Window(col, row, size, size).intersection(self)


@dataclass(frozen=True)
class Grid:
    """Pixels on a map. Pixel centres lie at whole (col, row).

    `transform` is GDAL's, which starts from the first pixel's outer corner.
    """

    transform: tuple[float, float, float, float, float, float]
    width: int
    height: int
    crs: str = ""

    @classmethod
    def covering(cls, bounds: Bounds, cell_size: float, crs: str = "") -> Grid:
        """The smallest north-up grid over `bounds` whose edges are multiples of the cell size."""
        left, bottom, right, top = (edge / cell_size for edge in bounds)
        col, width = _whole_cells(left, right)
        row, height = _whole_cells(-top, -bottom)
        transform = (col * cell_size, cell_size, 0.0, -row * cell_size, 0.0, -cell_size)
        return cls(transform, width, height, crs)

    @classmethod
    def of_pixels(cls, width: int, height: int) -> Grid:
        """The grid of an image that has no place on a map."""
        return cls(_PIXELS, width, height)

    @property
    def is_georeferenced(self) -> bool:
        return self.transform != _PIXELS

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def cell_size(self) -> float:
        """The side of a square with one cell's area, in map units."""
        _, a, b, _, c, d = self.transform
        return math.sqrt(abs(a * d - b * c))

    @property
    def bounds(self) -> Bounds:
        outline = Bounds(-0.5, -0.5, self.width - 0.5, self.height - 0.5)
        return Bounds.around(*self.pixel_to_world(*outline.corners()))

    def pixel_to_world(self, col: ArrayLike, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        x0, a, b, y0, c, d = self.transform
        col, row = np.asarray(col, np.float64) + 0.5, np.asarray(row, np.float64) + 0.5
        return x0 + a * col + b * row, y0 + c * col + d * row

    def world_to_pixel(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        x0, a, b, y0, c, d = self.transform
        x, y = np.asarray(x, np.float64) - x0, np.asarray(y, np.float64) - y0
        determinant = a * d - b * c
        return (d * x - b * y) / determinant - 0.5, (a * y - c * x) / determinant - 0.5

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y of every cell, each of this grid's shape."""
        return self.pixel_to_world(np.arange(self.width), np.arange(self.height)[:, None])

    def subgrid(self, window: Window) -> Grid:
        _, a, b, _, c, d = self.transform
        x0, y0 = self.pixel_to_world(window.col - 0.5, window.row - 0.5)
        return Grid((float(x0), a, b, float(y0), c, d), window.width, window.height, self.crs)

    def window_of(self, bounds: Bounds) -> Window:
        """The smallest window that covers `bounds`; it may overhang."""
        cols, rows = self.world_to_pixel(*bounds.corners())
        col, width = _whole_cells(cols.min() + 0.5, cols.max() + 0.5)
        row, height = _whole_cells(rows.min() + 0.5, rows.max() + 0.5)
        return Window(col, row, width, height)

    def downscaled(self, factor: int) -> Grid:
        """Cells of `factor` x `factor` pixels; a remainder at the far edges is dropped."""
        x0, a, b, y0, c, d = self.transform
        transform = (x0, a * factor, b * factor, y0, c * factor, d * factor)
        return Grid(transform, self.width // factor, self.height // factor, self.crs)

    def shifted(self, east: float, north: float) -> Grid:
        x0, a, b, y0, c, d = self.transform
        return replace(self, transform=(x0 + east, a, b, y0 + north, c, d))


def _whole_cells(start: float, end: float) -> tuple[int, int]:
    """The first of the cells that cover an interval, and their count."""
    first = math.floor(start + _ROUNDING)
    return first, max(math.ceil(end - _ROUNDING) - first, 1)
