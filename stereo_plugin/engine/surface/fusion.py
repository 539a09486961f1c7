"""One surface from those of several pairs."""

from typing import NamedTuple

import torch
from torch import Tensor

QUALITY_BANDS = ("confidence", "pair count", "spread", "standard deviation")

_AGREEMENT = 1.2  # pixels of disparity within which two heights are the same surface


class Fused(NamedTuple):
    heights: Tensor
    quality: Tensor  # the first three QUALITY_BANDS; NaN where there is no height
    height_per_pixel: Tensor  # of the pairs that were averaged


def fuse(heights: Tensor, confidence: Tensor, height_per_pixel: Tensor) -> Fused:
    """Fuses layers (pair, row, col), NaN where a pair measured nothing, cell by cell.

    The weighted median picks the surface, and only heights that agree with it are averaged, so
    that a roof is never blended with the street. `height_per_pixel` is each pair's, of disparity.
    """
    measured = heights.isfinite()
    step = height_per_pixel[:, None, None]  # of height
    # One sure height outvotes several doubtful ones.
    votes = torch.where(measured, confidence.clamp(min=0.05).square().square(), 0) / step.sqrt()

    ordered, order = heights.nan_to_num(torch.inf).sort(dim=0)
    running = votes.gather(0, order).cumsum(dim=0)
    middle = (running < running[-1] / 2).sum(dim=0, keepdim=True)
    median = ordered.gather(0, middle)[0]

    offsets = torch.where(measured, heights - median, 0)
    agrees = measured & (offsets.abs() <= _AGREEMENT * step)
    weights = torch.where(agrees, votes / step, 0)
    shift = (offsets * weights).sum(dim=0) / weights.sum(dim=0)

    count = measured.sum(dim=0)
    spread = (((offsets - shift) ** 2 * measured).sum(dim=0) / count).sqrt()
    spread = torch.where(count > 1, spread, torch.nan)  # one pair agrees with itself
    fused_confidence = (torch.where(agrees, votes * confidence, 0)).sum(dim=0) / running[-1]
    quality = torch.stack([fused_confidence, count, spread])
    mean_step = (weights * step).sum(dim=0) / weights.sum(dim=0)
    return Fused(median + shift, torch.where(count > 0, quality, torch.nan), mean_step)
