"""Chooses among a trained model, its average with its parent, and more cautious copies of them."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import torch

from ..matching.matcher import Matcher
from .validation import ValidationMetrics, ValidationTile, validate

_SHARES = 1, 0.6  # of the student's weights; the rest are the parent's
_CAUTIONS = 0.4, 0.8, 1.4  # by which the logit of the confidence is lowered
_SUPPORT_STEP = 0.15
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

    Training makes a model bolder, so its confidence is lowered until it is as sure again. If it
    reaches further onto water, it must find more support, which costs less on land.
    """

    def variant(share: float, caution: float = 0, support: float = 0) -> Variant:
        matcher = blended(student, parent, share, caution, support)
        return Variant(matcher, validate(matcher, validation))

    variants = {share: variant(share) for share in _SHARES}
    share = max(
        variants, key=lambda s: (variants[s].metrics.beats(before), variants[s].metrics.confirmed)
    )
    best, caution, support, cautions = variants[share], 0.0, 0.0, iter(_CAUTIONS)
    for _ in _CAUTIONS if student.model.confidence_bias() is not None else ():
        if best.metrics.beats(before) or best.metrics.confirmed <= before.confirmed:
            break
        if not best.metrics.is_as_sure(before):
            caution = next(cautions)
        if not best.metrics.spares_water(before):
            support += _SUPPORT_STEP
        best = variant(share, caution, support)
    return best


@torch.no_grad()
def blended(
    student: Matcher, parent: Matcher, share: float, caution: float = 0, support: float = 0
) -> Matcher:
    model = deepcopy(student.model)
    full_support = min(model.architecture.full_support + support, 1)
    model.architecture = replace(model.architecture, full_support=full_support)
    for own, earlier in zip(model.parameters(), parent.model.parameters(), strict=True):
        own.lerp_(earlier, 1 - share)
    if (bias := model.confidence_bias()) is not None:
        bias -= caution
    return student.with_model(model)
