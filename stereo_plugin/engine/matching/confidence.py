"""Adjusts a network's confidence by multi-scale inference, nodata and regional support."""

import torch
from torch import Tensor
from torch.nn import functional

from .layers import doubled
from .network import ALIGNMENT

_SAME_SURFACE = 2  # pixels
_HALF_SIZE_WEIGHT = 0.7  # where it disagrees; it is right only within twice as many pixels
_RIM = 6  # pixels


def halved(images: Tensor, search: tuple[int, int]) -> tuple[Tensor, tuple[int, int]]:
    """Images [N,H,W] at half size, padded to the alignment, and their search range."""
    small = functional.avg_pool2d(images, 2)
    below, right = (-size % ALIGNMENT for size in small.shape[1:])
    small = functional.pad(small, (0, right, 0, below), value=torch.nan)
    return small, (search[0] // 2, -(-search[1] // 2))


def merged(full: tuple[Tensor, Tensor], half: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Merges the disparity and confidence of both sizes. Blurred ground matches better halved."""
    disparity, confidence = full
    height, width = disparity.shape[1:]
    coarse, coarse_confidence = (doubled(p)[:, :height, :width] for p in (2 * half[0], half[1]))
    agree, other = (disparity - coarse).abs() < _SAME_SURFACE, _HALF_SIZE_WEIGHT * coarse_confidence
    contested = torch.maximum(confidence, other) - torch.minimum(confidence, other) / 2
    disparity = torch.where(~agree & (other > confidence), coarse, disparity)
    return disparity, torch.where(agree, torch.maximum(confidence, coarse_confidence), contested)


def lacks_partner(images: Tensor, disparity: Tensor) -> Tensor:
    """Left pixels without data in either view, or beside a tile's padding in both.

    The padding begins at the same column in both views, so its rims match at a false disparity.
    """
    columns = torch.arange(images.shape[2], device=images.device) - disparity
    inside = columns.clamp(0, images.shape[2] - 1)
    empty = images.isnan()
    padding = functional.pad(empty.all(1, keepdim=True).float(), (0, _RIM), mode="replicate")
    rim = (padding[..., _RIM:] > 0).expand_as(empty)
    partners, count = inside.round().nan_to_num_().long(), len(disparity)
    lost = empty[:count] | empty[count:].gather(2, partners)
    on_rims = rim[:count] & rim[count:].gather(2, partners)
    return lost | on_rims | ((inside - columns).abs_() > 1)


def regional_support(confidence: Tensor, seen: Tensor, full: float) -> Tensor:
    """A factor for the confidence: under 1 where that of the 80 px around averages under `full`."""
    cells = functional.avg_pool2d(torch.stack([confidence, seen.float()], 1), ALIGNMENT)
    total, weight = functional.avg_pool2d(cells, 5, 1, 2).chunk(2, 1)
    support = (total / (full * weight + 1e-6)).clamp(max=1).square()
    return functional.interpolate(support, None, ALIGNMENT, "bilinear")[:, 0]
