"""Supervised training: random, augmented crops of pairs whose disparities are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..matching.layers import resampled
from ..matching.matcher import CONFIDENCE_THRESHOLD, Matcher
from ..matching.network import TrainingBatch
from ..synthetic.pairs import StereoPair
from .augmentation import degraded, flooded, nodata_corner, shadowed, with_y_parallax

# Shares of the crops.
_MIRRORED, _UPSIDE_DOWN, _SWAPPED, _NEGATIVE, _Y_PARALLAX = 0.5, 0.3, 0.06, 0.1, 0.6
_UNRELATED, _MASKED, _RESCALED, _WIDE_RANGE, _SHADOWED = 0.03, 0.12, 0.5, 0.35, 0.15
_FLOODED = 0.08
_SCALES = 0.65, 1.7
_USUAL_SPARE, _WIDE_SPARE = 24, 96  # the most pixels by which a search exceeds the truth
DISPARITY_JITTER = 12  # pixels; without it a network would learn that most disparities are 0


def network_loss(
    matcher: Matcher, batch: TrainingBatch, unary_only: bool = False
) -> tuple[Tensor, float]:
    """The model's own loss on a labelled batch, and the share of the pixels that it keeps."""
    loss, found = matcher.model.loss(batch.to(matcher.device), matcher.backend, unary_only)
    return loss, (found.logit.sigmoid() > CONFIDENCE_THRESHOLD).float().mean().item()


@dataclass(frozen=True)
class SupervisedObjective:
    pairs: Sequence[StereoPair]
    crop: tuple[int, int] = (112, 224)
    crops_per_step: int = 2
    varied: bool = False  # crops also come at other scales, and with needlessly wide ranges

    loss = staticmethod(network_loss)

    def draw(self, rng: np.random.Generator) -> TrainingBatch:
        """One crop each of some pairs, with disparities moved to lie about zero."""
        shape, varied = self.crop, self.varied
        pairs = [self.pairs[i] for i in rng.integers(len(self.pairs), size=self.crops_per_step)]
        if varied:
            pairs = [_rescaled(p, shape, rng) if rng.random() < _RESCALED else p for p in pairs]
        crops = np.stack([_crop(pair, shape, rng) for pair in pairs], 2)
        images, disparity, visible = torch.from_numpy(crops).flatten(1, 2)
        known = disparity.nan_to_num(0)
        spare = _WIDE_SPARE if varied and rng.random() < _WIDE_RANGE else _USUAL_SPARE
        below, above = rng.integers(2, spare, 2)
        search = int(known.min() - below), int(known.max() + above)
        return TrainingBatch(images, disparity, visible, search)


def _rescaled(pair: StereoPair, shape: tuple[int, int], rng: np.random.Generator) -> StereoPair:
    """A band of the pair, as high as a crop, with finer or softer detail."""
    scale = np.exp(rng.uniform(*np.log(_SCALES)))
    height, width = pair.images.shape[1:]
    rows = min(round(shape[0] / scale * rng.uniform(0.85, 1.15)), height)
    top, size = rng.integers(height - rows + 1), (shape[0], max(round(scale * width), shape[1]))
    images, disparity, visible = (
        torch.from_numpy(part[None, :, top : top + rows].astype(np.float32))
        for part in (pair.images, pair.disparity, pair.visible)
    )
    images = functional.interpolate(images, size, mode="bicubic", antialias=True)
    disparity = resampled(disparity, size) * size[1] / width
    visible = functional.interpolate(visible, size, mode="nearest-exact")
    return StereoPair(*(part[0].numpy() for part in (images, disparity, visible)))


def _crop(pair: StereoPair, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """[3,2,H,W]: images, disparity and visibility of both views."""
    height, width = shape
    top = rng.integers(pair.images.shape[1] - height + 1)
    parts = (pair.images, pair.disparity, pair.visible)
    band = np.stack([part[:, top : top + height] for part in parts], dtype=np.float32)
    if rng.random() < _MIRRORED:
        band = band[:, ::-1, :, ::-1]  # in a mirror the views change places
    if rng.random() < _UPSIDE_DOWN:
        band = band[:, :, ::-1]

    spare = band.shape[3] - width
    typical = np.nan_to_num(band[1, 0, ::8, ::8]).mean()
    shift = int(np.clip(typical + rng.uniform(-DISPARITY_JITTER, DISPARITY_JITTER), -spare, spare))
    start = rng.integers(max(shift, 0), spare + min(shift, 0) + 1)
    crop = np.stack(
        [band[:, 0, :, start:][..., :width], band[:, 1, :, start - shift :][..., :width]], 1
    )
    crop[2][np.isnan(crop[1])] = np.nan
    crop[1] -= shift
    if rng.random() < _SWAPPED:
        crop = crop[:, ::-1] * np.array([1, -1, 1], np.float32)[:, None, None, None]
    images, disparity, visible = crop

    if rng.random() < _FLOODED:
        images[:], lakes = flooded(images, disparity, rng)
        disparity[lakes], visible[lakes] = np.nan, 0
    if rng.random() < _Y_PARALLAX:
        side = int(rng.integers(2))
        images[side] = with_y_parallax(images[side], rng, rng.uniform(0.2, 1))
    strength, negative = rng.uniform(0.1, 1), rng.random() < _NEGATIVE
    for side, image in enumerate(images):
        lit = shadowed(image, rng) if rng.random() < _SHADOWED else image
        image = degraded(lit, rng, strength)
        # As if standardised with the whole of a larger, more varied image.
        spread = np.hypot(image.std(), pair.images[side, ::8, ::8].std() * rng.uniform(0.3, 1))
        images[side] = (image - image.mean()) / (spread + 1e-6) * (-1 if negative else 1)
    images += rng.normal(0, 0.4) + rng.normal(0, 0.1, (2, 1, 1))

    if rng.random() < _UNRELATED:
        images[1] = images[1, ::-1, ::-1].copy()
        disparity[:], visible[:] = np.nan, 0
    if rng.random() < _MASKED:
        images[rng.integers(2)][nodata_corner(shape, rng)] = np.nan
    partners = (
        np.arange(width) + np.nan_to_num(disparity) * np.array([-1, 1], np.float32)[:, None, None]
    )
    inside = np.clip(partners.round(), 0, width - 1)
    lost = np.isnan(np.take_along_axis(images[::-1], inside.astype(int), 2))
    visible[(lost | (abs(inside - partners) > 1)) & ~np.isnan(disparity)] = 0
    crop[1:, np.isnan(images)] = np.nan
    return crop
