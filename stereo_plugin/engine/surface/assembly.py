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
from .fusion import fuse
from .image_stack import AlignedPair
from .multi_view import MARGIN, FusedCells, PairStatistics, checked_heights
from .neighbourhoods import nearest
from .tile_index import MatchedTile, TileIndex
from .votes import Reliability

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
    survey = PairStatistics(
        _pair_reliability(fusion, shared, report),
        float(np.median([pair.gsd for pair in selection.pairs])),
        float(np.median(height_per_pixel)),
    )
    # The images say nothing of cells much smaller than their pixels, so only some are checked.
    stride = 2 ** max(round(math.log2(survey.gsd / grid.cell_size)), 0)

    def checked(unchecked: _Unchecked) -> FusedWindow:
        window = unchecked.window
        return FusedWindow(window, *unchecked.checked(survey, stride), index.windows[window])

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

    def checked(self, survey: PairStatistics, stride: int) -> tuple[np.ndarray, np.ndarray]:
        """The heights and quality bands of `window`."""
        cells, inner = self.cells, (..., *self.window.relative_to(self.outer).slices)
        heights, deviation = checked_heights(cells, survey)
        if self.fine:
            is_false = np.isnan(heights) & np.isfinite(cells.heights)
            deviation = np.where(is_false, np.nan, nearest(deviation, np.isfinite(heights), 2))
            deviation = deviation.repeat(stride, 0).repeat(stride, 1)[inner]
            heights = np.where(np.isnan(deviation), np.nan, self.fine.heights)
            quality = self.fine.quality
        else:
            heights, quality, deviation = heights[inner], cells.quality[inner], deviation[inner]
        return heights, np.where(np.isnan(heights), np.nan, np.stack([*quality, deviation]))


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
        return FusedCells(grid, list(layers), pairs, stack, *(each.cpu().numpy() for each in fused))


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
