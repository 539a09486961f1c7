"""Self-training on pseudo-labels (Knöbelreiter, Vogel and Pock, 2018), with replay."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..matching.confidence import halved
from ..matching.losses import truth_at
from ..matching.matcher import Matcher
from ..matching.network import TrainingBatch
from ..synthetic.pairs import StereoPair, aerial_pair, clutter_pair
from .augmentation import degraded, shadowed
from .pseudo_labels import PseudoLabels, at_partners
from .supervised import DISPARITY_JITTER, SupervisedObjective, network_loss
from .tiles import PairCrop, PixelSampler, TrainingTile

PIXELS_PER_STEP = 50_000  # about
_SHADOWED = 0.5  # of the views that are degraded
_MASK_BLOCK = 16  # pixels
_REPLAY_SHAPE, _REPLAY_SEEDS = (160, 320), range(2 * 10**6, 2 * 10**6 + 8)


@dataclass(frozen=True)
class CropSettings:
    """Shares are of the crops."""

    shape: tuple[int, int] = (96, 256)
    count: int = 2  # in each step
    degraded: float = 0
    halved: float = 0  # at least once, since a model may also match at half size
    quartered: float = 0  # since a DSM's holes are matched again at that size
    replayed: float = 0  # generated pairs with exact labels, against forgetting
    missed_weight: float = 0  # how much likelier a crop lies where the pair's own match failed
    unary_only: bool = False


class ConsistencyObjective:
    """The network's loss on random crops of labelled tiles."""

    def __init__(
        self, tiles: Sequence[TrainingTile], labels: Sequence[PseudoLabels], crops: CropSettings
    ) -> None:
        self._tiles, self._labels, self._crops = tiles, labels, crops
        self._tones = [_tones(tile.images) for tile in tiles]
        self._sampler = PixelSampler(
            [
                tile.trainable() * each.weight[0] * (1 + crops.missed_weight * each.missed[0])
                for tile, each in zip(tiles, labels, strict=True)
            ]
        )

    def loss(self, matcher: Matcher, batch: TrainingBatch) -> tuple[Tensor, float]:
        return network_loss(matcher, batch, self._crops.unary_only)

    def draw(self, rng: np.random.Generator) -> TrainingBatch:
        crops = [self._crop(rng) for _ in range(self._crops.count)]
        maps = torch.stack([torch.stack(crop[:3]) for crop in crops], 2).flatten(1, 2)
        ends, reach = [end for crop in crops for end in crop.search], self._crops.shape[1] // 2
        images, disparity, visible = maps
        lowest, highest = np.clip([min(ends), max(ends)], -reach, reach).tolist()
        return TrainingBatch(images, disparity, visible, (lowest, highest))

    def _crop(self, rng: np.random.Generator) -> TrainingBatch:
        crops = self._crops
        if rng.random() < crops.replayed:
            pair = _generated(int(rng.choice(_REPLAY_SEEDS)), bool(rng.integers(2)))
            return SupervisedObjective([pair], crops.shape, 1).draw(rng)
        halvings = int(np.sum(rng.random() < np.array([crops.halved, crops.quartered])))
        index, row, column = self._sampler.draw(rng)
        tile, labels = self._tiles[index], self._labels[index]
        shape = 2**halvings * crops.shape[0], 2**halvings * crops.shape[1]
        centre = labels.disparity[0, row, column].nan_to_num(sum(tile.search) / 2).item()
        shift = round(centre + rng.uniform(-1, 1) * DISPARITY_JITTER)
        crop = PairCrop(tile.rows_around(row, shape[0]), column, shift, shape)
        images, disparity, visible, weight = map(crop.of, (tile.images, *labels[:3]))
        disparity -= shift
        visible *= at_partners(images, disparity).isfinite()
        if rng.random() < crops.degraded:
            images = _degraded(images, self._tones[index], rng)
        counts = _drawn_by(weight, rng) & images.isfinite()
        disparity, visible = (each.where(counts, torch.nan) for each in (disparity, visible))
        batch = TrainingBatch(images, disparity, visible, crop.local(tile.search))
        for _ in range(halvings):
            batch = _halved(batch)
        return batch


@lru_cache(maxsize=2 * len(_REPLAY_SEEDS))
def _generated(seed: int, is_aerial: bool) -> StereoPair:
    return (aerial_pair if is_aerial else clutter_pair)(seed, _REPLAY_SHAPE)


def _drawn_by(weight: Tensor, rng: np.random.Generator) -> Tensor:
    """Keeps each label with the chance `weight`, which weights it in any network's loss."""
    blocks = rng.random([side // _MASK_BLOCK for side in weight.shape[1:]], np.float32)
    return weight > torch.from_numpy(blocks.repeat(_MASK_BLOCK, 0).repeat(_MASK_BLOCK, 1))


def _degraded(images: Tensor, tones: np.ndarray, rng: np.random.Generator) -> Tensor:
    strength = rng.uniform(0.1, 0.6)
    views = []
    for image, (black, white) in zip(images.numpy(), tones, strict=True):
        grey = np.nan_to_num((image - black) / (white - black), nan=0.5)
        if rng.random() < _SHADOWED:
            grey = shadowed(grey, rng)
        views.append(degraded(grey, rng, strength) * (white - black) + black)
    return torch.from_numpy(np.stack(views)).float().where(images.isfinite(), torch.nan)


def _halved(batch: TrainingBatch) -> TrainingBatch:
    images, search = halved(batch.images, batch.search)
    return TrainingBatch(images, *truth_at(batch, 2), search)


def _tones(images: Tensor) -> np.ndarray:
    """[2,2]: each view's black and white, with some room for a change of exposure."""
    darkest, brightest = np.nanquantile(images[:, ::4, ::4].flatten(1), [0.001, 0.999], axis=1)
    room = 0.05 * (brightest - darkest) + 1e-6
    return np.stack([darkest - room, brightest + room], 1, dtype=np.float32)
