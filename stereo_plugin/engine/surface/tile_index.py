"""Finds the stored tiles' cells for any window of the DSM."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Protocol

import numpy as np

from ..core.grid import Grid, Window
from ..formats.cog import BLOCK


class MatchedTile(Hashable, Protocol):
    @property
    def window(self) -> Window: ...

    def cells(self) -> np.ndarray: ...

    def points(self) -> tuple[np.ndarray, np.ndarray]: ...


class TileIndex:
    """The tiles that touch each window of the DSM, each with the number of its pair."""

    def __init__(self, grid: Grid, tiles: Sequence[Sequence[MatchedTile]]) -> None:
        self._cells = lru_cache(maxsize=24)(lambda tile: tile.cells())
        self._touching = defaultdict(list)
        for pair, own in enumerate(tiles):
            for tile in own:
                for place in _blocks(tile.window):
                    self._touching[place].append((pair, tile))
        blocks = {
            Window(col * BLOCK, row * BLOCK, BLOCK, BLOCK).intersection(grid.window): own
            for (row, col), own in sorted(self._touching.items())
        }
        self.windows = {window: own for window, own in blocks.items() if not window.is_empty}

    def layers(self, window: Window, stride: int) -> dict[int, np.ndarray]:
        """Heights and confidence (2, row, col) of every `stride`th cell, by each pair matched."""
        layers: dict[int, np.ndarray] = {}
        shape = [-(-side // stride) for side in window.shape]
        near = (each for place in _blocks(window) for each in self._touching.get(place, ()))
        for pair, tile in sorted(dict.fromkeys(near), key=lambda each: each[0]):
            common = tile.window.intersection(window)
            if common.is_empty:
                continue
            if pair not in layers:
                layers[pair] = np.full((2, *shape), np.nan, np.float32)
            rows, cols = common.relative_to(window).slices
            cells = self._cells(tile)[(slice(None), *common.relative_to(tile.window).slices)]
            cells = cells[:, -rows.start % stride :: stride, -cols.start % stride :: stride]
            target = layers[pair][:, -(-rows.start // stride) :, -(-cols.start // stride) :]
            target = target[:, : cells.shape[1], : cells.shape[2]]
            np.copyto(target, cells, where=np.isfinite(cells[0]))
        return layers


def _blocks(window: Window) -> Iterator[tuple[int, ...]]:
    """Row and col of each block of the DSM that a window touches."""
    return product(*(range(s.start // BLOCK, -(-s.stop // BLOCK)) for s in window.slices))
