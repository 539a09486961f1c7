"""Pseudo-labels from a surface that a pair did not make alone: the block's, or a reference."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from .projection import PairRays, project
from .pseudo_labels import PseudoLabels, at_partners
from .tiles import TrainingTile

_SAME_POINT = 1.5  # pixels of disparity, between the two views of a visible point
_HALF_WEIGHT = 0.8  # pixels of standard deviation, at which a label counts half
_OFFSET_REACH, _OFFSET_PRIOR = 24, 0.05  # cells; the share of them that counts as no offset
_FEWEST_CELLS = 100  # that a pair and the surface both hold, for an offset
_NEAR, _WATER = 9, 25  # cells; a narrower hole is a wall, and a wider one water or the like
_RIM, _SHORE = 4, 10  # cells from water, within which any cell, or an unmatched one, joins it
_NARROW_WEIGHT = 0.3  # of any other hole, where a better model may well find heights
_EMPTY = 0.93  # the share of a hole's cells without a height
_CONTEXT = 16  # pixels round the labels


class PairCounts(NamedTuple):
    """For each cell, how many pairs sought its height, found any, and found the fused one."""

    seeking: np.ndarray
    finding: np.ndarray
    agreeing: np.ndarray


class Surface(NamedTuple):
    """On the cells of a patch of ground."""

    heights: np.ndarray  # NaN where unknown
    deviation: np.ndarray  # in the heights' unit
    no_match: np.ndarray  # how sure it is that the images show nothing to match, from 0 to 1

    @classmethod
    def corroborated(cls, heights: np.ndarray, deviation: np.ndarray, pairs: PairCounts) -> Surface:
        """From a fused surface.

        A DSM keeps some heights that one pair alone found, such as islands of false ones on water.
        """
        is_sure = (pairs.agreeing >= np.minimum(pairs.seeking, 2)) & np.isfinite(heights)
        is_sure |= ndimage.uniform_filter(is_sure.astype(np.float32), _NEAR) > 0.5
        heights = np.where(is_sure, heights, np.nan)
        is_hole = np.isnan(heights) & (pairs.seeking > 0)
        # In woods the pairs find heights that differ. On water most find none.
        finding, seeking = (
            ndimage.uniform_filter(np.float32(count * is_hole), _WATER)
            for count in (pairs.finding, pairs.seeking)
        )
        is_water = wide_parts(is_hole, _WATER) & (finding < seeking / 2)
        no_match = np.maximum(is_water, _NARROW_WEIGHT * wide_parts(is_hole, _NEAR))
        return cls(heights, deviation, no_match)

    @property
    def is_water(self) -> np.ndarray:
        return self.no_match == 1

    def with_shore(self, is_unmatched: np.ndarray) -> Surface:
        """Counts as water its rim, and what a pair left empty near it.

        Matches carry the shore's height out onto the water, which no model should learn.
        """
        rim, near = (ndimage.maximum_filter(self.is_water, 2 * n + 1) for n in (_RIM, _SHORE))
        is_water = rim | (near & is_unmatched)
        heights = np.where(is_water, np.nan, self.heights)
        return Surface(heights, self.deviation, np.maximum(self.no_match, is_water))


class PatchPair(NamedTuple):
    """One pair's view of a patch."""

    images: Tensor  # [2,H,W], rectified and standardised
    search: tuple[int, int]
    rays: PairRays
    height_per_pixel: float
    heights: np.ndarray  # that it measured on the patch's cells


def labelled(pair: PatchPair, surface: Surface) -> tuple[TrainingTile, PseudoLabels] | None:
    """The part of the pair that shows the surface, and its labels. None if it has none."""
    surface = surface.with_shore(np.isnan(pair.heights))
    misses = (pair.heights - surface.heights) / pair.height_per_pixel
    offset = _offset(misses)
    heights = _filled(surface.heights) + offset * pair.height_per_pixel
    seen = project(heights, pair.rays, pair.images.shape[1:])

    is_known = np.isfinite(surface.heights)
    certainty = 1 / (1 + (surface.deviation / pair.height_per_pixel / _HALF_WEIGHT) ** 2)
    # Open water that the pair left empty has little to teach.
    matters = np.isfinite(pair.heights) | ndimage.maximum_filter(is_known, 2 * _SHORE + 1)
    is_missed = matters & ~(np.abs(misses - offset) < 1)
    has_height, weight, missed = (
        torch.from_numpy(seen.sample(cells)).nan_to_num(0)
        for cells in (is_known, np.where(is_known, certainty, surface.no_match), is_missed)
    )
    disparity = torch.from_numpy(seen.disparity)
    agrees = (at_partners(disparity, disparity) - disparity).abs() < _SAME_POINT
    visible = has_height * (agrees & at_partners(pair.images, disparity).isfinite())
    # A guess at a hole's height is no reason to call a point hidden.
    weight *= agrees | (has_height == 0) | (at_partners(has_height, disparity) != 0)
    weight *= pair.images.isfinite() & disparity.isfinite()
    labels = PseudoLabels(disparity.where(has_height > 0, torch.nan), visible, weight, missed)
    return _trimmed(pair, labels)


def wide_parts(is_hole: np.ndarray, width: int) -> np.ndarray:
    """The holes that are at least that wide, less their rims."""
    cores = ndimage.uniform_filter(is_hole.astype(np.float32), width) > _EMPTY
    return is_hole & ndimage.maximum_filter(cores, width - 4)


def _offset(misses: np.ndarray) -> np.ndarray:
    """The smooth part of a pair's differences from the surface.

    It is left by the orientation, and a matcher that learned it would lose its precision.
    """
    median = np.nanmedian(misses) if np.isfinite(misses).sum() >= _FEWEST_CELLS else 0
    agrees = np.abs(misses - median) < _SAME_POINT
    total, share = (
        ndimage.gaussian_filter(np.where(agrees, each, 0.0), _OFFSET_REACH)
        for each in (misses - median, 1)
    )
    return median + total / (share + _OFFSET_PRIOR)


def _filled(heights: np.ndarray) -> np.ndarray:
    """Holes take the lowest height near their rim, as they mostly lie beside or beneath things."""
    holes = np.isnan(heights)
    if holes.all():
        return np.zeros_like(heights)
    lowest = ndimage.minimum_filter(np.where(holes, np.inf, heights), 5)
    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return np.where(holes, lowest[tuple(nearest)], heights)


def _trimmed(pair: PatchPair, labels: PseudoLabels) -> tuple[TrainingTile, PseudoLabels] | None:
    if not labels.weight[0].any():
        return None
    rows, cols = (
        slice(max(int(places.min()) - _CONTEXT, 0), int(places.max()) + _CONTEXT)
        for places in (labels.weight > 0).any(0).nonzero().T
    )
    images, *maps = (each[:, rows, cols].clone() for each in (pair.images, *labels))
    return TrainingTile(images, pair.search), PseudoLabels(*maps)
