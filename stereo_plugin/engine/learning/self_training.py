"""Rounds of self-training: pseudo-label, train, validate, and go on from the better model."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...protocol.events import CurvePoint, Progress, Report
from ...protocol.messages import Message
from ..matching.matcher import Matcher
from .pseudo_labels import PseudoLabels
from .recipes import Recipe
from .selection import VALIDATIONS, best_variant
from .teachers import LabelledTiles, Teacher
from .tiles import TrainingTile
from .trainer import Trainer, TrainingBudget
from .validation import ValidationMetrics, ValidationTile, validate

_LABELLING_SHARE = 0.3  # of a round's time; ground that is not reached by then is left out
_FEWEST_MATCHES, _LEAST_SHARE = 2000, 0.05  # of the held-out pixels
_CHECKPOINT_SECONDS = 10
_STEPS_PER_SAMPLE, _SAMPLES = 5, 100  # a point averages 5 steps, or a 100th of those so far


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
    pieces: int  # how many of the teacher's it saw


class _RoundData(NamedTuple):
    labelled: LabelledTiles
    pieces: int
    metrics: ValidationMetrics
    seconds: float  # that one validation takes

    def plain(self) -> list[Any]:
        tiles, labels, validation = self.labelled
        spans = [(*tile[:2], tile.held_out.start, tile.held_out.stop) for tile in tiles]
        maps = [list(map(tuple, each)) for each in (labels, validation)]
        return [spans, *maps, self.pieces, tuple(self.metrics), self.seconds]

    @classmethod
    def from_plain(cls, stored: list[Any]) -> "_RoundData":
        spans, labels, validation, pieces, metrics, seconds = stored
        labelled = LabelledTiles(
            [TrainingTile(images, search, range(*rows)) for images, search, *rows in spans],
            [PseudoLabels(*each) for each in labels],
            [ValidationTile(*each) for each in validation],
        )
        return cls(labelled, pieces, ValidationMetrics(*metrics), seconds)


@dataclass
class SelfTraining:
    best: Matcher
    teacher: Teacher
    recipe: Recipe
    seed: int
    store: CheckpointStore
    report: Report
    labelled: LabelledTiles = field(init=False)  # of the last round
    _steps_done: int = field(default=0, init=False)

    def rounds(self, count: int, budget: TrainingBudget) -> Iterator[RoundResult]:
        """A round that does not help is tried again on the same labels, at half the rate."""
        data: _RoundData | None = None
        optimiser, is_stale = self.recipe.optimiser, True
        for number in range(1, count + 1):
            now, left = self.store.seconds(), count - number + 1
            seconds = (budget.seconds - now) / left
            if is_stale or data is None:
                earlier = data.labelled.labels if data and self.recipe.accumulates else []
                data = self._prepare(number, earlier, now + _LABELLING_SHARE * seconds)
                self.labelled = data.labelled
            seconds -= self.store.seconds() - now + VALIDATIONS * data.seconds
            steps = np.ceil((budget.steps - self._steps_done) / left)
            student = self.best.with_model(deepcopy(self.best.model))
            trainer = Trainer(student, optimiser, (self.seed, number))
            self._train(number, trainer, TrainingBudget(steps, max(seconds, 1e-3)))
            self._steps_done += trainer.steps

            self.report(Progress(Message("Round {number}: validating", number=number), 0, 1))
            before, validation = data.metrics, data.labelled.validation
            if self.recipe.selects:
                student, after = best_variant(student, self.best, validation, before)
            else:
                after = validate(student, validation)
            if is_stale := self.recipe.keeps(before, after):
                self.best = student
            elif not optimiser.plain:
                optimiser = replace(optimiser, rate=optimiser.rate / 2)
            yield RoundResult(student, trainer.steps, before, after, is_stale, data.pieces)

    def _prepare(self, number: int, earlier: list[PseudoLabels], deadline: float) -> _RoundData:
        name = f"labels_{number}"
        if stored := self.store.read(name):
            return _RoundData.from_plain(stored)

        labelled, pieces = LabelledTiles([], [], []), 0
        stage = Message("Round {number}: finding reliable matches", number=number)
        while pieces < len(self.teacher):
            self.report(Progress(stage, pieces, len(self.teacher)))
            labelled, pieces = labelled.joined(self.teacher.label(self.best, pieces)), pieces + 1
            if self.store.seconds() > deadline and _suffice(labelled):
                break
        if not _suffice(labelled):
            raise TooFewMatches
        for index, (new, old) in enumerate(zip(labelled.labels, earlier, strict=False)):
            labelled.labels[index] = new.added_to(old)
        start = self.store.seconds()
        metrics = validate(self.best, labelled.validation)
        data = _RoundData(labelled, pieces, metrics, self.store.seconds() - start)
        self.store.write(name, data.plain())
        return data

    def _train(self, number: int, trainer: Trainer, budget: TrainingBudget) -> None:
        name, stage = f"training_{number}", Message("Round {number}: learning", number=number)
        if stored := self.store.read(name):
            budget = TrainingBudget(*stored[0])
            trainer.restore(stored[1])
        objective = self.recipe.objective(self.labelled.tiles, self.labelled.labels)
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


def _suffice(labelled: LabelledTiles) -> bool:
    """Whether there are enough reliable matches, both to learn from and to validate on."""
    tiles, labels, validation = labelled
    counts = [sum(int(tile.visible.sum()) for tile in validation)]
    if labels:
        counts.append(sum(int(each.sum()) for each in map(PseudoLabels.reliable_in, labels, tiles)))
    held_out = sum(int(tile.scored.sum()) for tile in validation)
    return bool(tiles) and min(counts) >= max(_FEWEST_MATCHES, _LEAST_SHARE * held_out)
