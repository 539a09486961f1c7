"""The CNN-CRF: one CRF per level, each searching a window round the coarser one's estimate."""

from collections.abc import Iterator
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from .architecture import Architecture, Level
from .backends.torch_backend import LABEL_BLOCK, Backend
from .crf import SOLVERS
from .features import Census, FeatureNetwork
from .layers import doubled
from .losses import LevelSolution, joint_loss, unary_loss
from .network import Network, Prediction, TrainingBatch
from .pairwise import ContrastWeights, PairwiseNetwork
from .refinement import Parabola, Refiner

# Training overrates the coarse levels, because small objects such as chimneys hardly count in it.
_INFERENCE_PRIOR_SCALE = 0.5


class LevelNetworks(nn.Module):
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


class CnnCrf(Network):
    margin = 64
    unary: FeatureNetwork | Census

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.multi_scale = architecture, architecture.multi_scale
        self.unary = FeatureNetwork(architecture) if architecture.widths else Census()
        widths = {2**octave: width for octave, width in enumerate(architecture.widths)}
        self.stages = nn.ModuleList(
            LevelNetworks(level, widths.get(level.stride, 0)) for level in architecture.levels
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def bytes_per_pixel(self, search: tuple[int, int]) -> float:
        def floats(level: Level) -> float:
            labels = level.labels or whole_range(search, level.stride)[1]
            return (6 * max(level.channels, level.refiner_width) + 5 * labels) / level.stride**2

        return 2 * 4 * max(map(floats, self.architecture.levels))

    def forward(self, images: Tensor, search: tuple[int, int], backend: Backend) -> Prediction:
        *_, finest = self._solve(images, search, backend, matching=True)
        return finest.prediction

    def loss(
        self, batch: TrainingBatch, backend: Backend, unary_only: bool = False
    ) -> tuple[Tensor, Prediction]:
        solutions = list(self._solve(batch.images, batch.search, backend))
        loss = unary_loss if unary_only else joint_loss
        return loss(solutions, batch), solutions[-1].prediction

    def features(self, images: Tensor) -> dict[int, Tensor]:
        maps, strides = self.unary(images), [level.stride for level in self.architecture.levels]
        return {stride: self.unary.describe(maps[stride], stride) for stride in strides}

    def confidence_bias(self) -> Tensor | None:
        refiner = self.stages[-1].refiner
        return refiner.logits.bias.data if isinstance(refiner, Refiner) else None

    def _solve(
        self, images: Tensor, search: tuple[int, int], backend: Backend, matching: bool = False
    ) -> Iterator[LevelSolution]:
        """Every level's solution, coarse to fine. The last one refines the left views only.

        `matching` drops the cost volumes and beliefs, which spares a third of the memory.
        """
        maps = self.unary(images)
        coarser: Prediction | None = None
        for level, stage in zip(self.architecture.levels, self.stages, strict=True):
            hidden = maps.pop(level.stride)
            views = len(images) // 2 if stage is self.stages[-1] else len(images)
            solved = views if self.architecture.one_sided else len(images)
            guide = coarser and Prediction(*(part[:solved] for part in coarser))
            if guide is None:
                lowest, count = whole_range(search, level.stride)
                offset = torch.full_like(hidden[:, 0], lowest, dtype=torch.int32).contiguous()
            else:
                offset, count = window_offsets(guide.disparity, level.labels), level.labels
            scores = backend.correlate(self.unary.describe(hidden, level.stride), offset, count)
            gain, prior_weight, penalties = stage.pairwise(hidden[:solved], images[:solved], guide)  # type: ignore[operator]
            if guide is None:
                costs = scores * -gain[..., None]
            else:
                prior_weight = _INFERENCE_PRIOR_SCALE * prior_weight if matching else prior_weight
                costs = backend.costs(scores, gain, guide.disparity - offset, prior_weight)
            beliefs = SOLVERS[level.solver](backend, costs, offset, penalties)  # type: ignore[operator]
            peak = backend.peaks(beliefs, scores, offset)
            del scores, gain, prior_weight, penalties
            if matching:
                costs = beliefs = costs.new_empty(0)
            prediction = stage.refiner(hidden, peak, coarser, views)  # type: ignore[operator]
            yield LevelSolution(level.stride, offset, costs, beliefs, prediction)
            coarser = Prediction(*(part.detach() for part in prediction))
            del costs, beliefs, peak


def whole_range(search: tuple[int, int], stride: int) -> tuple[int, int]:
    """The first label and the number of labels that cover `search`, with one to spare each way."""
    lowest, highest = search[0] // stride - 1, -(-search[1] // stride) + 1
    spare = -(highest - lowest + 1) % LABEL_BLOCK
    return lowest - spare // 2, highest - lowest + 1 + spare


def window_offsets(disparity: Tensor, count: int) -> Tensor:
    """Disparity offsets of windows that hold each estimate and, if possible, a nearby edge."""
    sparse = disparity[:, ::2, ::2]
    extremes = torch.cat([sparse, -sparse])
    for step in (1, 3, 9)[: 1 + count // 16]:
        extremes = functional.pad(extremes, (step,) * 4, mode="replicate")
        for axis in (1, 2):
            windows = extremes.unfold(axis, 2 * step + 1, 1)
            extremes = reduce(torch.maximum, windows.unbind(-1)[::step])
    highest, negated_lowest = extremes.chunk(2)
    middle = doubled((highest - negated_lowest) / 2)
    slack = count / 2 - 2
    centre = disparity + (middle - disparity).clamp(-slack, slack)
    return (centre - (count - 1) / 2).round().int()
