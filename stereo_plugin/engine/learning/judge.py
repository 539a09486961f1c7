"""Marks a model on rows that it never learned from, against looks that never taught it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..matching.matcher import Matcher
from ..matching.refinement import Refiner
from .teacher import SURE, Look, agreed_labels
from .tiles import TilePair

_REFEREES = (Look(0.9, True), Look(0.6, False, True), Look(0.4, True))
_CONTEXT = 16  # rows that the matcher sees on each side of the held-out ones
_TOLERANCE = 2.0  # pixels
_MOST_CAUTION = 3.0  # in logits of confidence
MOST_MARKINGS = 6  # that a recalibration takes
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


def mark(matcher: Matcher, exams: Sequence[Exam]) -> Marks:
    pixels = kept = confirmed = 0
    for exam in exams:
        disparity = matcher.match(exam.images[0], exam.images[1], exam.search).disparity
        pixels += int(exam.marked.sum())
        kept += int(disparity[exam.marked].isfinite().sum())
        confirmed += int(((disparity - exam.disparity).abs() <= _TOLERANCE).sum())
    doubtful = (kept - confirmed) / max(kept, 1)
    return Marks(100 * kept / pixels, 100 * confirmed / pixels, 100 * doubtful)


def recalibrate(matcher: Matcher, exams: Sequence[Exam], before: Marks) -> Marks:
    """Lowers the model's confidence until what it keeps is as reliable as before; its new marks.

    A model grows bold on its own labels, which would make results denser but less right.
    """
    marks, refiner = mark(matcher, exams), matcher.model.stages[-1].refiner
    if marks.doubtful <= before.doubtful or not isinstance(refiner, Refiner):
        return marks
    bias = refiner.logits.bias.data
    bold, found = bias.clone(), (0.0, marks)
    too_little, enough = 0.0, _MOST_CAUTION
    for _ in range(MOST_MARKINGS - 1):
        caution = (too_little + enough) / 2
        bias.copy_(bold - caution)
        marks = mark(matcher, exams)
        if marks.doubtful <= before.doubtful:
            enough, found = caution, (caution, marks)
        else:
            too_little = caution
    bias.copy_(bold - found[0])
    return found[1]
