"""Matches rectified pairs of any size, with nodata, on one device."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...protocol.events import Report, ignore
from ...protocol.messages import UserError
from .devices import choose_device
from .features import moments
from .kernels.torch_form import Kernels
from .model import Model
from .model_file import read_model
from .search_range import find_range
from .tiling import Tile, plan_tiles

CONFIDENCE_THRESHOLD = 0.5
WIDEST_RANGE = 4096
_TILE_BYTES = 900e6


class Matches(NamedTuple):
    disparity: Tensor  # [H,W], x_right = x_left - d; NaN where unsure
    confidence: Tensor  # [H,W], 0 to 1


class Matcher:
    """Images are grey float32 [H,W] of equal shape and any brightness, with NaN for no data."""

    def __init__(self, model: Model, device: torch.device, kernels: Kernels) -> None:
        self.model, self.device, self.kernels = model.to(device), device, kernels

    @classmethod
    def load(
        cls, model: str = "accurate", device: str = "auto", report: Report = ignore
    ) -> Matcher:
        return cls(read_model(model).model, *choose_device(device, report))

    def find_range(self, left: Tensor, right: Tensor) -> tuple[int, int]:
        return find_range(self.match, left, right)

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
        height, width = left.shape
        search = _within_image(search, width)
        pixels = tile_pixels or int(_TILE_BYTES / self.model.bytes_per_pixel(search))
        tiles = plan_tiles((height, width), search, pixels)
        scales = [moments(image) for image in (left, right)]
        matches = Matches(*torch.empty((2, height, width), device=self.device))
        for done, tile in enumerate(tiles, 1):
            cuts = [_cut(left, tile, tile.left_columns), _cut(right, tile, tile.right_columns)]
            images = torch.stack([(cut - m) / d for cut, (m, d) in zip(cuts, scales, strict=True)])
            local = (search[0] - tile.shift, search[1] - tile.shift)
            disparity, confidence = self.match_tiles(images.to(self.device), local, threshold)
            matches.disparity[tile.core] = disparity[0][tile.core_within] + tile.shift
            matches.confidence[tile.core] = confidence[0][tile.core_within]
            progress(done, len(tiles))
        return matches

    def match_tiles(self, images: Tensor, search: tuple[int, int], threshold: float) -> Matches:
        """Matches [B,H,W] of standardised, aligned tiles: B left views, then B right views."""
        disparity, logit = self.model(images, search, self.kernels)
        left, right = images.chunk(2)
        columns = torch.arange(images.shape[2], device=images.device) - disparity
        inside = columns.clamp(0, images.shape[2] - 1)
        # NaN stays NaN, and so marks pixels without data in either view.
        unseen = (left + right.gather(2, inside.round().nan_to_num_().long())).isnan()
        limited = disparity.clamp(*search)
        unseen |= (inside - columns).abs_().add_((limited - disparity).abs_()) > 1
        confidence = logit.sigmoid().masked_fill_(unseen, 0)
        return Matches(limited.masked_fill_(confidence <= threshold, torch.nan), confidence)


def _cut(image: Tensor, tile: Tile, columns: slice) -> Tensor:
    part = image[tile.rows, columns]
    right, below = (
        columns.stop - columns.start - part.shape[1],
        tile.rows.stop - tile.rows.start - len(part),
    )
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
