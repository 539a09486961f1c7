"""The two methods, each as published and as tuned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..matching.architecture import MC_CNN_FAST, Architecture
from . import contrastive
from .consistency import ConsistencyObjective, CropSettings
from .contrastive import PUBLISHED_PATHS, TUNED_PATHS, ContrastiveObjective
from .pseudo_labels import PseudoLabels, ensemble_labels, left_right_labels
from .teachers import Labeller
from .tiles import TrainingTile
from .trainer import Objective, OptimiserSettings
from .validation import ValidationMetrics

_PUBLISHED_OPTIMISER = OptimiserSettings(1e-4, plain=True)
_PAIR_CROPS = CropSettings((80, 208), 3, degraded=0.5, halved=0.3, missed_weight=4)
# A surface brings hard examples of its own, and noise that exact labels must balance.
_SURFACE_CROPS = replace(_PAIR_CROPS, degraded=0.2, halved=0.25, quartered=0.08, replayed=0.2)


@dataclass(frozen=True)
class Recipe:
    objective: Callable[[Sequence[TrainingTile], Sequence[PseudoLabels]], Objective]
    optimiser: OptimiserSettings
    labeller: Labeller | None = None  # of a lone pair
    network: Architecture | None = None  # what it can train from random weights
    selects: bool = False  # among averages with the parent, and sets the confidence
    guarded: bool = True  # a gain counts only if the model stays as reliable
    must_fill: bool = False  # and only if it also fills holes
    accumulates: bool = False  # keeps the labels of earlier rounds
    rounds: int = 1
    # The length of a round unless the user sets one: steps within five minutes, or else epochs.
    steps: int = 0
    epochs: int = 0

    def keeps(self, before: ValidationMetrics, after: ValidationMetrics) -> bool:
        if not self.guarded:
            return after.confirmed > before.confirmed
        return after.beats(before) and (after.fills(before) or not self.must_fill)


DEFAULT = Recipe(
    partial(ConsistencyObjective, crops=_PAIR_CROPS),
    OptimiserSettings(3e-3, whole=True),
    ensemble_labels,
    selects=True,
    must_fill=True,  # the reference is the model's own, so it proves no finer precision
    steps=800,
)
# What the default becomes where a block or a reference teaches.
FROM_SURFACE = replace(
    DEFAULT, must_fill=False, objective=partial(ConsistencyObjective, crops=_SURFACE_CROPS)
)
RECIPES = {
    ("consistency", "tuned"): DEFAULT,
    ("consistency", "published"): Recipe(
        partial(ConsistencyObjective, crops=CropSettings(unary_only=True)),
        _PUBLISHED_OPTIMISER,
        left_right_labels,
        accumulates=True,
        rounds=2,
        epochs=100,
    ),
    ("contrastive", "tuned"): Recipe(
        lambda tiles, _: ContrastiveObjective(tiles, TUNED_PATHS),
        OptimiserSettings(contrastive.RATE),
        network=contrastive.COMPACT,
        selects=True,
        steps=1500,
    ),
    ("contrastive", "published"): Recipe(
        lambda tiles, _: ContrastiveObjective(tiles, PUBLISHED_PATHS),
        _PUBLISHED_OPTIMISER,
        network=MC_CNN_FAST,
        steps=1500,
    ),
}
