"""The two methods, each as published and as tuned."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from ..matching.architecture import MC_CNN_FAST, Architecture
from ..matching.matcher import Matcher
from . import contrastive
from .consistency import LabelLesson, PublishedLesson
from .contrastive import PUBLISHED_PATHS, TUNED_PATHS, PathLesson
from .teacher import Labels, agreed_labels, checked_labels
from .tiles import TilePair
from .training import Lesson, Optimiser

_PUBLISHED_OPTIMISER = Optimiser(1e-4, plain=True)


@dataclass(frozen=True)
class Recipe:
    lesson: Callable[[Matcher, Sequence[TilePair], Sequence[Labels]], Lesson]
    optimiser: Optimiser
    label: Callable[[Matcher, Tensor, tuple[int, int]], Labels] | None = None
    network: Architecture | None = None  # what it can train from random weights
    recalibrates: bool = False
    # The length of a round unless the user sets one: steps within five minutes, or else epochs.
    steps: int = 0
    epochs: int = 0
    thrifty: bool = False  # takes fewer steps where the model has little to gain


RECIPES = {
    ("consistency", "tuned"): Recipe(
        LabelLesson,
        Optimiser(3e-3, whole=True),
        agreed_labels,
        recalibrates=True,
        steps=300,
        thrifty=True,
    ),
    ("consistency", "published"): Recipe(
        PublishedLesson, _PUBLISHED_OPTIMISER, checked_labels, epochs=100
    ),
    ("contrastive", "tuned"): Recipe(
        lambda matcher, tiles, _: PathLesson(matcher, tiles, TUNED_PATHS),
        Optimiser(contrastive.RATE),
        network=contrastive.COMPACT,
        recalibrates=True,
        steps=1500,
    ),
    ("contrastive", "published"): Recipe(
        lambda matcher, tiles, _: PathLesson(matcher, tiles, PUBLISHED_PATHS),
        _PUBLISHED_OPTIMISER,
        network=MC_CNN_FAST,
        steps=1500,
    ),
}
