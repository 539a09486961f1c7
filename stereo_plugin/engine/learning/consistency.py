"""Self-training on pseudo-labels (Knöbelreiter, Vogel and Pock, 2018)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..matching.confidence import halved
from ..matching.losses import truth_at
from ..matching.matcher import Matcher
from ..matching.network import TrainingBatch
from .augmentation import degraded, shadowed
from .pseudo_labels import PseudoLabels, at_partners
from .supervised import DISPARITY_JITTER, network_loss
from .tiles import PairCrop, PixelSampler, TrainingTile

_CROP, _CROPS_PER_STEP = (96, 256), 2
PIXELS_PER_STEP = _CROPS_PER_STEP * _CROP[0] * _CROP[1]
_DEGRADED, _SHADOWED = 0.5, 0.5  # of the crops, and of the views of those


class ConsistencyObjective:
    """The network's whole loss on pseudo-labels, with images degraded after labelling."""

    halved_share = 0.3  # of the batches, since `accurate` also matches at half size
    unary_only = False

    def __init__(self, tiles: Sequence[TrainingTile], labels: Sequence[PseudoLabels]) -> None:
        self._tiles, self._labels = tiles, labels
        self._tones = [_tones(tile.images) for tile in tiles]
        self._sampler = PixelSampler(list(map(PseudoLabels.reliable_in, labels, tiles)))

    def loss(self, matcher: Matcher, batch: TrainingBatch) -> tuple[Tensor, float]:
        return network_loss(matcher, batch, self.unary_only)

    def augmented(self, images: Tensor, tones: np.ndarray, rng: np.random.Generator) -> Tensor:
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

    def draw(self, rng: np.random.Generator) -> TrainingBatch:
        crops = []
        searches: list[int] = []
        factor = 2 if rng.random() < self.halved_share else 1
        height, width = (factor * side for side in _CROP)
        for _ in range(_CROPS_PER_STEP):
            index, row, column = self._sampler.draw(rng)
            tile, labels = self._tiles[index], self._labels[index]
            jitter = rng.uniform(-1, 1) * DISPARITY_JITTER
            shift = round(labels.disparity[0, row, column].item() + jitter)
            crop = PairCrop(tile.rows_around(row, height), column, shift, (height, width))
            images = self.augmented(crop.of(tile.images), self._tones[index], rng)
            disparity, weight = crop.of(labels.disparity) - shift, crop.of(labels.weight)
            weight = weight * at_partners(images, disparity).isfinite()
            weight = weight.where(images == images, torch.nan)
            crops.append(torch.stack([images, disparity, weight]))
            searches += crop.local(tile.search)
        images, disparity, weight = torch.stack(crops, 2).flatten(1, 2)
        search = max(min(searches), -width // 2), min(max(searches), width // 2)
        batch = TrainingBatch(images, disparity, weight, search)
        return batch if factor == 1 else _halved(batch)


class UnaryObjective(ConsistencyObjective):
    """As published: the likelihood under the cost volume alone, on unchanged images."""

    halved_share, unary_only = 0, True

    def augmented(self, images: Tensor, tones: np.ndarray, rng: np.random.Generator) -> Tensor:
        return images


def _halved(batch: TrainingBatch) -> TrainingBatch:
    images, search = halved(batch.images, batch.search)
    return TrainingBatch(images, *truth_at(batch, 2), search)


def _tones(images: Tensor) -> np.ndarray:
    """[2,2]: each view's black and white, with some room for a change of exposure."""
    darkest, brightest = np.nanquantile(images[:, ::4, ::4].flatten(1), [0.001, 0.999], axis=1)
    room = 0.05 * (brightest - darkest) + 1e-6
    return np.stack([darkest - room, brightest + room], 1, dtype=np.float32)
