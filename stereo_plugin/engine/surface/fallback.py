"""Matches a tile again at a quarter of its size, for foliage that does not match in full."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ..matching.layers import resampled
from ..matching.matcher import Matcher, Matches
from .hysteresis import DOUBTFUL, SURE, hysteresis_threshold

_REDUCTION = 4
_TEXTURE_WINDOW, _CORRELATION_WINDOW = 5, 7  # reduced pixels
_LEAST_CORRELATION = 0.3
_REGION, _LEAST_MATCHED = 41, 0.5  # reduced pixels, and the share of them
_NOISE = 0.05  # of a tile's mean local variance; fainter texture does not correlate


def with_fallback(
    found: Matches, images: Tensor, search: tuple[int, int], matcher: Matcher
) -> Matches:
    """`found` with its holes filled from the reduced `images` (2, row, col), where those match.

    The added matches are never sure, so that any pair's match at full size outvotes them.
    """
    if min(images.shape[1:]) < _REDUCTION * _CORRELATION_WINDOW:
        return found
    small = functional.avg_pool2d(images, _REDUCTION, ceil_mode=True)
    search = search[0] // _REDUCTION, -(-search[1] // _REDUCTION)
    coarse = matcher.match(small[0], small[1], search, threshold=DOUBTFUL)
    # Reduced, even calm water matches with confidence, but it has no texture to show for it.
    is_textured = _correlation(small, coarse.disparity) > _LEAST_CORRELATION
    disparity = hysteresis_threshold(*coarse).where(is_textured, torch.nan)
    # Waves correlate here and there by chance, and woods nearly all over.
    is_found = functional.avg_pool2d(
        found.disparity[None].isfinite().float(), _REDUCTION, ceil_mode=True
    )
    matched, seen = _regional(
        torch.stack([disparity.isfinite() | (is_found[0] > 0.5), coarse.confidence > 0])
    )
    disparity = disparity.where(matched > _LEAST_MATCHED * seen, torch.nan)
    layers = torch.stack([disparity, coarse.confidence])
    layers = resampled(layers[None], [_REDUCTION * size for size in small.shape[1:]])
    disparity, confidence = layers[0, :, : images.shape[1], : images.shape[2]]
    disparity = _REDUCTION * disparity
    # A pixel whose partner is taken is occluded, and would get the height of the roof beside it.
    taken = torch.zeros_like(disparity).scatter_(1, _partners(found.disparity).round().long(), 1.0)
    taken = functional.max_pool1d(taken, 3, 1, 1).gather(1, _partners(disparity).round().long())
    is_added = found.disparity.isnan() & (taken == 0)
    return Matches(
        disparity.where(is_added, found.disparity),
        (SURE * confidence).where(is_added, found.confidence),
    )


def _regional(masks: Tensor) -> Tensor:
    """The share of the region round each pixel that each mask holds."""
    rows = functional.avg_pool2d(masks.float(), (1, _REGION), 1, (0, _REGION // 2))
    return functional.avg_pool2d(rows, (_REGION, 1), 1, (_REGION // 2, 0))


def _partners(disparity: Tensor) -> Tensor:
    """Each left pixel's column in the right image; 0 where it has none."""
    width = disparity.shape[1]
    return (
        (torch.arange(width, device=disparity.device) - disparity).nan_to_num().clamp(0, width - 1)
    )


def _correlation(images: Tensor, disparity: Tensor) -> Tensor:
    """How alike the fine texture round each left pixel and its match is, from -1 to 1."""

    def mean(layers: Tensor) -> Tensor:
        return functional.avg_pool2d(layers, _CORRELATION_WINDOW, 1, _CORRELATION_WINDOW // 2)

    # No texture is known beside an edge, where the mean is one-sided and shading would show.
    rim = (_TEXTURE_WINDOW // 2,) * 4
    padded = functional.pad(images, rim, value=torch.nan)
    left, right = images - functional.avg_pool2d(padded, _TEXTURE_WINDOW, 1)
    cols = _partners(disparity)
    before, after = (right.gather(1, each.long()) for each in (cols.floor(), cols.ceil()))
    texture = torch.stack([left, before.lerp(after, cols.frac())])
    known = texture.isfinite().all(0) & disparity.isfinite()
    texture = texture.where(known, 0)
    variances = mean(texture.square())
    variances += _NOISE * variances.sum((1, 2), keepdim=True) / known.sum()
    return mean(texture[:1] * texture[1:])[0] / (variances[0] * variances[1]).sqrt()
