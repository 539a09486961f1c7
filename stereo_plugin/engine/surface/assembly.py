"""Aligns, fuses and checks the stored tiles, one window of the DSM at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.grid import Grid, Window
from ..core.threads import in_threads
from ..formats.polygons import Polygons
from ..orientation.selection import PairSelection
from .alignment import Alignment
from .confirmation import Reliability
from .fusion import fuse
from .image_stack import AlignedPair
from .multi_view import MARGIN, FusedCells, checked_surface
from .tile_index import MatchedTile, TileIndex

_SPARSE = 3  # cells between those that align and rate the pairs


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
    index, placed = TileIndex(grid, tiles), selection.placed
    shared = [window for window, own in index.windows.items() if own[0][0] != own[-1][0]]
    height_per_pixel = np.array([pair.height_per_pixel for pair in selection.pairs])
    shifts = _pair_shifts(index, shared, height_per_pixel, report)
    pairs = [
        AlignedPair(pair, placed.ties[pair.indices].y_parallax, shift)
        for pair, shift in zip(selection.pairs, shifts.tolist(), strict=True)
    ]
    fusion = _Fusion(index, grid, placed.overlap, pairs, device)
    reliability = _pair_reliability(fusion, shared, report)
    # The images say nothing of cells much smaller than their pixels, so only some are checked.
    gsd = float(np.median([pair.gsd for pair in selection.pairs]))
    stride = 2 ** max(round(math.log2(gsd / grid.cell_size)), 0)

    def checked(unchecked: _Unchecked) -> FusedWindow:
        window, outer, cells, fine = unchecked
        inner = (..., *window.relative_to(outer).slices)
        heights, quality = checked_surface(cells, reliability[cells.numbers])
        if fine:
            is_false = np.isnan(heights) & np.isfinite(cells.heights)
            is_false = is_false.repeat(stride, 0).repeat(stride, 1)[inner]
            heights, quality = np.where(is_false, np.nan, fine.heights), fine.quality
        else:
            heights, quality = heights[inner], quality[inner]
        quality = np.where(np.isnan(heights), np.nan, quality)
        return FusedWindow(window, heights, quality, index.windows[window])

    def windows() -> Iterator[FusedWindow]:
        # The device is used in this thread alone.
        unchecked = (fusion.with_margin(window, stride) for window in index.windows)
        for done, fused in enumerate(in_threads(checked, unchecked), 1):
            yield fused
            report(Progress(Message("Fusing"), done, len(index.windows)))

    return FusedSurface(grid, shifts, height_per_pixel, windows())


class _Unchecked(NamedTuple):
    window: Window
    outer: Window  # with the margin
    cells: FusedCells  # of `outer`
    fine: FusedCells | None  # all of `window`, if `cells` skips some


@dataclass(frozen=True, eq=False)
class _Fusion:
    index: TileIndex
    grid: Grid
    overlap: Polygons
    pairs: list[AlignedPair]
    device: torch.device

    def with_margin(self, window: Window, stride: int) -> _Unchecked:
        outer = window.padded(MARGIN * stride).intersection(self.grid.window)
        fine = self.cells(window, 1) if stride > 1 else None
        return _Unchecked(window, outer, self.cells(outer, stride), fine)

    def cells(self, window: Window, stride: int) -> FusedCells:
        """Every `stride`th cell of a window, from its first."""
        whole = replace(window, width=window.width + stride - 1, height=window.height + stride - 1)
        back = (stride - 1) / 2 * self.grid.cell_size
        grid = self.grid.subgrid(whole).downscaled(stride).shifted(-back, back)
        layers = self.index.layers(window, stride)
        pairs, stack = [self.pairs[n] for n in layers], np.stack(list(layers.values()), axis=1)
        stack[0] += np.array([each.shift for each in pairs], np.float32)[:, None, None]
        stack[0][:, ~self.overlap.mask(grid)] = np.nan
        steps = np.array([each.pair.height_per_pixel for each in pairs], np.float32)
        fused = fuse(*(torch.from_numpy(each).to(self.device) for each in (*stack, steps)))
        heights, quality = (each.cpu().numpy() for each in fused)
        return FusedCells(grid, list(layers), pairs, steps, stack[0], heights, quality)


def _pair_shifts(
    index: TileIndex, shared: list[Window], height_per_pixel: np.ndarray, report: Report
) -> np.ndarray:
    alignment = Alignment()
    for done, window in enumerate(shared, 1):
        alignment.add({pair: cells[0] for pair, cells in index.layers(window, _SPARSE).items()})
        report(Progress(Message("Aligning pairs"), done, 2 * len(shared)))
    return alignment.shifts(height_per_pixel)


def _pair_reliability(fusion: _Fusion, shared: list[Window], report: Report) -> np.ndarray:
    reliability = Reliability(len(fusion.pairs))
    for done, window in enumerate(shared, len(shared) + 1):
        cells = fusion.cells(window, _SPARSE)
        reliability.add(cells.numbers, cells.heights, cells.layers())
        report(Progress(Message("Aligning pairs"), done, 2 * len(shared)))
    return reliability.by_pair()
