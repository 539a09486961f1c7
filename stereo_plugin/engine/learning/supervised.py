"""Trains all networks of a model jointly, through the CRF, on pairs with known disparities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..matching.matcher import Matcher
from ..synthetic.pairs import StereoPair
from .crops import Batch, draw_batch
from .losses import joint_loss

_WARM_UP_STEPS = 60


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    crop: tuple[int, int] = (112, 224)
    crops_per_step: int = 2
    seed: int = 0
    varied: bool = False  # see `draw_batch`

    def rate_at(self, step: int) -> float:
        """Level for the first third, then down to nothing."""
        return self.rate * min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / self.steps))


def take_step(matcher: Matcher, optimiser: torch.optim.Optimizer, batch: Batch) -> float:
    batch = batch.to(matcher.device)
    loss = joint_loss(matcher.model.solve(batch.images, batch.search, matcher.kernels), batch)
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(matcher.model.parameters(), 5, error_if_nonfinite=True)
    optimiser.step()
    return loss.item()


def train(
    matcher: Matcher,
    optimiser: torch.optim.Optimizer,
    pairs: Sequence[StereoPair],
    schedules: Sequence[Schedule],
    first_step: int = 0,
) -> Iterator[tuple[int, float]]:
    """Yields the steps done and the loss. Each step has its own seed, so a run can be resumed."""
    plan = [(schedule, step) for schedule in schedules for step in range(schedule.steps)]
    for done, (schedule, step) in enumerate(plan[first_step:], first_step + 1):
        rng = np.random.default_rng([schedule.seed, step])
        chosen = [pairs[i] for i in rng.integers(len(pairs), size=schedule.crops_per_step)]
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate_at(step)
        batch = draw_batch(chosen, schedule.crop, rng, schedule.varied)
        yield done, take_step(matcher, optimiser, batch)
