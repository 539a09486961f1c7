"""Learns from a model's own reliable matches (Knöbelreiter, Vogel and Pock, 2018)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..matching.confidence import halved
from ..matching.matcher import CONFIDENCE_THRESHOLD, Matcher
from ..matching.model import Solution
from .augmentation import degraded, smooth_field
from .crops import Batch
from .losses import joint_loss, label_loss, truth_at
from .teacher import SURE, Labels, at_partners
from .tiles import Crop, Lottery, TilePair

_CROP, _CROPS_PER_STEP = (96, 256), 2
PIXELS_PER_STEP = _CROPS_PER_STEP * _CROP[0] * _CROP[1]
_OFFSET = 12  # pixels; without it a network would learn that orthophotos have no parallax
_DEGRADED, _SHADOWED = 0.5, 0.5  # of the crops, and of the views of those


class LabelLesson:
    """Through the CRF and the refiner, on images that are harder than those labelled."""

    halved_share = 0.3  # of the batches, since `accurate` also matches at half size

    def __init__(
        self, matcher: Matcher, tiles: Sequence[TilePair], labels: Sequence[Labels]
    ) -> None:
        self._matcher, self._tiles = matcher, tiles
        self._labels = labels
        self._tones = [_tones(tile.images) for tile in tiles]
        self._lottery = Lottery(
            [tile.taught() * (own.trust[0] > SURE) for tile, own in zip(tiles, labels, strict=True)]
        )

    def __call__(self, rng: np.random.Generator) -> tuple[Tensor, float]:
        batch = self.draw_batch(rng).to(self._matcher.device)
        solutions = list(
            self._matcher.model.solve(batch.images, batch.search, self._matcher.kernels)
        )
        kept = solutions[-1].estimate.logit.sigmoid() > CONFIDENCE_THRESHOLD
        return self.loss(solutions, batch), kept.float().mean().item()

    def loss(self, solutions: list[Solution], batch: Batch) -> Tensor:
        return joint_loss(solutions, batch)

    def shown(self, images: Tensor, tones: np.ndarray, rng: np.random.Generator) -> Tensor:
        if rng.random() > _DEGRADED:
            return images
        strength = rng.uniform(0.1, 0.6)
        views = []
        for image, (black, white) in zip(images.numpy(), tones, strict=True):
            grey = np.nan_to_num((image - black) / (white - black), nan=0.5)
            if rng.random() < _SHADOWED:
                grey = shadowed(grey, rng)
            views.append(degraded(grey, rng, strength) * (white - black) + black)
        return torch.from_numpy(np.stack(views)).float().where(images.isfinite(), torch.nan)

    def draw_batch(self, rng: np.random.Generator) -> Batch:
        crops = []
        searches: list[int] = []
        factor = 2 if rng.random() < self.halved_share else 1
        height, width = (factor * side for side in _CROP)
        for _ in range(_CROPS_PER_STEP):
            index, row, column = self._lottery.draw(rng)
            tile, labels = self._tiles[index], self._labels[index]
            shift = round(labels.disparity[0, row, column].item() + rng.uniform(-1, 1) * _OFFSET)
            crop = Crop(tile.rows_around(row, height), column, shift, (height, width))
            images = self.shown(crop.of(tile.images), self._tones[index], rng)
            disparity, trust = crop.of(labels.disparity) - shift, crop.of(labels.trust)
            trust = trust * at_partners(images, disparity).isfinite()
            crops.append(torch.stack([images, disparity, trust.where(images == images, torch.nan)]))
            searches += crop.local(tile.search)
        images, disparity, trust = torch.stack(crops, 2).flatten(1, 2)
        search = max(min(searches), -width // 2), min(max(searches), width // 2)
        batch = Batch(images, disparity, trust, search)
        return batch if factor == 1 else _halved(batch)


class PublishedLesson(LabelLesson):
    """The likelihood of the labels under the unary costs alone, on the images as they are."""

    halved_share = 0

    def loss(self, solutions: list[Solution], batch: Batch) -> Tensor:
        losses = []
        for solution in solutions:
            truth, trust = truth_at(batch, solution.stride)
            losses.append(label_loss(solution.costs, truth - solution.first, (trust > 0).float()))
        return torch.stack(losses).sum()

    def shown(self, images: Tensor, tones: np.ndarray, rng: np.random.Generator) -> Tensor:
        return images


def shadowed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A grey image in 0..1 with ragged shadows cast on it."""
    outline = smooth_field(image.shape, rng, int(rng.integers(3, 8)))
    outline = outline + 0.25 * smooth_field(image.shape, rng, 24)
    shade = np.clip((outline - rng.uniform(-0.5, 0.8)) * rng.uniform(5, 30), 0, 1)
    return image * (1 - shade * np.float32(rng.uniform(0.3, 0.8)))


def _halved(batch: Batch) -> Batch:
    images, search = halved(batch.images, batch.search)
    return Batch(images, *truth_at(batch, 2), search)


def _tones(images: Tensor) -> np.ndarray:
    """[2,2]: each view's black and white, with some room for a change of exposure."""
    darkest, brightest = np.nanquantile(images[:, ::4, ::4].flatten(1), [0.001, 0.999], axis=1)
    room = 0.05 * (brightest - darkest) + 1e-6
    return np.stack([darkest - room, brightest + room], 1, dtype=np.float32)
