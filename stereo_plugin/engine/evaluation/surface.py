"""Heights on the common grid, with the shift to score them at."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.grid import Window
from ..formats.records import Record
from .tiles import TILE, PointBatch, PointTile


class Shift(NamedTuple):
    """What is added to a DSM's position: cells along its grid, and metres up."""

    col: float = 0.0
    row: float = 0.0
    z: float = 0.0


@dataclass(frozen=True)
class ScoredSurface:
    name: str
    role: str  # dsm, compared or ortho_dem
    read: Callable[[Window], np.ndarray]  # metres on the common grid, NaN where not measured
    record: Record  # of the DSM; empty for the orthophotos' DEM
    source: str | None  # None for a level plane
    shift: Shift | None = None
    read_deviations: Callable[[Window], np.ndarray] | None = None  # as `read`, if it has them

    def errors_in(self, tile: PointTile) -> Callable[[PointBatch], np.ndarray]:
        """Each point's own cell minus the point, NaN where that cell was not measured."""
        heights, up = self.cells_in(tile, self.read), (self.shift or Shift()).z
        return lambda batch: heights(batch) + up - batch.z

    def cells_in(
        self, tile: PointTile, read: Callable[[Window], np.ndarray]
    ) -> Callable[[PointBatch], np.ndarray]:
        """What `read` gives for each point's own cell."""
        shift = self.shift or Shift()
        left, top = math.floor(-shift.col), math.floor(-shift.row)
        side = TILE + 1 if self.shift else TILE
        cells = read(Window(tile.window.col + left, tile.window.row + top, side, side))

        def at_points(batch: PointBatch) -> np.ndarray:
            col = (batch.col - (shift.col + left)).astype(np.intp)
            row = (batch.row - (shift.row + top)).astype(np.intp)
            return cells.take(row * side + col)

        return at_points

    def shifted_heights(self, window: Window) -> np.ndarray:
        """The heights at the centres of the window's cells."""
        return self.shifted_cells(window, self.read) + (self.shift or Shift()).z

    def shifted_cells(self, window: Window, read: Callable[[Window], np.ndarray]) -> np.ndarray:
        """What `read` gives there."""
        shift = self.shift or Shift()
        col, row = window.col - round(shift.col), window.row - round(shift.row)
        return read(Window(col, row, window.width, window.height))
