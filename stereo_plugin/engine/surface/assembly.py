"""Aligns and fuses the stored tiles, one window of the DSM at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Protocol

import numpy as np
import torch

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.grid import Grid, Window
from ..formats.cog import BLOCK
from ..orientation.selection import PairSelection
from .alignment import Alignment
from .fusion import fuse

_ALIGNMENT_STRIDE = 3


class MatchedTile(Hashable, Protocol):
    @property
    def window(self) -> Window: ...

    def cells(self) -> np.ndarray: ...

    def points(self) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True, eq=False)
class FusedWindow:
    window: Window
    heights: np.ndarray  # in map units
    quality: np.ndarray
    tiles: list[tuple[int, MatchedTile]]  # each with the number of its pair


@dataclass(frozen=True, eq=False)
class FusedSurface:
    grid: Grid
    shifts: np.ndarray  # by pair: what was added to its heights, so that the pairs agree
    height_per_pixel: np.ndarray  # by pair
    windows: Iterator[FusedWindow]  # each is fused when it is asked for


def fuse_tiles(
    selection: PairSelection,
    grid: Grid,
    tiles: Sequence[Sequence[MatchedTile]],
    device: torch.device,
    report: Report,
) -> FusedSurface:
    """`tiles` are by pair."""
    index, overlap = _TileIndex(grid, tiles), selection.placed.overlap
    height_per_pixel = np.array([pair.height_per_pixel for pair in selection.pairs])
    shifts = _pair_shifts(index, height_per_pixel, report)

    def windows() -> Iterator[FusedWindow]:
        for done, (window, own) in enumerate(index.windows.items(), 1):
            if layers := index.layers(window):
                pairs, stack = list(layers), np.stack(list(layers.values()), axis=1)
                stack[0] += shifts[pairs, None, None].astype(np.float32)
                stack[0][:, ~overlap.mask(grid.subgrid(window))] = np.nan
                steps = torch.tensor(height_per_pixel[pairs], dtype=torch.float32)
                heights, confidence = torch.from_numpy(stack).to(device)
                fused = fuse(heights, confidence, steps.to(device))
                yield FusedWindow(
                    window, fused.heights.cpu().numpy(), fused.quality.cpu().numpy(), own
                )
            report(Progress(Message("Fusing"), done, len(index.windows)))

    return FusedSurface(grid, shifts, height_per_pixel, windows())


def _pair_shifts(index: _TileIndex, height_per_pixel: np.ndarray, report: Report) -> np.ndarray:
    alignment = Alignment()
    shared = [window for window, own in index.windows.items() if own[0][0] != own[-1][0]]
    for done, window in enumerate(shared, 1):
        sparse = np.s_[0, ::_ALIGNMENT_STRIDE, ::_ALIGNMENT_STRIDE]
        alignment.add({pair: layer[sparse] for pair, layer in index.layers(window).items()})
        report(Progress(Message("Aligning pairs"), done, len(shared)))
    return alignment.shifts(height_per_pixel)


class _TileIndex:
    """The tiles that touch each window of the DSM, each with the number of its pair."""

    def __init__(self, grid: Grid, tiles: Sequence[Sequence[MatchedTile]]) -> None:
        self._cells = lru_cache(maxsize=24)(lambda tile: tile.cells())
        touching = defaultdict(list)
        for pair, own in enumerate(tiles):
            for tile in own:
                spans = (range(s.start // BLOCK, -(-s.stop // BLOCK)) for s in tile.window.slices)
                for place in product(*spans):
                    touching[place].append((pair, tile))
        self.windows = {
            Window(col * BLOCK, row * BLOCK, BLOCK, BLOCK).intersection(grid.window): own
            for (row, col), own in sorted(touching.items())
        }

    def layers(self, window: Window) -> dict[int, np.ndarray]:
        """Heights and confidence (2, row, col), of each pair that measured anything here."""
        layers: dict[int, np.ndarray] = {}
        for pair, tile in self.windows[window]:
            common = tile.window.intersection(window)
            cells = self._cells(tile)[(slice(None), *common.relative_to(tile.window).slices)]
            measured = np.isfinite(cells[0])
            if measured.any():
                if pair not in layers:
                    layers[pair] = np.full((2, *window.shape), np.nan, np.float32)
                target = layers[pair][(slice(None), *common.relative_to(window).slices)]
                np.copyto(target, cells, where=measured)
        return layers
