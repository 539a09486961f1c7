"""Validates a model on held-out ground, against a reference that did not teach it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..core.statistics import NMAD_PER_MAD
from ..matching.matcher import Matcher, Matches
from ..surface.fallback import with_fallback
from ..surface.hysteresis import DOUBTFUL, hysteresis_threshold
from .multi_view import wide_parts
from .pseudo_labels import RELIABLE_WEIGHT, PseudoLabels
from .tiles import TrainingTile

TOLERANCE, _BLUNDER = 0.75, 2.0  # pixels
# New matches lie on hard ground, where the reference fails to confirm many that are right.
_DOUBT_PER_GAIN = 0.2
_WATER = 31  # pixels; narrower areas without a match lie along walls
_SHORE = 24  # pixels from land
_LEAST_FILLED = 1.0  # percentage points of `kept`


class ValidationTile(NamedTuple):
    """The maps [H,W] are of the left view."""

    images: Tensor  # [2,H,W]
    search: tuple[int, int]
    is_for_dsm: bool  # and not for `match`, which keeps other matches
    disparity: Tensor  # the reference; NaN where it is not sure
    visible: Tensor  # those of its pixels that the other view shows
    no_match: Tensor

    @classmethod
    def of(cls, tile: TrainingTile, labels: PseudoLabels, is_for_dsm: bool) -> ValidationTile:
        is_sure = (labels.weight[0] > RELIABLE_WEIGHT) & tile.images[0].isfinite()
        disparity = labels.disparity[0].where(is_sure, torch.nan)
        visible = disparity.isfinite() & (labels.visible[0] > RELIABLE_WEIGHT)
        return cls(*tile[:2], is_for_dsm, disparity, visible, is_sure & disparity.isnan())

    @property
    def scored(self) -> Tensor:
        return self.disparity.isfinite() | self.no_match

    def matched_by(self, matcher: Matcher) -> Tensor:
        """The disparities that the product would keep."""
        left, right = self.images
        if not self.is_for_dsm:
            return matcher.match(left, right, self.search).disparity
        found = matcher.match(left, right, self.search, threshold=DOUBTFUL)
        found = Matches(hysteresis_threshold(*found), found.confidence)
        return with_fallback(found, self.images, self.search, matcher).disparity


class ValidationMetrics(NamedTuple):
    """Shares are in percent."""

    kept: float  # of the pixels that have a reference and that both images show
    confirmed: float  # of those: kept, and within the tolerance
    doubtful: float  # of all kept pixels: blunders, and matches where nothing should match
    nmad: float  # in pixels
    false: float  # of all scored pixels: heights amid wide areas without a match, such as water
    shore: float  # the same along those areas' edges, which a gain on open water would hide

    def is_as_sure(self, other: ValidationMetrics) -> bool:
        leeway = _DOUBT_PER_GAIN * max(self.confirmed - other.confirmed, 0)
        return self.doubtful <= other.doubtful + leeway and self.nmad <= other.nmad

    def spares_water(self, other: ValidationMetrics) -> bool:
        return self.false <= other.false and self.shore <= other.shore

    def fills(self, other: ValidationMetrics) -> bool:
        return self.kept >= other.kept + _LEAST_FILLED

    def beats(self, other: ValidationMetrics) -> bool:
        is_as_reliable = self.is_as_sure(other) and self.spares_water(other)
        return self.confirmed > other.confirmed and is_as_reliable


def validate(matcher: Matcher, validation: Sequence[ValidationTile]) -> ValidationMetrics:
    kept, seen, on_water = [], [], np.zeros(2, int)
    for tile in validation:
        disparity = tile.matched_by(matcher)
        errors, is_kept = (disparity - tile.disparity).abs(), disparity.isfinite()
        kept.append(errors[is_kept & tile.scored])
        seen.append(errors[is_kept & tile.visible])
        if tile.is_for_dsm:
            is_false = is_kept.numpy() & wide_parts(tile.no_match.numpy(), _WATER)
            is_near_land = ndimage.maximum_filter(tile.visible.numpy(), 2 * _SHORE + 1)
            on_water += np.bincount(is_near_land[is_false], minlength=2)
    all_errors, visible_errors = np.concatenate(kept), np.concatenate(seen)
    visible = sum(int(tile.visible.sum()) for tile in validation)
    scored = sum(int(tile.scored.sum()) for tile in validation)
    return ValidationMetrics(
        _percent(len(visible_errors), visible),
        _percent(np.count_nonzero(visible_errors <= TOLERANCE), visible),
        _percent(np.count_nonzero(~(all_errors <= _BLUNDER)), len(all_errors)),
        NMAD_PER_MAD * float(np.median(visible_errors)) if len(visible_errors) else _BLUNDER,
        *(_percent(count, scored) for count in on_water),
    )


def _percent(part: int | np.integer, whole: int) -> float:
    return 100 * float(part) / max(whole, 1)
