"""Which fused heights the pairs that saw their ground bear out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .neighbourhoods import extremes, nearest

_AGREEMENT = 1.5  # pixels of disparity within which a pair confirms a height
_LEAST_WITNESSES = 1.3  # weighted pairs; with fewer, nothing could have contradicted the height
_MAJORITY = 0.52
_CLEAR_MAJORITY = 0.75  # stands even amid water, as a pier does
_CHANCE = 1.0  # pairs, that count against a clear majority, so that two or three do not make one
_MOST_DOUBT = 0.2  # the share of the tested cells nearby that failed
_LEAST_TESTED = 0.05  # of a neighbourhood, for that share to mean anything
_WALL = 4  # pixels of disparity between neighbours, that part two patches
_SMALL_PATCH, _LARGE_PATCH = 20, 800  # cells
_DOUBT_WEIGHT = 0.3  # by which that share raises the majority
_SQUARE = 20  # samples along the side of a square in which a pair is rated
_WELL = 0.8  # the quantile of the squares that counts
_NEAR, _WIDE = 5, 41  # cells across the neighbourhoods that vote
_EDGE_REACH = 2  # cells within which a height may lie anywhere between confirmed ones
_LEVEL_REACH = 16  # cells within which it may continue the nearest confirmed one


class PairLayers(NamedTuple):
    """What the pairs say about one window."""

    heights: np.ndarray  # (pair, row, col), NaN where a pair measured nothing
    regions: np.ndarray  # (pair, row, col): where it was matched
    height_per_pixel: np.ndarray  # (pair,)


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


def confirmed(
    heights: np.ndarray, layers: PairLayers, reliability: np.ndarray, both_see: np.ndarray
) -> np.ndarray:
    """The cells to keep: those that most pairs bear out, and those that continue them.

    Waves, vehicles and cloud match in a pair, but at a height that the other pairs do not find.
    Ground that one pair alone saw is kept, unless it lies amid such cells.
    `both_see` (pair, row, col) tells whether a pair's two images show a height.
    """
    if len(layers.heights) == 1:
        return np.isfinite(heights)
    agreeing, witnesses = _votes(heights, layers, reliability, both_see)
    is_tested = np.isfinite(heights) & (witnesses > _LEAST_WITNESSES)
    share = agreeing / np.maximum(witnesses, 1)
    lead = np.where(is_tested, share - _MAJORITY, 0).astype(np.float32)
    near = ndimage.uniform_filter(lead, _NEAR)
    passed = (lead > 0) & (near > 0)
    failed, tested = (
        ndimage.uniform_filter(cells.astype(np.float32), _WIDE)
        for cells in (is_tested & ~passed, is_tested)
    )
    doubt = failed / np.maximum(tested, _LEAST_TESTED)
    leeway = float(np.median(layers.height_per_pixel))

    passed &= share > _MAJORITY + _DOUBT_WEIGHT * doubt
    is_clear = agreeing > _CLEAR_MAJORITY * (witnesses + _CHANCE)
    is_sound, is_large = _patches(heights, passed, is_clear, doubt, leeway)
    passed &= is_sound

    untested = np.isfinite(heights) & ~is_tested & (doubt < 2 * _MOST_DOUBT)
    # At walls and treetops the pairs differ, but each is about right.
    lowest, highest = extremes(heights, passed | untested, _EDGE_REACH)
    is_between = (lowest - leeway < heights) & (heights < highest + leeway)
    return is_between | _level_with(heights, is_large, leeway)


def _patches(
    heights: np.ndarray, passed: np.ndarray, is_clear: np.ndarray, doubt: np.ndarray, leeway: float
) -> tuple[np.ndarray, np.ndarray]:
    """The cells in sound patches, and in large ones.

    Among many false heights some agree by chance, but only in small patches.
    """
    lowest, highest = extremes(heights, passed, 1)
    patches, count = ndimage.label(passed & (highest - lowest < _WALL * leeway))
    area, clear, doubts = (
        np.bincount(patches.ravel(), weights, count + 1)
        for weights in (None, is_clear.ravel(), doubt.ravel())
    )
    is_large = area > _LARGE_PATCH
    is_large[0] = False
    is_sound = is_large | (2 * clear > area + _SMALL_PATCH) | (doubts < _MOST_DOUBT * area)
    return np.where(patches > 0, is_sound[patches], doubt < _MOST_DOUBT), is_large[patches]


def _votes(
    heights: np.ndarray, layers: PairLayers, reliability: np.ndarray, both_see: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many pairs found each height, and how many should have."""
    measured = np.isfinite(layers.heights)
    agrees, finest = _agreement(heights, layers)
    agreeing = agrees.sum(axis=0, dtype=np.float32)

    silent = both_see & layers.regions & ~measured
    # Foliage defeats a long base where a short one still matches.
    weights = np.minimum(layers.height_per_pixel[:, None, None] / finest, 1) ** 2
    weights *= reliability[:, None, None] ** 3
    return agreeing, agreeing + (weights * (silent | measured & ~agrees)).sum(axis=0)


def _agreement(heights: np.ndarray, layers: PairLayers) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs found each height, and the least height per pixel among those."""
    steps = layers.height_per_pixel[:, None, None]
    misses = np.abs(layers.heights - heights)
    finest = np.where(misses < _AGREEMENT * steps, steps, steps.max()).min(axis=0)
    return misses < _AGREEMENT * np.maximum(steps, finest), finest


def _level_with(heights: np.ndarray, sure: np.ndarray, leeway: float) -> np.ndarray:
    """Such as a road that traffic covers in some of the images."""
    return np.abs(heights - nearest(heights, sure, _LEVEL_REACH)) < leeway
