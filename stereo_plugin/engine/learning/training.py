"""Trains a model on a lesson, within a budget, in steps that can be resumed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..matching.model import Model
from .optimiser import Soap

# Draws one batch, and gives its loss and the share of its pixels that are kept.
Lesson = Callable[[np.random.Generator], tuple[Tensor, float]]

_WARM_UP_STEPS = 10


class Budget(NamedTuple):
    """Whichever ends first."""

    steps: float = math.inf
    seconds: float = math.inf


class Step(NamedTuple):
    loss: float
    kept: float
    progress: float  # the share of the budget that is spent


@dataclass(frozen=True)
class Optimiser:
    rate: float
    plain: bool = False  # Adam at a level rate; otherwise SOAP, warmed up and then wound down
    whole: bool = False  # trains the pairwise and refinement networks too

    def rate_at(self, step: int, progress: float) -> float:
        share = min((step + 1) / _WARM_UP_STEPS, 1, 2 * (1 - progress))
        return self.rate * (1 if self.plain else share)


class Trainer:
    def __init__(self, model: Model, optimiser: Optimiser, seed: tuple[int, ...]) -> None:
        self.model, self.steps, self.seconds = model, 0, 0.0
        self._settings, self._seed = optimiser, seed
        model.requires_grad_(False)
        self._weights = list(
            (model if optimiser.whole else model.unary).requires_grad_().parameters()
        )
        kind = torch.optim.Adam if optimiser.plain else Soap
        self._optimiser = kind(self._weights, optimiser.rate)

    def run(self, lesson: Lesson, budget: Budget, clock: Callable[[], float]) -> Iterator[Step]:
        """Each step has its own seed, so a resumed run ends where an unbroken one does."""
        start = clock() - self.seconds

        def progress() -> float:
            return max(self.steps / budget.steps, self.seconds / budget.seconds)

        while progress() < 1:
            for group in self._optimiser.param_groups:
                group["lr"] = self._settings.rate_at(self.steps, progress())
            loss, kept = lesson(np.random.default_rng([*self._seed, self.steps]))
            self._optimiser.zero_grad()
            loss.backward()
            if torch.nn.utils.clip_grad_norm_(self._weights, 5).isfinite():
                self._optimiser.step()
            self.steps, self.seconds = self.steps + 1, clock() - start
            yield Step(loss.item(), kept, min(progress(), 1))

    def state(self) -> list[Any]:
        return [self.steps, self.seconds, self.model.state_dict(), self._optimiser.state_dict()]

    def restore(self, state: list[Any]) -> None:
        self.steps, self.seconds, weights, moments = state
        self.model.load_state_dict(weights)
        self._optimiser.load_state_dict(moments)
