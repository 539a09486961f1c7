"""What the pairs that saw a cell say of its fused height."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .neighbourhoods import local_mean

_AGREEMENT = 1.5  # pixels of disparity within which a pair confirms a height
_CERTAIN = 0.7  # confidence, from which a pair's word counts for more
_CERTAIN_WEIGHT = 2.0
_DRIFT = 0.4  # pixels of disparity by which a certain pair may miss a whole patch
_PATCH, _SURROUNDINGS = 5, 61  # cells across
_SQUARE = 20  # samples along the side of a square in which a pair is rated
_WELL = 0.8  # the quantile of the squares that counts


class PairLayers(NamedTuple):
    """What the pairs say about one window."""

    heights: np.ndarray  # (pair, row, col), NaN where a pair measured nothing
    confidence: np.ndarray  # likewise
    regions: np.ndarray  # (pair, row, col): where it was matched
    height_per_pixel: np.ndarray  # (pair,)


class Votes(NamedTuple):
    agreeing: np.ndarray  # how many pairs found each height
    witnesses: np.ndarray  # and how many should have, weighted
    is_denied: np.ndarray  # whether a certain pair found another

    @property
    def share(self) -> np.ndarray:
        return self.agreeing / np.maximum(self.witnesses, 1)


class Reliability:
    """How often each pair finds the fused height, on ground where it does well.

    Between summer and winter that is seldom, and then its silence is no evidence.
    """

    def __init__(self, pairs: int) -> None:
        self._rates: list[list[float]] = [[] for _ in range(pairs)]

    def add(self, numbers: list[int], heights: np.ndarray, layers: PairLayers) -> None:
        """One window. `numbers` are those of its pairs."""
        shared = layers.regions & (layers.regions.sum(axis=0) > 1) & np.isfinite(heights)
        starts = [np.arange(0, side, _SQUARE) for side in heights.shape]
        found, asked = (
            np.add.reduceat(np.add.reduceat(cells.astype(int), starts[0], 1), starts[1], 2)
            for cells in (shared & _agreement(heights, layers)[0], shared)
        )
        for number, hits, cells in zip(numbers, found, asked, strict=True):
            is_enough = 2 * cells > _SQUARE**2
            if is_enough.any():
                self._rates[number].append(np.quantile(hits[is_enough] / cells[is_enough], _WELL))

    def by_pair(self) -> np.ndarray:
        return np.array([np.quantile(own or [1], _WELL) for own in self._rates], np.float32)


def obstacles(heights: np.ndarray, layers: PairLayers) -> np.ndarray:
    """The surface that hides ground. A false one must not excuse the pairs that it would hide."""
    agreeing = _agreement(heights, layers)[0].sum(axis=0)
    is_solid = 2 * agreeing > np.isfinite(layers.heights).sum(axis=0)
    # Matches fail a little before the view does.
    return ndimage.maximum_filter(np.where(is_solid, heights, -np.inf), 3)


def count_votes(
    heights: np.ndarray, layers: PairLayers, reliability: np.ndarray, both_see: np.ndarray
) -> Votes:
    """`both_see` (pair, row, col) tells whether a pair's two images show a height."""
    measured = np.isfinite(layers.heights)
    agrees, finest = _agreement(heights, layers)
    is_certain = layers.confidence > _CERTAIN
    agrees &= ~_drifting(heights, layers, agrees & is_certain)
    agreeing = agrees.sum(axis=0, dtype=np.float32)

    silent = both_see & layers.regions & ~measured
    # Foliage defeats a long base where a short one still matches.
    weights = np.minimum(layers.height_per_pixel[:, None, None] / finest, 1) ** 2
    weights[is_certain] = _CERTAIN_WEIGHT
    weights *= reliability[:, None, None] ** 3
    against = (weights * (silent | measured & ~agrees)).sum(axis=0)
    return Votes(agreeing, agreeing + against, (is_certain & ~agrees).any(axis=0))


def _drifting(heights: np.ndarray, layers: PairLayers, among: np.ndarray) -> np.ndarray:
    """Where a pair misses a whole patch slightly, as it does a lorry at an almost steady speed.

    What is left of the orientation's errors moves the surroundings too.
    """
    steps = layers.height_per_pixel[:, None, None]
    misses = np.where(among, (layers.heights - heights) / steps, np.nan)
    drift = local_mean(misses, _PATCH) - local_mean(misses, _SURROUNDINGS)
    return among & (np.abs(drift) > _DRIFT)


def _agreement(heights: np.ndarray, layers: PairLayers) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs found each height, and the least height per pixel among those."""
    steps = layers.height_per_pixel[:, None, None]
    misses = np.abs(layers.heights - heights)
    finest = np.where(misses < _AGREEMENT * steps, steps, steps.max()).min(axis=0)
    return misses < _AGREEMENT * np.maximum(steps, finest), finest
