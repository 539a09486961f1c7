"""The one training loop, for true labels and pseudo-labels alike. It can be resumed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ..matching.matcher import Matcher
from .soap import Soap

_LONGEST_GRADIENT = 5


class Objective(Protocol):
    def draw(self, rng: np.random.Generator) -> Any:
        """One batch, on the CPU."""

    def loss(self, matcher: Matcher, batch: Any) -> tuple[Tensor, float]:
        """The batch's loss, and the share of its pixels that are kept."""


class TrainingBudget(NamedTuple):
    """Training ends at whichever limit comes first."""

    steps: float = math.inf
    seconds: float = math.inf


class StepResult(NamedTuple):
    loss: float
    kept: float
    progress: float  # the share of the budget that is spent


@dataclass(frozen=True)
class OptimiserSettings:
    rate: float
    plain: bool = False  # Adam at a constant rate; otherwise SOAP, with warm-up and decay
    whole: bool = False  # trains every weight, not the feature extractor alone
    warm_up_steps: int = 10
    decay_share: float = 0.5  # of the budget, over which the rate falls to 0

    def rate_at(self, step: int, progress: float) -> float:
        share = min((step + 1) / self.warm_up_steps, 1, (1 - progress) / self.decay_share)
        return self.rate * (1 if self.plain else share)


class Trainer:
    """Trains the matcher's model in place."""

    def __init__(
        self, matcher: Matcher, settings: OptimiserSettings, seed: tuple[int, ...]
    ) -> None:
        self.matcher, self.steps, self.seconds = matcher, 0, 0.0
        self._settings, self._seed = settings, seed
        model = matcher.model.requires_grad_(False)
        trained = model if settings.whole else model.unary
        self._weights = list(trained.requires_grad_().parameters())
        kind = torch.optim.Adam if settings.plain else Soap
        self._optimiser = kind(self._weights, settings.rate)

    def run(
        self,
        objective: Objective,
        budget: TrainingBudget,
        clock: Callable[[], float],
        workers: int = 0,
    ) -> Iterator[StepResult]:
        """Trains until the budget is spent, while `workers` processes draw batches ahead.

        Each step has its own seed, so neither workers nor resuming change the result.
        """
        start = clock() - self.seconds

        def progress() -> float:
            return max(self.steps / budget.steps, self.seconds / budget.seconds)

        draw = partial(_draw, objective, self._seed)
        steps: Any = range(self.steps, 2**31)
        batches = iter(DataLoader(steps, None, collate_fn=draw, num_workers=workers))
        while progress() < 1:
            for group in self._optimiser.param_groups:
                group["lr"] = self._settings.rate_at(self.steps, progress())
            loss, kept = self.step(objective, next(batches))
            self.steps, self.seconds = self.steps + 1, clock() - start
            yield StepResult(loss, kept, min(progress(), 1))

    def step(self, objective: Objective, batch: Any) -> tuple[float, float]:
        """One update, skipped if its gradient is not finite. Returns the loss and share kept."""
        loss, kept = objective.loss(self.matcher, batch)
        self._optimiser.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self._weights, _LONGEST_GRADIENT).isfinite():
            self._optimiser.step()
        return loss.item(), kept

    def state(self) -> list[Any]:
        weights, moments = self.matcher.model.state_dict(), self._optimiser.state_dict()
        return [self.steps, self.seconds, weights, moments]

    def restore(self, state: list[Any]) -> None:
        self.steps, self.seconds, weights, moments = state
        self.matcher.model.load_state_dict(weights)
        self._optimiser.load_state_dict(moments)


def _draw(objective: Objective, seed: tuple[int, ...], step: Any) -> Any:
    return objective.draw(np.random.default_rng([*seed, step]))
