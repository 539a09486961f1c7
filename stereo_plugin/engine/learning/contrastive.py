"""Learns features from the best path along each row (Tulyakov, Ivanov and Fleuret, 2016)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..matching.architecture import Architecture, Level
from ..matching.backends.torch_backend import unit_length
from ..matching.cnn_crf import whole_range
from ..matching.losses import label_loss
from ..matching.matcher import Matcher
from ..matching.tiling import aligned
from .paths import NONE, hard_negatives, path_matches
from .tiles import PairCrop, PixelSampler, RectifiedTile, TrainingTile

# A sixteenth of MC-CNN fast's work, so that it learns in minutes on a CPU.
COMPACT = Architecture((16, 24, 32), (1, 1, 1), (Level(1, 16),))

RATE = 3e-3
_MARGIN = 0.4  # of cosines
_STRIP_ROWS, _SHORTEST_STRIP = 32, 256
STRIPS_PER_STEP = 2


class Strip(NamedTuple):
    """Some rows of a pair at one level of the model."""

    features: Tensor  # [2,H,W,C] of unit length; zero where there is no data
    bands: Tensor  # [H,W,K] cosines; see `paths`
    lowest: int


class PathSettings(NamedTuple):
    step_penalty: float  # for a step in disparity, in deviations of the similarities
    rows: int  # that share a path, found on the mean of their and the adjacent rows' similarities
    # At a high rate the hinge alone makes all features equal, as negatives win at first. A softmax
    # of the cosines times this gain keeps them apart, at about the scale that the CRF expects.
    gain: float


PUBLISHED_PATHS, TUNED_PATHS = PathSettings(0, 1, 0), PathSettings(2, 2, 10)


class ContrastiveObjective:
    """A hinge loss between each match on the path and the best match off it."""

    def __init__(self, tiles: Sequence[TrainingTile], settings: PathSettings) -> None:
        self._tiles, self._settings = tiles, settings
        self._sampler = PixelSampler([tile.trainable() for tile in tiles])

    def draw(self, rng: np.random.Generator) -> list[RectifiedTile]:
        batch = []
        for _ in range(STRIPS_PER_STEP):
            index, row, column = self._sampler.draw(rng)
            crop = strip_crop(tile := self._tiles[index], row, column, rng)
            batch.append((crop.of(tile.images), crop.local(tile.search)))
        return batch

    def loss(self, matcher: Matcher, batch: list[RectifiedTile]) -> tuple[Tensor, float]:
        losses, shares = [], []
        for images, search in batch:
            for strip in strips(matcher, images, search):
                labels = best_matches(strip, self._settings)
                losses.append(strip_loss(strip, labels, self._settings))
                shares.append(np.mean(labels != NONE))
        return torch.stack(losses).mean(), float(np.mean(shares))


def strip_crop(tile: TrainingTile, row: int, column: int, rng: np.random.Generator) -> PairCrop:
    """A strip round a pixel, several times as long as the range so that paths cross it."""
    lowest, highest = tile.search
    shift = (lowest + highest) // 2 + int(rng.integers(-4, 5))
    width = aligned(min(max(_SHORTEST_STRIP, 3 * (highest - lowest)), tile.images.shape[2]))
    return PairCrop(tile.rows_around(row, _STRIP_ROWS), column, shift, (_STRIP_ROWS, width))


def strips(matcher: Matcher, images: Tensor, search: tuple[int, int]) -> Iterator[Strip]:
    """Each level's view of a standardised pair [2,H,W], from coarse to fine."""
    images = images.to(matcher.device)
    for stride, described in matcher.model.features(images).items():
        has_data = functional.avg_pool2d(images, stride).isfinite()
        features = unit_length(described) * has_data[..., None]
        lowest, count = whole_range(search, stride)
        offset = torch.full_like(has_data, lowest, dtype=torch.int32)
        yield Strip(features, matcher.backend.correlate(features, offset, count)[0], lowest)


def best_matches(strip: Strip, settings: PathSettings) -> np.ndarray:
    rows, adjacent = settings.rows, settings.rows - 1
    pooled = functional.avg_pool2d(
        strip.bands.detach().flatten(1)[None], (rows + 2 * adjacent, 1), (rows, 1), (adjacent, 0)
    )
    bands = pooled.view(-1, *strip.bands.shape[1:]).cpu().numpy()
    step_penalty = settings.step_penalty * float(bands[:, ::7].std())
    return path_matches(bands, strip.lowest, step_penalty).repeat(rows, 0)


def strip_loss(strip: Strip, labels: np.ndarray, settings: PathSettings) -> Tensor:
    loss = hinge_loss(strip, labels)
    if settings.gain:
        matches = torch.from_numpy(labels[None]).float().to(strip.bands.device)
        known = ((matches != NONE) & strip.features[:1].any(-1)).float()
        weight = known / known.mean().clamp(min=0.01)
        loss = loss + label_loss(strip.bands[None] * -settings.gain, matches, weight)
    return loss


def hinge_loss(strip: Strip, labels: np.ndarray) -> Tensor:
    """`labels` [H,W] are the matches; each must beat its two hard negatives by the margin."""
    count = strip.bands.shape[2]
    bands = strip.bands.detach().cpu().numpy()
    negatives = hard_negatives(bands, strip.lowest, labels).reshape(2, -1)
    pixels = np.flatnonzero((negatives != NONE).all(0))
    own, of_left, of_right = (each[pixels] for each in (labels.ravel(), *negatives))
    cells = np.stack([pixels, pixels, pixels - own + of_right]) * count + [own, of_left, of_right]
    indices = torch.from_numpy(cells.ravel()).to(strip.bands.device)
    match, others = strip.bands.flatten().index_select(0, indices).view(3, -1).split([1, 2])
    has_data = match != 0
    return (has_data * (_MARGIN - match + others).relu()).sum() / max(len(pixels), 1)
