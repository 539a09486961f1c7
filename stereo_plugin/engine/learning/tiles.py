"""The sample of a project that is learned from: rectified tiles, each with rows held out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_HELD_SHARE = 0.25
_HELD_PLACES = (0.5, 0.0, 1.0)  # in turn the middle, the top and the bottom of a tile

RectifiedTile = tuple[Tensor, tuple[int, int]]  # standardised images [2,H,W], and their range


class TrainingTile(NamedTuple):
    images: Tensor  # [2,H,W] on the CPU, standardised; NaN for no data
    search: tuple[int, int]
    held_out: range = range(0)  # the rows that only validation sees

    @classmethod
    def holding_out(cls, images: Tensor, search: tuple[int, int], turn: int) -> TrainingTile:
        height = images.shape[1]
        count = round(_HELD_SHARE * height)
        top = round(_HELD_PLACES[turn % len(_HELD_PLACES)] * (height - count))
        return cls(images, search, range(top, top + count))

    def trainable(self) -> Tensor:
        """Which pixels [H,W] of the left view training may use."""
        pixels = self.images[0].isfinite()
        pixels[self.held_out.start : self.held_out.stop] = False
        return pixels

    def rows_around(self, row: int, count: int) -> range:
        """Up to `count` rows round a trainable one, none of them held out."""
        above = row < self.held_out.start
        start, stop = (
            (0, self.held_out.start) if above else (self.held_out.stop, self.images.shape[1])
        )
        top = max(min(row - count // 2, stop - count), start)
        return range(top, min(top + count, stop))


class PixelSampler:
    """Draws pixels from all tiles, in proportion to weights [H,W] per tile."""

    def __init__(self, weights: list[Tensor]) -> None:
        self._weights = weights
        self._by_tile = np.array([each.sum().item() for each in weights])

    def draw(self, rng: np.random.Generator) -> tuple[int, int, int]:
        """A tile's index, a row and a column."""

        def pick(weights: np.ndarray) -> int:
            chances = weights.astype(float)
            return int(rng.choice(len(chances), p=chances / chances.sum()))

        index = pick(self._by_tile)
        weights = self._weights[index].numpy()
        row = pick(weights.sum(1))
        return index, row, pick(weights[row])


class PairCrop(NamedTuple):
    """A window on both views round a left column, in which disparities are `shift` less."""

    rows: range
    column: int
    shift: int
    shape: tuple[int, int]

    def of(self, maps: Tensor) -> Tensor:
        """Cuts [...,2,H,W], inside both views where it can; the rest of the shape is NaN."""
        width, spare = self.shape[1], maps.shape[-1] - self.shape[1]
        earliest, latest = sorted((max(self.shift, 0), spare + min(self.shift, 0)))
        start = min(max(self.column - width // 2, earliest), latest)
        band = maps[..., self.rows.start : self.rows.stop, :]
        crop = maps.new_full((*maps.shape[:-2], *self.shape), torch.nan)
        for side, first in enumerate((start, start - self.shift)):
            part, skipped = (
                band[..., side, :, max(first, 0) : max(first + width, 0)],
                max(-first, 0),
            )
            crop[..., side, : len(self.rows), skipped : skipped + part.shape[-1]] = part
        return crop

    def local(self, search: tuple[int, int]) -> tuple[int, int]:
        return search[0] - self.shift, search[1] - self.shift
