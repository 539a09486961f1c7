"""Rounds of self-learning: label, train, judge, and go on from the better model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...protocol.events import CurvePoint, Progress, Report
from ...protocol.messages import Message
from ..matching.matcher import Matcher
from ..matching.model import Model
from .judge import JUDGING_COST, Exam, Marks, mark, pixel_counts, recalibrate, room_to_improve
from .recipes import Recipe
from .teacher import SURE, Labels
from .tiles import TilePair
from .training import Budget, Trainer

_LABELLING_SHARE = 0.35  # of a round's time; tiles that are not reached by then are left out
_FEWEST_MATCHES, _LEAST_SHARE = 2000, 0.05  # of the held-out pixels
_CHECKPOINT_SECONDS = 10
_STEPS_PER_SAMPLE = 5
_STEPS_PER_POINT, _FEWEST_STEPS = 80, 20  # of a thrifty round, by its room to improve


class TooFewMatches(Exception):
    """The imagery gives nothing to learn from."""


class Notebook(Protocol):
    """What outlasts an interruption: tensors and plain values, and the time spent."""

    def seconds(self) -> float: ...
    def read(self, name: str) -> Any: ...
    def write(self, name: str, value: Any) -> None: ...


class Round(NamedTuple):
    model: Model
    steps: int
    before: Marks
    after: Marks
    helped: bool


class _Material(NamedTuple):
    """One entry for each of the first tiles; no labels if the recipe needs none."""

    labels: list[Labels]
    exams: list[Exam]
    marks: Marks
    seconds: float  # that marking a model takes


@dataclass
class Course:
    best: Matcher
    tiles: Sequence[TilePair]
    recipe: Recipe
    seed: int
    notebook: Notebook
    report: Report
    referee: Matcher | None = None  # in place of a model that cannot match yet
    thrifty: bool = False  # shortens the rounds that have little to gain
    _steps_done: int = field(default=0, init=False)

    def rounds(self, count: int, budget: Budget) -> Iterator[Round]:
        """A round that does not help is tried again on the same labels, at half the rate."""
        material: _Material | None = None
        optimiser, is_stale, proven = self.recipe.optimiser, True, False
        for number in range(1, count + 1):
            now, left = self.notebook.seconds(), count - number + 1
            seconds = (budget.seconds - now) / left
            if is_stale or material is None:
                earlier = material.labels if material else []
                material = self._material(number, earlier, now + _LABELLING_SHARE * seconds)
            seconds -= self.notebook.seconds() - now + JUDGING_COST * material.seconds
            steps = np.ceil((budget.steps - self._steps_done) / left)
            if self.thrifty and not proven:
                room = room_to_improve(material.exams, material.marks)
                steps = min(steps, max(round(_STEPS_PER_POINT * room), _FEWEST_STEPS))
            student = Matcher(deepcopy(self.best.model), self.best.device, self.best.kernels)
            trainer = Trainer(student.model, optimiser, (self.seed, number))
            self._train(number, trainer, student, material, Budget(steps, max(seconds, 1e-3)))
            self._steps_done += trainer.steps

            before, after = self._judged(student, material.exams)
            done = Round(student.model, trainer.steps, before, after, after.beats(before, proven))
            if is_stale := done.helped:
                self.best, proven = student, True
            elif not optimiser.plain:
                optimiser = replace(optimiser, rate=optimiser.rate / 2)
            yield done

    def _judged(self, student: Matcher, exams: list[Exam]) -> tuple[Marks, Marks]:
        """The marks of the best model so far, and the student's."""
        exams = [exam.joined_by(student) for exam in exams]
        before = mark(self.best, exams)
        if self.recipe.recalibrates:
            return before, recalibrate(student, exams, before)
        return before, mark(student, exams)

    def _material(self, number: int, earlier: list[Labels], deadline: float) -> _Material:
        name = f"labels_{number}"
        if stored := self.notebook.read(name):
            labels, exams, marks, seconds = stored
            labels, exams = [Labels(*each) for each in labels], [Exam(*each) for each in exams]
            return _Material(labels, exams, Marks(*marks), seconds)

        labels, exams = [], []
        stage = Message("Round {number}: finding reliable matches", number=number)
        for index, tile in enumerate(self.tiles):
            self.report(Progress(stage, index, len(self.tiles)))
            exams.append(Exam.set_by(self.referee or self.best, tile))
            if self.recipe.label:
                new = self.recipe.label(self.best, tile.images, tile.search)
                labels.append(new.added_to(earlier[index]) if index < len(earlier) else new)
            if self.notebook.seconds() > deadline and self._suffice(labels, exams):
                break
        if not self._suffice(labels, exams):
            raise TooFewMatches
        start = self.notebook.seconds()
        marks, seconds = mark(self.best, exams), self.notebook.seconds() - start
        plain = [list(map(tuple, labels)), list(map(tuple, exams)), tuple(marks), seconds]
        self.notebook.write(name, plain)
        return _Material(labels, exams, marks, seconds)

    def _suffice(self, labels: list[Labels], exams: list[Exam]) -> bool:
        sure, pixels = pixel_counts(exams)
        counts = [sure]
        if labels:
            taught = zip(self.tiles, labels, strict=False)
            counts.append(sum(int((t.taught() & (own.trust[0] > SURE)).sum()) for t, own in taught))
        return min(counts) >= max(_FEWEST_MATCHES, _LEAST_SHARE * pixels)

    def _train(
        self, number: int, trainer: Trainer, student: Matcher, material: _Material, budget: Budget
    ) -> None:
        name, stage = f"training_{number}", Message("Round {number}: learning", number=number)
        if stored := self.notebook.read(name):
            budget = Budget(*stored[0])
            trainer.restore(stored[1])
        tiles = self.tiles[: len(material.labels) or None]
        lesson = self.recipe.lesson(student, tiles, material.labels)
        saved, recent = trainer.seconds, []
        for step in trainer.run(lesson, budget, self.notebook.seconds):
            if step.progress == 1 or trainer.seconds - saved > _CHECKPOINT_SECONDS:
                self.notebook.write(name, [list(map(float, budget)), trainer.state()])
                saved = trainer.seconds
            self.report(Progress(stage, step.progress, 1))
            recent.append((step.loss, 100 * step.kept))
            # Ever fewer points, so that a long run's curve stays short and smooth.
            if step.progress == 1 or len(recent) >= max(_STEPS_PER_SAMPLE, trainer.steps / 100):
                for curve, value in zip(("loss", "kept"), np.mean(recent, 0), strict=True):
                    self.report(CurvePoint(curve, self._steps_done + trainer.steps, float(value)))
                recent.clear()
