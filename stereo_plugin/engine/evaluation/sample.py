"""A sample of the reference points with the DSM around them, small enough for memory."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Window
from .surface import ScoredSurface
from .tiles import TILE, PointTiles

_TILES = 12
_POINTS = 80_000


@dataclass(frozen=True)
class PointSample:
    """Points over tiles of a DSM that are stacked into one array. Cell centres are whole."""

    windows: list[Window]  # of the stacked tiles
    heights: np.ndarray
    col: np.ndarray
    row: np.ndarray
    z: np.ndarray

    @classmethod
    def draw(cls, tiles: PointTiles, surface: ScoredSurface, margin: int) -> "PointSample":
        """Points are picked by their place, so their order and the files' cuts do not matter."""
        every = list(tiles)
        counts = np.cumsum([tile.count for tile in every])
        picks = np.searchsorted(counts, (np.arange(_TILES) + 0.5) / _TILES * counts[-1])
        chosen = every if len(every) <= _TILES else [every[pick] for pick in np.unique(picks)]
        share = _POINTS / sum(tile.count for tile in chosen)

        side = TILE + 2 * margin
        windows = [tile.window.padded(margin) for tile in chosen]
        parts = []
        for index, tile in enumerate(chosen):
            for batch in tile.batches():
                kept = _hash_fraction(batch.col, batch.row) < share
                col, row = batch.col[kept] + margin - 0.5, batch.row[kept] + margin - 0.5
                parts.append([col, row + index * side, batch.z[kept]])
        points = np.concatenate(parts, axis=1)
        return cls(windows, np.empty(0), *points[:, np.lexsort(points)]).over(surface)

    def over(self, surface: ScoredSurface) -> "PointSample":
        """The same points, over another surface."""
        heights = [surface.read(window).astype(np.float32) for window in self.windows]
        return replace(self, heights=np.concatenate(heights))

    def thinned(self, count: int) -> "PointSample":
        return self.where(_hash_fraction(self.row, self.col) < count / max(len(self.z), 1))

    def where(self, kept: np.ndarray) -> "PointSample":
        return replace(self, col=self.col[kept], row=self.row[kept], z=self.z[kept])

    def blocks(self, side: int) -> np.ndarray:
        """For each point, a number for the square of `side` cells that it is in."""
        return (self.row // side * self.heights.shape[1] + self.col // side).astype(np.int64)

    def neighbours(self, shift_col: float, shift_row: float) -> tuple[np.ndarray, np.ndarray]:
        """Error and bilinear weight of the shifted DSM's four cells around each point.

        Both are (4, points). The weights are NaN where too little around a point is measured.
        """
        col, row = self.col - shift_col, self.row - shift_row
        left, top = col.astype(np.intp), row.astype(np.intp)
        across, down = (col - left).astype(np.float32), (row - top).astype(np.float32)
        width = self.heights.shape[1]
        corners = top * width + left + np.array([[0], [1], [width], [width + 1]])
        errors = self.heights.take(corners) - self.z.astype(np.float32)
        weights = (np.stack([1 - down, down])[:, None] * np.stack([1 - across, across])).reshape(
            4, -1
        )
        holes = np.isnan(errors)
        errors[holes] = weights[holes] = 0
        total = weights.sum(axis=0)
        total[total <= 0.5] = np.nan
        return errors, weights / total

    def errors(self, shift_col: float = 0, shift_row: float = 0) -> np.ndarray:
        """The interpolated DSM minus each point."""
        errors, weights = self.neighbours(shift_col, shift_row)
        return (errors * weights).sum(axis=0)


def _hash_fraction(col: np.ndarray, row: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 that looks random but is fixed for each 1/16 of a cell's side."""
    place = (col * 16).astype(np.uint64) << np.uint64(32) | (row * 16).astype(np.uint64)
    for _ in range(2):
        place = (place ^ place >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return place / 2.0**64
