"""Learns features from the best path along each row (Tulyakov, Ivanov and Fleuret, 2016)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..matching.architecture import Architecture, Level
from ..matching.kernels.torch_form import unit_length
from ..matching.matcher import Matcher
from ..matching.model import whole_range
from ..matching.tiling import aligned
from .losses import label_loss
from .paths import NONE, path_matches, rivals
from .tiles import Crop, Lottery, TilePair

# A sixteenth of MC-CNN fast's work, so that it learns in minutes on a CPU.
COMPACT = Architecture((16, 24, 32), (1, 1, 1), (Level(1, 16),))

RATE = 3e-3
_MARGIN = 0.4  # of cosines
_STRIP_ROWS = 32
STRIPS_PER_STEP = 2


class Strip(NamedTuple):
    """Some rows of a pair at one level of the model."""

    features: Tensor  # [2,H,W,C] of unit length; zero where there is no data
    bands: Tensor  # [H,W,K] cosines; see `paths`
    lowest: int


class PathRules(NamedTuple):
    toll: float  # the price of a step in disparity, in deviations of the similarities
    rows: int  # that share a path, found on the mean of their and the adjacent rows' similarities
    # At a high rate the hinge alone makes all features equal, as rivals win at first. A softmax
    # of the cosines times this gain keeps them apart, at about the scale that the CRF expects.
    gain: float


PUBLISHED_PATHS, TUNED_PATHS = PathRules(0, 1, 0), PathRules(2, 2, 10)


class PathLesson:
    """A hinge loss between each match on the path and the best match off it."""

    def __init__(self, matcher: Matcher, tiles: Sequence[TilePair], rules: PathRules) -> None:
        self._matcher, self._tiles, self._rules = matcher, tiles, rules
        self._lottery = Lottery([tile.taught() for tile in tiles])

    def __call__(self, rng: np.random.Generator) -> tuple[Tensor, float]:
        losses, shares = [], []
        for _ in range(STRIPS_PER_STEP):
            index, row, column = self._lottery.draw(rng)
            tile = self._tiles[index]
            crop = strip_crop(tile, row, column, rng)
            for strip in strips(self._matcher, crop.of(tile.images), crop.local(tile.search)):
                labels = best_matches(strip, self._rules)
                losses.append(strip_loss(strip, labels, self._rules))
                shares.append(np.mean(labels != NONE))
        return torch.stack(losses).mean(), float(np.mean(shares))


def strip_crop(tile: TilePair, row: int, column: int, rng: np.random.Generator) -> Crop:
    """Long beside the range, so that a path cannot cut a corner."""
    lowest, highest = tile.search
    shift = (lowest + highest) // 2 + int(rng.integers(-4, 5))
    width = aligned(min(max(256, 3 * (highest - lowest)), tile.images.shape[2]))
    return Crop(tile.rows_around(row, _STRIP_ROWS), column, shift, (_STRIP_ROWS, width))


def strips(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> Iterator[Strip]:
    """Each level's view of a standardised pair [2,H,W], from coarse to fine."""
    images, network = images.to(matcher.device), matcher.model.unary
    maps = network(images)
    for level in matcher.model.architecture.levels:
        has_data = functional.avg_pool2d(images, level.stride).isfinite()
        features = unit_length(network.describe(maps[level.stride], level.stride))
        features = features * has_data[..., None]
        lowest, count = whole_range(search, level.stride)
        first = torch.full_like(has_data, lowest, dtype=torch.int32)
        yield Strip(features, matcher.kernels.correlate(features, first, count)[0], lowest)


def best_matches(strip: Strip, rules: PathRules) -> np.ndarray:
    rows, adjacent = rules.rows, rules.rows - 1
    pooled = functional.avg_pool2d(
        strip.bands.detach().flatten(1)[None], (rows + 2 * adjacent, 1), (rows, 1), (adjacent, 0)
    )
    bands = pooled.view(-1, *strip.bands.shape[1:]).cpu().numpy()
    toll = rules.toll * float(bands[:, ::7].std())
    return path_matches(bands, strip.lowest, toll).repeat(rows, 0)


def strip_loss(strip: Strip, labels: np.ndarray, rules: PathRules) -> Tensor:
    loss = hinge_loss(strip, labels)
    if rules.gain:
        matches = torch.from_numpy(labels[None]).float().to(strip.bands.device)
        known = ((matches != NONE) & strip.features[:1].any(-1)).float()
        weight = known / known.mean().clamp(min=0.01)
        loss = loss + label_loss(strip.bands[None] * -rules.gain, matches, weight)
    return loss


def hinge_loss(strip: Strip, labels: np.ndarray) -> Tensor:
    """`labels` [H,W] are the matches; each must beat a rival in either line by the margin."""
    count = strip.bands.shape[2]
    rival_labels = rivals(strip.bands.detach().cpu().numpy(), strip.lowest, labels).reshape(2, -1)
    pixels = np.flatnonzero((rival_labels != NONE).all(0))
    own, of_left, of_right = (each[pixels] for each in (labels.ravel(), *rival_labels))
    cells = np.stack([pixels, pixels, pixels - own + of_right]) * count + [own, of_left, of_right]
    indices = torch.from_numpy(cells.ravel()).to(strip.bands.device)
    match, others = strip.bands.flatten().index_select(0, indices).view(3, -1).split([1, 2])
    has_data = match != 0
    return (has_data * (_MARGIN - match + others).relu()).sum() / max(len(pixels), 1)
