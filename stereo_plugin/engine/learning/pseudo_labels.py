"""Pseudo-labels: a model's own matches, where an ensemble of test-time augmentations agrees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..matching.backends.torch_backend import other_view, partner_columns
from ..matching.layers import neighbours, resampled
from ..matching.matcher import CONFIDENCE_THRESHOLD, Matcher, Matches
from .tiles import TrainingTile

RELIABLE_WEIGHT = 0.5  # from which a pseudo-label counts as a reliable match
_PUBLISHED_TOLERANCE = 0.9  # pixels, between the left and the right view
_TOLERANCE, _LEFT_RIGHT_TOLERANCE, _SAME_SURFACE = 1.5, 2.5, 3  # pixels
_HALF_WINDOW = [(y, x) for y in range(-6, 7, 3) for x in range(-6, 7, 3) if (y, x) > (0, 0)]
_UNSURE, _SURE = 0.6, 0.85  # confidence
_LEAST_LABEL_WEIGHT = 0.2
_LEAST_VOTE = 0.01  # unsure predictions rarely agree by chance, so they count too


class Augmentation(NamedTuple):
    """A test-time augmentation of a pair. Different ones lead to different mistakes."""

    scale: float = 1
    upside_down: bool = False
    equalised: bool = False  # spreads the greys of deep shadow


class PseudoLabels(NamedTuple):
    """[2,H,W] for the left and the right view, on the CPU."""

    disparity: Tensor  # NaN where there is no label
    visible: Tensor  # the chance that the other view shows the point; 0 also means "no match"
    weight: Tensor  # how much those two count, from 0 to 1
    missed: Tensor  # 1 where the pair's own match does not agree with it

    def reliable_in(self, tile: TrainingTile) -> Tensor:
        """The left pixels [H,W] that training may use and that have a reliable label."""
        return tile.trainable() & (self.visible[0] * self.weight[0] > RELIABLE_WEIGHT)

    def added_to(self, earlier: PseudoLabels) -> PseudoLabels:
        """Earlier labels stay, half as sure, where there is no new one."""
        missing = self.disparity.isnan()
        return self._replace(
            disparity=earlier.disparity.where(missing, self.disparity),
            visible=(earlier.visible / 2).where(missing, self.visible),
        )


_LABELLING_ENSEMBLE = (
    Augmentation(),
    Augmentation(0.7, True, True),
    Augmentation(0.5),
    Augmentation(0.33, True, True),
    Augmentation(0.25),
)
_VALIDATING_ENSEMBLE = (
    Augmentation(0.9, True),
    Augmentation(0.6, False, True),
    Augmentation(0.4, True),
)


class _RawMatcher(Matcher):
    """Gives the networks' own confidence.

    The matcher lowers it in regions that hardly match, and those are where labels are needed
    most. Here the ensemble guards against chance matches instead.
    """

    def match_tiles(self, images: Tensor, search: tuple[int, int], threshold: float) -> Matches:
        with self.backend.networks(len(images) // 2):
            disparity, logit = self.model(images, search, self.backend)
        both = (images + at_partners(images, disparity.repeat(2, 1, 1)))[: len(disparity)]
        seen = both.isfinite() & (disparity >= search[0] - 1) & (disparity <= search[1] + 1)
        return Matches(disparity.where(seen, torch.nan), logit.sigmoid() * seen)


def left_right_labels(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> PseudoLabels:
    """The published labels: all that pass the left-right check."""
    disparity = match_augmented(matcher, images, search, Augmentation()).disparity
    passed = (at_partners(disparity, disparity) - disparity).abs() < _PUBLISHED_TOLERANCE
    weight, missed = torch.ones_like(disparity), torch.zeros_like(disparity)
    return PseudoLabels(disparity.where(passed, torch.nan), passed.float(), weight, missed)


def ensemble_labels(
    matcher: Matcher,
    images: Tensor,
    search: tuple[int, int],
    ensemble: Sequence[Augmentation] = _LABELLING_ENSEMBLE,
) -> PseudoLabels:
    predictions = [match_augmented(matcher, images, search, each) for each in ensemble]
    return consensus(predictions, [each.scale for each in ensemble])


def validation_labels(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> PseudoLabels:
    """From an ensemble that shares no member with the one that teaches."""
    return ensemble_labels(matcher, images, search, _VALIDATING_ENSEMBLE)


def consensus(predictions: Sequence[Matches], scales: Sequence[float]) -> PseudoLabels:
    """The disparity with the most support. The first prediction is the finest."""
    disparities, confidences = map(torch.stack, zip(*predictions, strict=True))
    scale = torch.tensor(scales).view(-1, 1, 1, 1)
    weights = (confidences.square() + _LEAST_VOTE) * scale * disparities.isfinite()

    def agreeing(disparity: Tensor) -> Tensor:
        return (disparities - disparity).abs() <= _TOLERANCE / scale.sqrt()

    supports = torch.stack([(weights * agreeing(each)).sum(0) for each in disparities])
    support, winner = supports.max(0)
    inliers = agreeing(disparities.gather(0, winner[None]))
    precision = weights * scale * inliers
    disparity = (precision * disparities.nan_to_num(0)).sum(0) / precision.sum(0)
    disparity += _roughness(disparity) * (confidences[0].square() - 1)
    # Coarser sizes round off edges, so they teach only where the finest is unsure.
    trust = ((confidences[0] - _UNSURE) / (_SURE - _UNSURE)).clamp(0, 1)
    disparity = disparity.lerp(disparities[0].nan_to_num(0), trust)

    any_is_right = 1 - (1 - confidences * inliers).prod(0)
    passed = (at_partners(disparity, disparity) - disparity).abs() <= _LEFT_RIGHT_TOLERANCE
    chance = (any_is_right * support / weights.sum(0)).nan_to_num(0) * passed
    disparity = disparity.where(chance > _LEAST_LABEL_WEIGHT, torch.nan)
    is_found = ((disparities[0] - disparity).abs() < 1) & (confidences[0] > CONFIDENCE_THRESHOLD)
    missed = (disparity.isfinite() & ~is_found).float()
    return PseudoLabels(disparity, chance, torch.ones_like(chance), missed)


def match_augmented(
    matcher: Matcher, images: Tensor, search: tuple[int, int], augmentation: Augmentation
) -> Matches:
    """Both views' matches [2,H,W], sure or not, in the pixels of `images`."""
    shape = images.shape[1:]
    if augmentation.equalised:
        images = torch.stack([_equalised(image) for image in images])
    size = [max(round(augmentation.scale * side), 1) for side in shape]
    if augmentation.scale != 1:
        images = functional.interpolate(images[None], size, mode="bilinear", antialias=True)[0]
    flips = [-2] * augmentation.upside_down
    left, right = images.flip(flips)
    ratio = size[1] / shape[1]
    search = math.floor(search[0] * ratio), math.ceil(search[1] * ratio)
    raw = _RawMatcher(matcher.model, matcher.device, matcher.backend)
    forth = raw.match(left, right, search)
    # In a mirror the views change places.
    back = raw.match(right.flip(1), left.flip(1), search)
    maps = torch.stack([torch.stack(forth), torch.stack(back).flip(-1)], 1).flip(flips).cpu()
    if augmentation.scale != 1:
        maps = resampled(maps, shape)
    return Matches(maps[0] / ratio, maps[1])


