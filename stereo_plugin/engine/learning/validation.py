"""Validates a model on held-out rows, against an ensemble that made none of its labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..matching.matcher import Matcher, Matches
from .pseudo_labels import RELIABLE_WEIGHT, Augmentation, consensus, match_augmented
from .tiles import TrainingTile

_ENSEMBLE = (Augmentation(0.9, True), Augmentation(0.6, False, True), Augmentation(0.4, True))
_CONTEXT = 16  # rows that the matcher sees on each side of the held-out ones
_TOLERANCE = 2.0  # pixels
_BIAS_REDUCTIONS = -0.75, 2.25  # in logits of confidence
_BISECTIONS = 5
VALIDATIONS_PER_ROUND = _BISECTIONS + 4
# Percentage points. The first is high, as validation cannot see a loss of sub-pixel accuracy.
_LEAST_GAIN, _LEAST_LATER_GAIN = 5, 0.5
_USUAL_MISSES = 1.5  # points, even on imagery that matches well
# New matches lie on hard ground, where the ensemble fails to confirm many that are right.
_DOUBT_PER_GAIN = 0.2


class ValidationTile(NamedTuple):
    """A tile's held-out rows, and what the ensemble finds in them."""

    images: Tensor  # [2,H,W], with context
    search: tuple[int, int]
    scored: Tensor  # [H,W]: the held-out pixels with data
    predictions: Tensor  # [members,2,2,H,W]: disparity and confidence of both views
    disparity: Tensor  # [H,W]; NaN where the ensemble is not sure

    @classmethod
    def labelled_by(cls, teacher: Matcher, tile: TrainingTile) -> ValidationTile:
        top = max(tile.held_out.start - _CONTEXT, 0)
        images = tile.images[:, top : tile.held_out.stop + _CONTEXT].clone()
        scored = (tile.images[0].isfinite() & ~tile.trainable())[top : top + images.shape[1]]
        predictions = _predictions(teacher, images, tile.search)
        return cls(images, tile.search, scored, predictions, _reference(predictions, scored))

    def joined_by(self, student: Matcher) -> ValidationTile:
        """Adds the student to the ensemble, for the pixels where the parent's is unsure.

        Alone, the parent would call every match that it cannot find itself doubtful.
        """
        predictions = torch.cat([self.predictions, _predictions(student, self.images, self.search)])
        joint = _reference(predictions, self.scored)
        return self._replace(disparity=joint.where(self.disparity.isnan(), self.disparity))


def _predictions(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> Tensor:
    return torch.stack(
        [torch.stack(match_augmented(matcher, images, search, each)) for each in _ENSEMBLE]
    )


def _reference(predictions: Tensor, scored: Tensor) -> Tensor:
    scales = [augmentation.scale for augmentation in _ENSEMBLE] * (
        len(predictions) // len(_ENSEMBLE)
    )
    labels = consensus([Matches(*prediction) for prediction in predictions], scales)
    return labels.disparity[0].where(scored & (labels.weight[0] > RELIABLE_WEIGHT), torch.nan)


class ValidationMetrics(NamedTuple):
    """In percent."""

    kept: float  # of the held-out pixels
    confirmed: float  # of the held-out pixels: kept, and the ensemble agrees
    doubtful: float  # of the kept pixels: the ensemble is unsure, or finds another disparity

    def is_as_reliable(self, other: ValidationMetrics) -> bool:
        gain = max(self.confirmed - other.confirmed, 0)
        return self.doubtful <= other.doubtful + _DOUBT_PER_GAIN * gain

    def beats(self, other: ValidationMetrics, proven: bool = False) -> bool:
        """A smaller gain counts once a round has `proven` that this imagery rewards learning."""
        least = _LEAST_LATER_GAIN if proven else _LEAST_GAIN
        return self.confirmed >= other.confirmed + least and self.is_as_reliable(other)


def validate(matcher: Matcher, validation: Sequence[ValidationTile]) -> ValidationMetrics:
    pixels = kept = confirmed = 0
    for tile in validation:
        disparity = matcher.match(tile.images[0], tile.images[1], tile.search).disparity
        pixels += int(tile.scored.sum())
        kept += int(disparity[tile.scored].isfinite().sum())
        confirmed += int(((disparity - tile.disparity).abs() <= _TOLERANCE).sum())
    doubtful = (kept - confirmed) / max(kept, 1)
    return ValidationMetrics(100 * kept / pixels, 100 * confirmed / pixels, 100 * doubtful)


def pixel_counts(validation: Sequence[ValidationTile]) -> tuple[int, int]:
    """The held-out pixels that the ensemble is sure of, and all of them."""
    sure = sum(int(tile.disparity.isfinite().sum()) for tile in validation)
    return sure, sum(int(tile.scored.sum()) for tile in validation)


def room_to_improve(validation: Sequence[ValidationTile], metrics: ValidationMetrics) -> float:
    """The points of sure matches that the model misses, beyond the usual."""
    sure, pixels = pixel_counts(validation)
    return 100 * sure / pixels - metrics.confirmed - _USUAL_MISSES


def recalibrate(
    matcher: Matcher, validation: Sequence[ValidationTile], before: ValidationMetrics
) -> ValidationMetrics:
    """Sets the model's confidence so that what it keeps is as reliable as before; validates it.

    Self-training makes a model overconfident, which gives denser but less accurate results.
    """
    if (bias := matcher.model.confidence_bias()) is None:
        return validate(matcher, validation)
    trained, (too_little, enough), reliable = bias.clone(), _BIAS_REDUCTIONS, None
    for _ in range(_BISECTIONS):
        reduction = (too_little + enough) / 2
        bias.copy_(trained - reduction)
        if (metrics := validate(matcher, validation)).is_as_reliable(before):
            enough, reliable = reduction, metrics
        else:
            too_little = reduction
    bias.copy_(trained - enough)
    return reliable or validate(matcher, validation)
