"""Aligns and fuses the stored tiles, one block of the DSM at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.grid import Grid, Window
from ..execution.tasks import Patch
from ..formats.cog import BLOCK
from ..formats.polygons import Polygons
from .alignment import Alignment
from .fusion import fuse

_ALIGNMENT_STRIDE = 3


@dataclass(frozen=True, eq=False)
class Block:
    window: Window
    heights: np.ndarray  # in map units
    quality: np.ndarray
    patches: list[tuple[int, Patch]]  # each with the number of its pair


class Assembly:
    def __init__(
        self, grid: Grid, patches: Sequence[Sequence[Patch]], height_per_pixel: np.ndarray
    ) -> None:
        """`patches` and `height_per_pixel` are by pair."""
        self._grid, self._height_per_pixel = grid, height_per_pixel
        self._cells = lru_cache(maxsize=24)(Patch.cells)
        blocks = defaultdict(list)
        for pair, own in enumerate(patches):
            for patch in own:
                rows, cols = (
                    range(s.start // BLOCK, -(-s.stop // BLOCK)) for s in patch.window.slices
                )
                for place in ((row, col) for row in rows for col in cols):
                    blocks[place].append((pair, patch))
        self._blocks = {
            Window(col * BLOCK, row * BLOCK, BLOCK, BLOCK).intersection(grid.window): blocks[
                row, col
            ]
            for row, col in sorted(blocks)
        }

    def shifts(self, report: Report) -> np.ndarray:
        """What to add to each pair's heights, so that they agree."""
        alignment = Alignment()
        shared = [w for w, patches in self._blocks.items() if patches[0][0] != patches[-1][0]]
        for done, window in enumerate(shared, 1):
            sparse = np.s_[0, ::_ALIGNMENT_STRIDE, ::_ALIGNMENT_STRIDE]
            alignment.add({pair: layer[sparse] for pair, layer in self._layers(window).items()})
            report(Progress(Message("Aligning pairs"), done, len(shared)))
        return alignment.shifts(self._height_per_pixel)

    def blocks(
        self, shifts: np.ndarray, overlap: Polygons, device: torch.device, report: Report
    ) -> Iterator[Block]:
        for done, (window, patches) in enumerate(self._blocks.items(), 1):
            if layers := self._layers(window):
                pairs, stack = list(layers), np.stack(list(layers.values()), axis=1)
                stack[0] += shifts[pairs, None, None].astype(np.float32)
                stack[0][:, ~overlap.mask(self._grid.subgrid(window))] = np.nan
                coarseness = torch.tensor(self._height_per_pixel[pairs], dtype=torch.float32)
                heights, confidence = torch.from_numpy(stack).to(device)
                fused = fuse(heights, confidence, coarseness.to(device))
                yield Block(
                    window, fused.heights.cpu().numpy(), fused.quality.cpu().numpy(), patches
                )
            report(Progress(Message("Fusing"), done, len(self._blocks)))

    def _layers(self, window: Window) -> dict[int, np.ndarray]:
        """Heights and confidence (2, row, col), of each pair that measured anything here."""
        layers: dict[int, np.ndarray] = {}
        for pair, patch in self._blocks[window]:
            common = patch.window.intersection(window)
            cells = self._cells(patch)[(slice(None), *common.relative_to(patch.window).slices)]
            measured = np.isfinite(cells[0])
            if measured.any():
                if pair not in layers:
                    layers[pair] = np.full((2, *window.shape), np.nan, np.float32)
                target = layers[pair][(slice(None), *common.relative_to(window).slices)]
                np.copyto(target, cells, where=measured)
        return layers
