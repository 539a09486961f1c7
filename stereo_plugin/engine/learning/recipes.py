"""The two methods, each as published and as tuned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from ..matching.architecture import MC_CNN_FAST, Architecture
from ..matching.matcher import Matcher
from . import contrastive
from .consistency import ConsistencyObjective, UnaryObjective
from .contrastive import PUBLISHED_PATHS, TUNED_PATHS, ContrastiveObjective
from .pseudo_labels import PseudoLabels, ensemble_labels, left_right_labels
from .tiles import TrainingTile
from .trainer import Objective, OptimiserSettings

_PUBLISHED_OPTIMISER = OptimiserSettings(1e-4, plain=True)


@dataclass(frozen=True)
class Recipe:
    objective: Callable[[Sequence[TrainingTile], Sequence[PseudoLabels]], Objective]
    optimiser: OptimiserSettings
    label: Callable[[Matcher, Tensor, tuple[int, int]], PseudoLabels] | None = None
    network: Architecture | None = None  # what it can train from random weights
    recalibrates: bool = False
    # The length of a round unless the user sets one: steps within five minutes, or else epochs.
    steps: int = 0
    epochs: int = 0
    adaptive_length: bool = False  # takes fewer steps where the model has little to gain


RECIPES = {
    ("consistency", "tuned"): Recipe(
        ConsistencyObjective,
        OptimiserSettings(3e-3, whole=True),
        ensemble_labels,
        recalibrates=True,
        steps=300,
        adaptive_length=True,
    ),
    ("consistency", "published"): Recipe(
        UnaryObjective, _PUBLISHED_OPTIMISER, left_right_labels, epochs=100
    ),
    ("contrastive", "tuned"): Recipe(
        lambda tiles, _: ContrastiveObjective(tiles, TUNED_PATHS),
        OptimiserSettings(contrastive.RATE),
        network=contrastive.COMPACT,
        recalibrates=True,
        steps=1500,
    ),
    ("contrastive", "published"): Recipe(
        lambda tiles, _: ContrastiveObjective(tiles, PUBLISHED_PATHS),
        _PUBLISHED_OPTIMISER,
        network=MC_CNN_FAST,
        steps=1500,
    ),
}
