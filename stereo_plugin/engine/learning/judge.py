"""Marks a model on rows that it never learned from, against looks that never taught it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from ..matching.matcher import CONFIDENCE_THRESHOLD, Matcher
from ..matching.refinement import Refiner
from .teacher import SURE, Look, agreed_labels
from .tiles import TilePair

_REFEREES = (Look(0.9, True), Look(0.6, False, True), Look(0.4, True))
_CONTEXT = 16  # rows that the matcher sees on each side of the held-out ones
_TOLERANCE = 2.0  # pixels
_STRICTEST = 0.95  # the highest confidence that a recalibration may move to the threshold
_LEAST_GAIN, _MOST_NEW_DOUBT = 1.5, 0.1  # percentage points


class Exam(NamedTuple):
    """A tile's held-out rows, and what the referees find in them."""

    images: Tensor  # [2,H,W], with context
    search: tuple[int, int]
    marked: Tensor  # [H,W]: the held-out pixels with data
    disparity: Tensor  # [H,W]; NaN where the referees are not sure

    @classmethod
    def set_by(cls, referee: Matcher, tile: TilePair) -> Exam:
        top = max(tile.held.start - _CONTEXT, 0)
        images = tile.images[:, top : tile.held.stop + _CONTEXT].clone()
        marked = (tile.images[0].isfinite() & ~tile.taught())[top : top + images.shape[1]]
        labels = agreed_labels(referee, images, tile.search, _REFEREES)
        sure = marked & (labels.trust[0] > SURE)
        return cls(images, tile.search, marked, labels.disparity[0].where(sure, torch.nan))


class Marks(NamedTuple):
    """In percent."""

    kept: float  # of the held-out pixels
    confirmed: float  # of the held-out pixels: kept, and the referees agree
    doubtful: float  # of the kept pixels: the referees are unsure, or find another disparity

    def beats(self, other: Marks) -> bool:
        return (
            self.confirmed >= other.confirmed + _LEAST_GAIN
            and self.doubtful <= other.doubtful + _MOST_NEW_DOUBT
        )


class Answers(NamedTuple):
    """Of every held-out pixel, the surest first."""

    confidence: Tensor
    confirmed: Tensor

    @classmethod
    def of(cls, matcher: Matcher, exams: Sequence[Exam]) -> Answers:
        parts = []
        for exam in exams:
            found = matcher.match(exam.images[0], exam.images[1], exam.search, threshold=0)
            confirmed = (found.disparity - exam.disparity).abs() <= _TOLERANCE
            parts.append((found.confidence[exam.marked], confirmed[exam.marked]))
        confidence, confirmed = map(torch.cat, zip(*parts, strict=True))
        order = confidence.argsort(descending=True, stable=True)
        return cls(confidence[order], confirmed[order])

    def marks(self, threshold: float = CONFIDENCE_THRESHOLD) -> Marks:
        kept, pixels = int((self.confidence > threshold).sum()), len(self.confidence)
        confirmed = int(self.confirmed[:kept].sum())
        doubtful = (kept - confirmed) / max(kept, 1)
        return Marks(100 * kept / pixels, 100 * confirmed / pixels, 100 * doubtful)

    def threshold_for(self, doubtful: float) -> float:
        """The lowest, from the usual one up, at which no more of the kept pixels are doubtful."""
        thresholds = np.arange(CONFIDENCE_THRESHOLD, _STRICTEST, 0.005).tolist()
        return next((t for t in thresholds if self.marks(t).doubtful <= doubtful), _STRICTEST)


def mark(matcher: Matcher, exams: Sequence[Exam]) -> Marks:
    return Answers.of(matcher, exams).marks()


def recalibrate(matcher: Matcher, exams: Sequence[Exam], before: Marks) -> Marks:
    """Lowers the model's confidence until what it keeps is as reliable as before; its new marks.

    A model grows bold on its own labels, which would make results denser but less right.
    """
    answers, refiner = Answers.of(matcher, exams), matcher.model.stages[-1].refiner
    if not isinstance(refiner, Refiner):
        return answers.marks()
    threshold = answers.threshold_for(before.doubtful)
    refiner.logits.bias.data -= logit(threshold) - logit(CONFIDENCE_THRESHOLD)
    return answers.marks(threshold)
