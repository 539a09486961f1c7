"""Marks a model on rows that it never learned from, against looks that never taught it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..matching.matcher import Matcher, Matches
from ..matching.refinement import Refiner
from .teacher import SURE, Look, consensus, look_at
from .tiles import TilePair

_REFEREES = (Look(0.9, True), Look(0.6, False, True), Look(0.4, True))
_CONTEXT = 16  # rows that the matcher sees on each side of the held-out ones
_TOLERANCE = 2.0  # pixels
_CAUTIONS = -0.75, 2.25  # in logits of confidence
_BISECTIONS = 5
JUDGING_COST = _BISECTIONS + 4  # in markings
# Percentage points. The first must be worth the fine accuracy that learning can cost unseen.
_LEAST_GAIN, _LEAST_LATER_GAIN = 5, 0.5
_USUAL_MISSES = 1.5  # points, even on imagery that matches well
# New matches lie on hard ground, where the referees fail to confirm many that are right.
_DOUBT_PER_GAIN = 0.2


class Exam(NamedTuple):
    """A tile's held-out rows, and what the referees find in them."""

    images: Tensor  # [2,H,W], with context
    search: tuple[int, int]
    marked: Tensor  # [H,W]: the held-out pixels with data
    votes: Tensor  # [referees,2,2,H,W]: disparity and confidence of both views
    disparity: Tensor  # [H,W]; NaN where the referees are not sure

    @classmethod
    def set_by(cls, referee: Matcher, tile: TilePair) -> Exam:
        top = max(tile.held.start - _CONTEXT, 0)
        images = tile.images[:, top : tile.held.stop + _CONTEXT].clone()
        marked = (tile.images[0].isfinite() & ~tile.taught())[top : top + images.shape[1]]
        votes = _votes(referee, images, tile.search)
        return cls(images, tile.search, marked, votes, _ruling(votes, marked))

    def joined_by(self, student: Matcher) -> Exam:
        """Where the parent's looks are unsure, the student's vote too.

        Alone, the parent would call every match that it cannot find itself doubtful.
        """
        votes = torch.cat([self.votes, _votes(student, self.images, self.search)])
        joint = _ruling(votes, self.marked)
        return self._replace(disparity=joint.where(self.disparity.isnan(), self.disparity))


def _votes(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> Tensor:
    return torch.stack([torch.stack(look_at(matcher, images, search, each)) for each in _REFEREES])


def _ruling(votes: Tensor, marked: Tensor) -> Tensor:
    scales = [look.scale for look in _REFEREES] * (len(votes) // len(_REFEREES))
    labels = consensus([Matches(*vote) for vote in votes], scales)
    return labels.disparity[0].where(marked & (labels.trust[0] > SURE), torch.nan)


class Marks(NamedTuple):
    """In percent."""

    kept: float  # of the held-out pixels
    confirmed: float  # of the held-out pixels: kept, and the referees agree
    doubtful: float  # of the kept pixels: the referees are unsure, or find another disparity

    def is_as_reliable(self, other: Marks) -> bool:
        gain = max(self.confirmed - other.confirmed, 0)
        return self.doubtful <= other.doubtful + _DOUBT_PER_GAIN * gain

    def beats(self, other: Marks, proven: bool = False) -> bool:
        """A smaller gain counts once a round has `proven` that this imagery rewards learning."""
        least = _LEAST_LATER_GAIN if proven else _LEAST_GAIN
        return self.confirmed >= other.confirmed + least and self.is_as_reliable(other)


def mark(matcher: Matcher, exams: Sequence[Exam]) -> Marks:
    pixels = kept = confirmed = 0
    for exam in exams:
        disparity = matcher.match(exam.images[0], exam.images[1], exam.search).disparity
        pixels += int(exam.marked.sum())
        kept += int(disparity[exam.marked].isfinite().sum())
        confirmed += int(((disparity - exam.disparity).abs() <= _TOLERANCE).sum())
    doubtful = (kept - confirmed) / max(kept, 1)
    return Marks(100 * kept / pixels, 100 * confirmed / pixels, 100 * doubtful)


def pixel_counts(exams: Sequence[Exam]) -> tuple[int, int]:
    """The held-out pixels that the referees are sure of, and all of them."""
    sure = sum(int(exam.disparity.isfinite().sum()) for exam in exams)
    return sure, sum(int(exam.marked.sum()) for exam in exams)


def room_to_improve(exams: Sequence[Exam], marks: Marks) -> float:
    """The points of sure matches that the model misses, beyond the usual."""
    sure, pixels = pixel_counts(exams)
    return 100 * sure / pixels - marks.confirmed - _USUAL_MISSES


def recalibrate(matcher: Matcher, exams: Sequence[Exam], before: Marks) -> Marks:
    """Sets the model's confidence so that what it keeps is as reliable as before; its new marks.

    A model grows bold on its own labels, which would make results denser but less right.
    """
    refiner = matcher.model.stages[-1].refiner
    if not isinstance(refiner, Refiner):
        return mark(matcher, exams)
    bias = refiner.logits.bias.data
    trained, (too_little, enough), reliable = bias.clone(), _CAUTIONS, None
    for _ in range(_BISECTIONS):
        caution = (too_little + enough) / 2
        bias.copy_(trained - caution)
        if (marks := mark(matcher, exams)).is_as_reliable(before):
            enough, reliable = caution, marks
        else:
            too_little = caution
    bias.copy_(trained - enough)
    return reliable or mark(matcher, exams)
