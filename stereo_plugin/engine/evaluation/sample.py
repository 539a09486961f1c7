"""Enough of the reference, with the DSM around it, to fit a shift in memory."""

from dataclasses import dataclass, replace

import numpy as np

from .surface import Surface
from .tiles import TILE, PointTiles

_TILES = 12
_POINTS = 120_000


@dataclass(frozen=True)
class Sample:
    """Points over tiles of a DSM that are stacked into one array. Cell centres are whole."""

    heights: np.ndarray
    col: np.ndarray
    row: np.ndarray
    z: np.ndarray

    @classmethod
    def draw(cls, tiles: PointTiles, surface: Surface, margin: int) -> "Sample":
        """Points are picked by their place, so their order and the files' cuts do not matter."""
        every = list(tiles)
        counts = np.cumsum([tile.count for tile in every])
        picks = np.searchsorted(counts, (np.arange(_TILES) + 0.5) / _TILES * counts[-1])
        chosen = every if len(every) <= _TILES else [every[pick] for pick in np.unique(picks)]
        share = _POINTS / sum(tile.count for tile in chosen)

        side = TILE + 2 * margin
        heights = np.empty((len(chosen), side, side), np.float32)
        parts = []
        for index, tile in enumerate(chosen):
            heights[index] = surface.read(tile.window.padded(margin))
            for batch in tile.batches():
                kept = _lot(batch.col, batch.row) < share
                col, row = batch.col[kept] + margin - 0.5, batch.row[kept] + margin - 0.5
                parts.append([col, row + index * side, batch.z[kept]])
        points = np.concatenate(parts, axis=1)
        return cls(heights.reshape(-1, side), *points[:, np.lexsort(points)])

    def thinned(self, count: int) -> "Sample":
        kept = _lot(self.row, self.col) < count / max(len(self.z), 1)
        return replace(self, col=self.col[kept], row=self.row[kept], z=self.z[kept])

    def errors(self, shift_col: float = 0, shift_row: float = 0) -> np.ndarray:
        """The shifted DSM minus each point; bilinear among measured cells, NaN if too few are."""
        col, row = self.col - shift_col, self.row - shift_row
        left, top = col.astype(np.intp), row.astype(np.intp)
        across, down = col - left, row - top
        width = self.heights.shape[1]
        corner = top * width + left
        total, weight = np.zeros((2, len(col)))
        for step, share in (
            (0, (1 - across) * (1 - down)),
            (1, across * (1 - down)),
            (width, (1 - across) * down),
            (width + 1, across * down),
        ):
            height = self.heights.take(corner + step)
            measured = ~np.isnan(height)
            total += np.where(measured, height, 0) * share
            weight += measured * share
        return total / np.where(weight > 0.5, weight, np.nan) - self.z


def _lot(col: np.ndarray, row: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 that looks random but is fixed for each 1/16 of a cell's side."""
    place = (col * 16).astype(np.uint64) << np.uint64(32) | (row * 16).astype(np.uint64)
    for _ in range(2):
        place = (place ^ place >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return place / 2.0**64