def at_partners(values: Tensor, disparity: Tensor) -> Tensor:
    """The other view's values [N,H,W] where each pixel lands; NaN outside it."""
    columns = partner_columns(disparity).round()
    inside = columns.nan_to_num(0).clamp(0, disparity.shape[2] - 1)
    return other_view(values).gather(2, inside.long()).where(inside == columns, torch.nan)


def _equalised(image: Tensor) -> Tensor:
    """Each grey by its rank, along a curve of few pieces that leaves no steps."""
    knots = image[::3, ::3].nanquantile(torch.linspace(0, 1, 9))
    widths = knots.diff().clamp(min=float(knots[-1] - knots[0]) / 100 + 1e-12)
    pieces = [
        (image.clamp(a, b) - a) / w for a, b, w in zip(knots, knots[1:], widths, strict=False)
    ]
    return torch.stack(pieces).sum(0)


def _roughness(disparity: Tensor) -> Tensor:
    """Each disparity less that of its surface around. Opposite neighbours cancel any slope."""
    ahead = neighbours(disparity, _HALF_WINDOW)
    behind = neighbours(disparity, [(-y, -x) for y, x in _HALF_WINDOW])
    residuals = disparity[:, None] - (ahead + behind) / 2
    near = residuals.abs() < _SAME_SURFACE
    return residuals.where(near, 0).sum(1) / (near.sum(1) + 0.5)
