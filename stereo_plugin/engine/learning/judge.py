"""Marks a model on rows that it never learned from, against looks that never taught it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..matching.matcher import Matcher
from .teacher import SURE, Look, agreed_labels
from .tiles import TilePair

_REFEREES = (Look(0.9, True), Look(0.6, False, True), Look(0.4, True))
_CONTEXT = 16  # rows that the matcher sees on each side of the held-out ones
_TOLERANCE = 2.0  # pixels
_LEAST_GAIN, _MOST_NEW_DOUBT = 0.5, 0.1  # percentage points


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
    doubtful: float  # of the kept pixels: the referees are sure of another disparity

    def beats(self, other: Marks) -> bool:
        return (
            self.confirmed >= other.confirmed + _LEAST_GAIN
            and self.doubtful <= other.doubtful + _MOST_NEW_DOUBT
        )


def mark(matcher: Matcher, exams: Sequence[Exam]) -> Marks:
    counts = torch.zeros(4)
    for exam in exams:
        disparity = matcher.match(exam.images[0], exam.images[1], exam.search).disparity.cpu()
        error = (disparity - exam.disparity).abs()
        masks = (
            exam.marked,
            exam.marked & disparity.isfinite(),
            error <= _TOLERANCE,
            error > _TOLERANCE,
        )
        counts += torch.stack([mask.sum() for mask in masks])
    pixels, kept, confirmed, doubtful = counts.tolist()
    return Marks(100 * kept / pixels, 100 * confirmed / pixels, 100 * doubtful / max(kept, 1))
