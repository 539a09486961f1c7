"""Holds one window of the fused surface against all the images that show it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.grid import Grid
from .confirmation import confirmed
from .hysteresis import SURE
from .image_stack import AlignedPair, read_images
from .islands import unfounded
from .neighbourhoods import nearest
from .precision import standard_deviation
from .refinement import flattened, refined
from .repetition import PATCH, ambiguous
from .sampling import rays_to, visibility
from .votes import PairLayers, count_votes, obstacles

MARGIN = 64  # cells round a window that bear on it
_UNDISPUTED = 0.8  # the share of the pairs that agree
_COARSEST_REFINED = 3.5  # pixels per cell; a larger cell is the mean of many matches already


@dataclass(frozen=True, eq=False)
class FusedCells:
    """A piece of the surface, with the pairs that it was fused from."""

    grid: Grid
    numbers: list[int]  # of the pairs
    pairs: list[AlignedPair]
    by_pair: np.ndarray  # (2, pair, row, col): their heights and confidence
    heights: np.ndarray
    quality: np.ndarray  # without the standard deviation
    height_per_pixel: np.ndarray  # by cell

    @property
    def confidence(self) -> np.ndarray:
        return self.quality[0]

    def layers(self) -> PairLayers:
        regions = np.stack([each.pair.region.mask(self.grid) for each in self.pairs])
        steps = np.array([each.pair.height_per_pixel for each in self.pairs], np.float32)
        return PairLayers(self.by_pair[0], self.by_pair[1], regions, steps)


class PairStatistics(NamedTuple):
    """Of the whole survey, so that all windows are treated alike."""

    reliability: np.ndarray  # by pair
    gsd: float  # the median
    height_per_pixel: float  # likewise


def checked_heights(cells: FusedCells, survey: PairStatistics) -> tuple[np.ndarray, np.ndarray]:
    """The heights without those that are false, and refined; and their standard deviations."""
    heights, step, cell_size = cells.heights, survey.height_per_pixel, cells.grid.cell_size
    if np.isnan(heights).all():
        return heights, heights
    stack = read_images(cells.pairs, cells.grid, np.nanmin(heights), np.nanmax(heights))
    # A pattern leaves holes between its false levels, and goes on beneath them.
    rays = rays_to(nearest(heights, np.isfinite(heights), 2 * PATCH), stack, step)
    layers = cells.layers()
    sees = visibility(heights, obstacles(heights, layers), stack, rays)
    both_see = sees[stack.of_pair].all(axis=1)
    votes = count_votes(heights, layers, survey.reliability[cells.numbers], both_see)
    is_disputed = (votes.share < _UNDISPUTED) | (cells.confidence <= SURE)
    kept = confirmed(heights, votes, step) & ~ambiguous(rays, stack.greys, is_disputed)
    is_lone = votes.agreeing < 2
    kept &= ~(is_lone & unfounded(np.where(kept, heights, np.nan), rays.greys, stack.of_pair, step))
    heights = np.where(kept, heights, np.nan)
    if cell_size <= _COARSEST_REFINED * survey.gsd:
        heights = flattened(refined(heights, rays, sees & kept, stack.greys, cell_size), step)
    deviations = standard_deviation(heights, cells.confidence, cells.height_per_pixel, rays.greys)
    return heights, deviations
