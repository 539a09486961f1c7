"""Labels without reference data: a model's own matches, where several looks at a pair agree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..matching.kernels.torch_form import other_view, partner_columns
from ..matching.layers import neighbours, resampled
from ..matching.matcher import Matcher, Matches

SURE = 0.5  # the trust from which a label counts as a reliable match
_PUBLISHED_TOLERANCE = 0.9  # pixels, between the left and the right view
_TOLERANCE, _LEFT_RIGHT_TOLERANCE, _SAME_SURFACE = 1.5, 2.5, 3  # pixels
_HALF_WINDOW = [(y, x) for y in range(-6, 7, 3) for x in range(-6, 7, 3) if (y, x) > (0, 0)]
_LEAST_TRUST = 0.2
_LEAST_WEIGHT = 0.01  # unsure looks rarely agree by chance, so they count too


class Look(NamedTuple):
    """A way to show a pair to the matcher. Different looks make different mistakes."""

    scale: float = 1
    upside_down: bool = False
    equalised: bool = False  # spreads the greys of deep shadow


class Labels(NamedTuple):
    """[2,H,W] for the left and the right view, on the CPU."""

    disparity: Tensor  # NaN where there is no label
    trust: Tensor  # the chance that the label is right and that the other view sees the point

    def added_to(self, earlier: Labels) -> Labels:
        """Earlier labels stay, with less trust, where there is no new one."""
        missing = self.disparity.isnan()
        return Labels(
            earlier.disparity.where(missing, self.disparity),
            (earlier.trust / 2).where(missing, self.trust),
        )


TEACHERS = (Look(), Look(0.7, True, True), Look(0.5), Look(0.33, True, True), Look(0.25))


class _Voter(Matcher):
    """Gives the networks' own confidence.

    The matcher lowers it in regions that hardly match, and those are where labels are needed
    most. Here the other looks guard against luck instead.
    """

    def match_tiles(self, images: Tensor, search: tuple[int, int], threshold: float) -> Matches:
        with self.kernels.networks(len(images) // 2):
            disparity, logit = self.model(images, search, self.kernels)
        both = (images + at_partners(images, disparity.repeat(2, 1, 1)))[: len(disparity)]
        seen = both.isfinite() & (disparity >= search[0] - 1) & (disparity <= search[1] + 1)
        return Matches(disparity.where(seen, torch.nan), logit.sigmoid() * seen)


def checked_labels(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> Labels:
    """The published labels: all that pass the left-right check."""
    disparity = look_at(matcher, images, search, Look()).disparity
    passed = (at_partners(disparity, disparity) - disparity).abs() < _PUBLISHED_TOLERANCE
    return Labels(disparity.where(passed, torch.nan), passed.float())


def agreed_labels(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> Labels:
    votes = [look_at(matcher, images, search, look) for look in TEACHERS]
    return consensus(votes, [look.scale for look in TEACHERS])


def consensus(votes: Sequence[Matches], scales: Sequence[float]) -> Labels:
    """The disparity with the most support. The first vote is the finest."""
    disparities, confidences = map(torch.stack, zip(*votes, strict=True))
    scale = torch.tensor(scales).view(-1, 1, 1, 1)
    weights = (confidences.square() + _LEAST_WEIGHT) * scale * disparities.isfinite()

    def agreeing(disparity: Tensor) -> Tensor:
        return (disparities - disparity).abs() <= _TOLERANCE / scale.sqrt()

    supports = torch.stack([(weights * agreeing(each)).sum(0) for each in disparities])
    support, winner = supports.max(0)
    backers = agreeing(disparities.gather(0, winner[None]))
    precision = weights * scale * backers
    disparity = (precision * disparities.nan_to_num(0)).sum(0) / precision.sum(0)
    disparity += _bumps(disparity) * (confidences[0].square() - 1)

    any_is_right = 1 - (1 - confidences * backers).prod(0)
    passed = (at_partners(disparity, disparity) - disparity).abs() <= _LEFT_RIGHT_TOLERANCE
    trust = (any_is_right * support / weights.sum(0)).nan_to_num(0) * passed
    return Labels(disparity.where(trust > _LEAST_TRUST, torch.nan), trust)


def look_at(matcher: Matcher, images: Tensor, search: tuple[int, int], look: Look) -> Matches:
    """Both views' matches [2,H,W], sure or not, in the pixels of `images`."""
    shape = images.shape[1:]
    if look.equalised:
        images = torch.stack([_equalised(image) for image in images])
    size = [max(round(look.scale * side), 1) for side in shape]
    if look.scale != 1:
        images = functional.interpolate(images[None], size, mode="bilinear", antialias=True)[0]
    flips = [-2] * look.upside_down
    left, right = images.flip(flips)
    ratio = size[1] / shape[1]
    search = math.floor(search[0] * ratio), math.ceil(search[1] * ratio)
    voter = _Voter(matcher.model, matcher.device, matcher.kernels)
    forth = voter.match(left, right, search)
    # In a mirror the views change places.
    back = voter.match(right.flip(1), left.flip(1), search)
    maps = torch.stack([torch.stack(forth), torch.stack(back).flip(-1)], 1).flip(flips).cpu()
    if look.scale != 1:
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


def _bumps(disparity: Tensor) -> Tensor:
    """How far each pixel stands out of its own surface. Opposite neighbours cancel any slope."""
    ahead = neighbours(disparity, _HALF_WINDOW)
    behind = neighbours(disparity, [(-y, -x) for y, x in _HALF_WINDOW])
    bumps = disparity[:, None] - (ahead + behind) / 2
    near = bumps.abs() < _SAME_SURFACE
    return bumps.where(near, 0).sum(1) / (near.sum(1) + 0.5)
