"""The CNN-CRF: one CRF per level, each searching a window round the coarser one's estimate."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .architecture import Architecture, Level
from .crf import SOLVERS
from .features import Census, FeatureNetwork
from .kernels.torch_form import LABEL_BLOCK, Kernels
from .layers import doubled
from .pairwise import ContrastWeights, Estimate, PairwiseNetwork
from .refinement import Parabola, Refiner

ALIGNMENT = 16  # image sizes, and tile origins, are multiples of the U-Net's coarsest stride
# Chimneys are too few pixels to count in training, which therefore trusts coarse levels too much.
_MATCHING_PULL = 0.5


class Solution(NamedTuple):
    """What one level found. Volumes are in the level's labels; see `kernels.torch_form`."""

    stride: int
    first: Tensor
    costs: Tensor
    beliefs: Tensor
    estimate: Estimate  # on a grid twice as fine, or the image's own


class Stage(nn.Module):
    def __init__(self, level: Level, context: int) -> None:
        super().__init__()
        self.level = level
        self.pairwise: nn.Module
        if level.pairwise_width:
            self.pairwise = PairwiseNetwork(context, level.pairwise_width, guided=level.labels > 0)
        elif level.solver == "sgm":
            self.pairwise = ContrastWeights(gain=12, p1=8, p2=32, alpha=0.5)  # in census bits
        else:
            self.pairwise = ContrastWeights()
        self.refiner = Refiner(context, level) if level.refiner_width else Parabola(level)


class Model(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.unary = FeatureNetwork(architecture) if architecture.widths else Census()
        widths = {2**octave: width for octave, width in enumerate(architecture.widths)}
        self.stages = nn.ModuleList(
            Stage(level, widths.get(level.stride, 0)) for level in architecture.levels
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def bytes_per_pixel(self, search: tuple[int, int]) -> float:
        """About the most memory that matching takes, per pixel of one image."""
        floats = [
            (
                6 * max(level.channels, level.refiner_width)
                + 5 * (level.labels or whole_range(search, level.stride)[1])
            )
            / level.stride**2
            for level in self.architecture.levels
        ]
        return 2 * 4 * max(floats)

    def forward(self, images: Tensor, search: tuple[int, int], kernels: Kernels) -> Estimate:
        """The left views' estimate. `images` are standardised, [left views, right views]."""
        *_, finest = self.solve(images, search, kernels, matching=True)
        return finest.estimate

    def solve(
        self, images: Tensor, search: tuple[int, int], kernels: Kernels, matching: bool = False
    ) -> Iterator[Solution]:
        """Every level's solution, coarse to fine. The last one refines the left views only.

        `matching` leaves the volumes empty, which spares a third of the memory.
        """
        maps = self.unary(images)
        coarser: Estimate | None = None
        for level, stage in zip(self.architecture.levels, self.stages, strict=True):
            hidden = maps.pop(level.stride)
            if coarser is None:
                lowest, count = whole_range(search, level.stride)
                first = torch.full_like(hidden[:, 0], lowest, dtype=torch.int32).contiguous()
            else:
                first, count = window_starts(coarser.disparity, level.labels), level.labels
            scores = kernels.correlate(self.unary.describe(hidden, level.stride), first, count)
            gain, pull, jumps = stage.pairwise(hidden, images, coarser)  # type: ignore[operator]
            if coarser is None:
                costs = scores * -gain[..., None]
            else:
                pull = _MATCHING_PULL * pull if matching else pull
                costs = kernels.costs(scores, gain, coarser.disparity - first, pull)
            beliefs = SOLVERS[level.solver](kernels, costs, first, jumps)  # type: ignore[operator]
            peak = kernels.peaks(beliefs, scores, first)
            del scores, gain, pull, jumps
            if matching:
                costs = beliefs = costs.new_empty(0)
            views = len(images) // 2 if stage is self.stages[-1] else len(images)
            estimate = stage.refiner(hidden, peak, coarser, views)  # type: ignore[operator]
            yield Solution(level.stride, first, costs, beliefs, estimate)
            coarser = Estimate(*(part.detach() for part in estimate))
            del costs, beliefs, peak


def whole_range(search: tuple[int, int], stride: int) -> tuple[int, int]:
    """The first label and the number of labels that cover `search`, with one to spare each way."""
    lowest, highest = search[0] // stride - 1, -(-search[1] // stride) + 1
    spare = -(highest - lowest + 1) % LABEL_BLOCK
    return lowest - spare // 2, highest - lowest + 1 + spare


def window_starts(disparity: Tensor, count: int) -> Tensor:
    """Windows that hold each pixel's estimate and, if they can, both sides of an edge nearby."""
    sparse = disparity[:, ::2, ::2]
    extremes = torch.cat([sparse, -sparse])
    for step in (1, 3, 9)[: 1 + count // 16]:
        extremes = functional.pad(extremes, (step,) * 4, mode="replicate")
        for axis in (1, 2):
            extremes = reduce(
                torch.maximum, extremes.unfold(axis, 2 * step + 1, 1).unbind(-1)[::step]
            )
    highest, negated_lowest = extremes.chunk(2)
    middle = doubled((highest - negated_lowest) / 2)
    slack = count / 2 - 2
    centre = disparity + (middle - disparity).clamp(-slack, slack)
    return (centre - (count - 1) / 2).round().int()
