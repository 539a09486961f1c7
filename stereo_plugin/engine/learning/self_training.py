"""Rounds of self-training: pseudo-label, train, validate, and go on from the better model."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...protocol.events import CurvePoint, Progress, Report
from ...protocol.messages import Message
from ..matching.matcher import Matcher
from .pseudo_labels import PseudoLabels
from .recipes import Recipe
from .tiles import TrainingTile
from .trainer import Trainer, TrainingBudget
from .validation import (
    VALIDATIONS_PER_ROUND,
    ValidationMetrics,
    ValidationTile,
    pixel_counts,
    recalibrate,
    room_to_improve,
    validate,
)

_LABELLING_SHARE = 0.35  # of a round's time; tiles that are not reached by then are left out
_FEWEST_MATCHES, _LEAST_SHARE = 2000, 0.05  # of the held-out pixels
_CHECKPOINT_SECONDS = 10
_STEPS_PER_SAMPLE, _SAMPLES = 5, 100  # a point averages 5 steps, or a 100th of those so far
_STEPS_PER_POINT, _FEWEST_STEPS = 80, 20  # of a round of adaptive length


class TooFewMatches(Exception):
    """The imagery gives nothing to learn from."""


class CheckpointStore(Protocol):
    """Keeps tensors, plain values and the time spent across an interruption."""

    def seconds(self) -> float: ...
    def read(self, name: str) -> Any: ...
    def write(self, name: str, value: Any) -> None: ...


class RoundResult(NamedTuple):
    matcher: Matcher
    steps: int
    before: ValidationMetrics
    after: ValidationMetrics
    accepted: bool


class _RoundData(NamedTuple):
    """One entry for each of the first tiles; no labels if the recipe needs none."""

    labels: list[PseudoLabels]
    validation: list[ValidationTile]
    metrics: ValidationMetrics
    seconds: float  # that one validation takes


@dataclass
class SelfTraining:
    best: Matcher
    tiles: Sequence[TrainingTile]
    recipe: Recipe
    seed: int
    store: CheckpointStore
    report: Report
    teacher: Matcher | None = None  # makes the validation's reference if `best` cannot match yet
    _steps_done: int = field(default=0, init=False)

    def rounds(self, count: int, budget: TrainingBudget) -> Iterator[RoundResult]:
        """A round that does not help is tried again on the same labels, at half the rate."""
        data: _RoundData | None = None
        optimiser, is_stale, proven = self.recipe.optimiser, True, False
        for number in range(1, count + 1):
            now, left = self.store.seconds(), count - number + 1
            seconds = (budget.seconds - now) / left
            if is_stale or data is None:
                earlier = data.labels if data else []
                data = self._prepare(number, earlier, now + _LABELLING_SHARE * seconds)
            seconds -= self.store.seconds() - now + VALIDATIONS_PER_ROUND * data.seconds
            steps = np.ceil((budget.steps - self._steps_done) / left)
            if self.recipe.adaptive_length and not proven:
                room = room_to_improve(data.validation, data.metrics)
                steps = min(steps, max(round(_STEPS_PER_POINT * room), _FEWEST_STEPS))
            student = self.best.with_model(deepcopy(self.best.model))
            trainer = Trainer(student, optimiser, (self.seed, number))
            self._train(number, trainer, data, TrainingBudget(steps, max(seconds, 1e-3)))
            self._steps_done += trainer.steps

            before, after = self._validated(student, data.validation)
            done = RoundResult(student, trainer.steps, before, after, after.beats(before, proven))
            if is_stale := done.accepted:
                self.best, proven = student, True
            elif not optimiser.plain:
                optimiser = replace(optimiser, rate=optimiser.rate / 2)
            yield done

    def _validated(
        self, student: Matcher, validation: list[ValidationTile]
    ) -> tuple[ValidationMetrics, ValidationMetrics]:
        """The metrics of the best model so far, and the student's."""
        validation = [tile.joined_by(student) for tile in validation]
        before = validate(self.best, validation)
        if self.recipe.recalibrates:
            return before, recalibrate(student, validation, before)
        return before, validate(student, validation)

    def _prepare(self, number: int, earlier: list[PseudoLabels], deadline: float) -> _RoundData:
        name = f"labels_{number}"
        if stored := self.store.read(name):
            labels, validation, metrics, seconds = stored
            labels = [PseudoLabels(*each) for each in labels]
            validation = [ValidationTile(*each) for each in validation]
            return _RoundData(labels, validation, ValidationMetrics(*metrics), seconds)

        labels, validation = [], []
        stage = Message("Round {number}: finding reliable matches", number=number)
        for index, tile in enumerate(self.tiles):
            self.report(Progress(stage, index, len(self.tiles)))
            validation.append(ValidationTile.labelled_by(self.teacher or self.best, tile))
            if self.recipe.label:
                new = self.recipe.label(self.best, tile.images, tile.search)
                labels.append(new.added_to(earlier[index]) if index < len(earlier) else new)
            if self.store.seconds() > deadline and self._suffice(labels, validation):
                break
        if not self._suffice(labels, validation):
            raise TooFewMatches
        start = self.store.seconds()
        metrics, seconds = validate(self.best, validation), self.store.seconds() - start
        plain = [list(map(tuple, labels)), list(map(tuple, validation)), tuple(metrics), seconds]
        self.store.write(name, plain)
        return _RoundData(labels, validation, metrics, seconds)

    def _suffice(self, labels: list[PseudoLabels], validation: list[ValidationTile]) -> bool:
        sure, pixels = pixel_counts(validation)
        counts = [sure]
        if labels:
            usable = map(PseudoLabels.reliable_in, labels, self.tiles)
            counts.append(sum(int(pixels.sum()) for pixels in usable))
        return min(counts) >= max(_FEWEST_MATCHES, _LEAST_SHARE * pixels)

    def _train(
        self, number: int, trainer: Trainer, data: _RoundData, budget: TrainingBudget
    ) -> None:
        name, stage = f"training_{number}", Message("Round {number}: learning", number=number)
        if stored := self.store.read(name):
            budget = TrainingBudget(*stored[0])
            trainer.restore(stored[1])
        tiles = self.tiles[: len(data.labels) or None]
        objective = self.recipe.objective(tiles, data.labels)
        saved, recent = trainer.seconds, []
        for step in trainer.run(objective, budget, self.store.seconds):
            if step.progress == 1 or trainer.seconds - saved > _CHECKPOINT_SECONDS:
                self.store.write(name, [list(map(float, budget)), trainer.state()])
                saved = trainer.seconds
            self.report(Progress(stage, step.progress, 1))
            recent.append((step.loss, 100 * step.kept))
            # Ever fewer points, so that a long run's curve stays short and smooth.
            steps_per_point = max(_STEPS_PER_SAMPLE, trainer.steps / _SAMPLES)
            if step.progress == 1 or len(recent) >= steps_per_point:
                for curve, value in zip(("loss", "kept"), np.mean(recent, 0), strict=True):
                    self.report(CurvePoint(curve, self._steps_done + trainer.steps, float(value)))
                recent.clear()
