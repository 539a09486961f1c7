"""Chooses among a trained model, its average with its parent, and more cautious copies of them."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch

from ..matching.matcher import Matcher
from .validation import ValidationMetrics, ValidationTile, validate

_SHARES = 1, 0.6  # of the student's weights; the rest are the parent's
_CAUTIONS = 0.4, 0.8, 1.4  # by which the logit of the confidence is lowered
VALIDATIONS = len(_SHARES) + len(_CAUTIONS)


class Variant(NamedTuple):
    matcher: Matcher
    metrics: ValidationMetrics


def best_variant(
    student: Matcher,
    parent: Matcher,
    validation: Sequence[ValidationTile],
    before: ValidationMetrics,
) -> Variant:
    """One that beats the parent's metrics, `before`, if any does.

    Training makes a model bolder, so its confidence is lowered until it is as reliable again.
    """

    def variant(share: float, caution: float = 0) -> Variant:
        matcher = blended(student, parent, share, caution)
        return Variant(matcher, validate(matcher, validation))

    variants = {share: variant(share) for share in _SHARES}
    share = max(
        variants, key=lambda s: (variants[s].metrics.beats(before), variants[s].metrics.confirmed)
    )
    best = variants[share]
    for caution in _CAUTIONS if student.model.confidence_bias() is not None else ():
        if best.metrics.is_as_reliable(before) or best.metrics.confirmed <= before.confirmed:
            break
        best = variant(share, caution)
    return best


@torch.no_grad()
def blended(student: Matcher, parent: Matcher, share: float, caution: float = 0) -> Matcher:
    model = deepcopy(student.model)
    for own, earlier in zip(model.parameters(), parent.model.parameters(), strict=True):
        own.lerp_(earlier, 1 - share)
    if (bias := model.confidence_bias()) is not None:
        bias -= caution
    return student.with_model(model)
