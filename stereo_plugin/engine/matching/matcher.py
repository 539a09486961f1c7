"""Matches rectified pairs of any size, with nodata, on one device."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...protocol.events import Note, Report, ignore
from ...protocol.messages import Message, UserError
from .backends.torch_backend import Backend
from .confidence import halved, lacks_partner, merged, regional_support
from .devices import choose_device, free_bytes
from .features import moments
from .memory import is_out_of_memory
from .model_file import read_model
from .network import Network
from .row_alignment import measure_y_parallax, without_y_parallax
from .search_range import find_range
from .tiling import MatchTile, plan_tiles

CONFIDENCE_THRESHOLD = 0.25
WIDEST_RANGE = 4096
_TILE_BYTES = 1.05e9
_TILE_PIXELS = 1.6e6  # larger tiles save little of their margins
_BATCH_BYTES = 12e9  # more gains nothing, and would bring tensors near 2**31 elements
_GPU_OVERHEAD = 2  # the torch back end holds more volumes at once, and free memory is fragmented
_BRIGHTEST = 100  # deviations; a glint beyond this could overflow half precision


class Matches(NamedTuple):
    disparity: Tensor  # [H,W], x_right = x_left - d; NaN where unsure
    confidence: Tensor  # [H,W], 0 to 1


class Matcher:
    """Images are grey float32 [H,W] of equal shape and any brightness, with NaN for no data."""

    def __init__(
        self, model: Network, device: torch.device, backend: Backend, report: Report = ignore
    ) -> None:
        self.model, self.device, self.backend = model.to(device), device, backend
        self._report = report

    @classmethod
    def load(
        cls, model: str = "accurate", device: str = "auto", report: Report = ignore
    ) -> Matcher:
        return cls(read_model(model).model, *choose_device(device, report), report)

    def with_model(self, model: Network) -> Matcher:
        return Matcher(model, self.device, self.backend)

    def find_range(self, left: Tensor, right: Tensor) -> tuple[int, int]:
        return find_range(self.match, left, right)

    def align_rows(self, left: Tensor, right: Tensor, search: tuple[int, int]) -> Tensor:
        """`right` without the y-parallax that a few strips show; itself if they show none."""
        parallax = measure_y_parallax(self.match, left, right, search)
        return without_y_parallax(right, parallax) if parallax else right

    @torch.no_grad()
    def match(
        self,
        left: Tensor,
        right: Tensor,
        search: tuple[int, int],
        progress: Callable[[int, int], None] = lambda done, total: None,
        threshold: float = CONFIDENCE_THRESHOLD,
        tile_pixels: int | None = None,
    ) -> Matches:
        """Matches tile by tile. The result is on `left`'s device, so it need not fit on a GPU."""
        search = _within_image(search, left.shape[1])
        pair = _TiledPair(left, right, search, threshold, self.model.margin)
        pixel_bytes = self.model.bytes_per_pixel(search)
        plan = pair.plan(tile_pixels or int(min(_TILE_BYTES / pixel_bytes, _TILE_PIXELS)))
        size, done = self.batch_size(_pixels(plan[0]) * pixel_bytes) if plan[1:] else 1, 0
        while done < len(plan):
            batch = _same_shift(plan[done : done + size])
            if self._attempt(pair, batch):
                done += len(batch)
                progress(done, len(plan))
            elif len(batch) > 1:
                size = len(batch) // 2
            else:
                plan, size, done = self._smaller_plan(pair, _pixels(batch[0])), 1, 0
        return pair.matches

    @torch.no_grad()
    def match_tiles(self, images: Tensor, search: tuple[int, int], threshold: float) -> Matches:
        """Matches [B,H,W] of standardised, aligned tiles: B left views, then B right views."""
        disparity, confidence = self._predict(images, search)
        if self.model.multi_scale:
            half = self._predict(*halved(images, search))
            disparity, confidence = merged((disparity, confidence), half)
        limited = disparity.clamp(*search)
        unseen = lacks_partner(images, disparity) | ((limited - disparity).abs_() > 1)
        confidence.masked_fill_(unseen, 0)
        if self.model.confidence_bias() is not None:
            confidence *= regional_support(
                confidence, ~unseen, self.model.architecture.full_support
            )
        return Matches(limited.masked_fill_(confidence <= threshold, torch.nan), confidence)

    def batch_size(self, tile_bytes: float) -> int:
        budget = min(free_bytes(self.device) / _GPU_OVERHEAD, _BATCH_BYTES)
        return max(int(budget / tile_bytes), 1)

    def _predict(self, images: Tensor, search: tuple[int, int]) -> tuple[Tensor, Tensor]:
        with self.backend.networks(len(images) // 2):
            disparity, logit = self.model(images, search, self.backend)
        return disparity, logit.sigmoid()

    def _attempt(self, pair: _TiledPair, batch: list[MatchTile]) -> bool:
        """Matches a batch into the pair's result, unless memory runs out."""
        lowest, highest = (end - batch[0].shift for end in pair.search)
        try:
            images = pair.cut(batch, self.device)
            pair.paste(batch, self.match_tiles(images, (lowest, highest), pair.threshold))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self.backend.release()
            return False
        return True

    def _smaller_plan(self, pair: _TiledPair, too_many: int) -> list[MatchTile]:
        plan = pair.plan(too_many // 2)
        if _pixels(plan[0]) >= too_many:
            raise UserError(
                "out_of_memory",
                "Even the smallest tile does not fit in the free memory of the {device} device. "
                "Close other programs, or choose another device.",
                device=self.device.type,
            )
        warning = Message("Memory is short, so tiles are smaller. Results may differ slightly.")
        self._report(Note(warning, warning=True))
        self._report = ignore  # once is enough
        return plan


class _TiledPair:
    """Two whole images and their matches, cut and pasted a batch of tiles at a time."""

    def __init__(
        self, left: Tensor, right: Tensor, search: tuple[int, int], threshold: float, margin: int
    ) -> None:
        self.images, self.search, self.threshold = (left, right), search, threshold
        self.matches = Matches(*torch.empty((2, *left.shape), device=left.device))
        self._moments, self._margin = (moments(left), moments(right)), margin

    def plan(self, most_pixels: int) -> list[MatchTile]:
        """In order of shift: only tiles of equal shift search one range, and can share a batch."""
        height, width = self.images[0].shape
        tiles = plan_tiles((height, width), self.search, most_pixels, self._margin)
        return sorted(tiles, key=lambda tile: tile.shift)

    def cut(self, batch: list[MatchTile], device: torch.device) -> Tensor:
        left, right = self.images
        cuts = [_cut(left, tile, tile.left_columns) for tile in batch]
        cuts += [_cut(right, tile, tile.right_columns) for tile in batch]
        images = torch.stack(cuts).to(device)
        for views, (mean, deviation) in zip(images.chunk(2), self._moments, strict=True):
            views.sub_(mean).div_(deviation)
        return images.clamp_(-_BRIGHTEST, _BRIGHTEST)

    def paste(self, batch: list[MatchTile], found: Matches) -> None:
        found.disparity.add_(batch[0].shift)
        for whole, parts in zip(self.matches, found, strict=True):
            for tile, part in zip(batch, parts.to(whole.device), strict=True):
                whole[tile.core] = part[tile.core_within]


def _same_shift(tiles: list[MatchTile]) -> list[MatchTile]:
    return list(takewhile(lambda tile: tile.shift == tiles[0].shift, tiles))


def _pixels(tile: MatchTile) -> int:
    return (tile.rows.stop - tile.rows.start) * (tile.left_columns.stop - tile.left_columns.start)


def _cut(image: Tensor, tile: MatchTile, columns: slice) -> Tensor:
    part = image[tile.rows, columns]
    right = columns.stop - columns.start - part.shape[1]
    below = tile.rows.stop - tile.rows.start - len(part)
    return functional.pad(part, (0, right, 0, below), value=torch.nan) if right or below else part


def _within_image(search: tuple[int, int], width: int) -> tuple[int, int]:
    lowest, highest = max(search[0], -width), min(search[1], width)
    if not 0 <= highest - lowest <= WIDEST_RANGE:
        raise UserError(
            "bad_range",
            "Disparities from {lowest} to {highest} cannot be searched in images {width} px wide. "
            "Give the lower one first, at most {limit} px apart.",
            lowest=search[0],
            highest=search[1],
            width=width,
            limit=WIDEST_RANGE,
        )
    return lowest, highest
