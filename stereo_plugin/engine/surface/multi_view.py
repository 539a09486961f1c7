"""Holds one window of the fused surface against all the images that show it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.grid import Grid
from .confirmation import PairLayers, confirmed, obstacles
from .image_stack import AlignedPair, read_images
from .neighbourhoods import nearest
from .refinement import flattened, refined
from .repetition import PATCH, ambiguous
from .sampling import rays_to, visibility

MARGIN = 64  # cells round a window that bear on it
_COARSEST_REFINED = 3.5  # pixels per cell; a larger cell is the mean of many matches already


@dataclass(frozen=True, eq=False)
class FusedCells:
    """A piece of the surface, with the pairs that it was fused from."""

    grid: Grid
    numbers: list[int]  # of the pairs
    pairs: list[AlignedPair]
    height_per_pixel: np.ndarray
    by_pair: np.ndarray  # their heights
    heights: np.ndarray
    quality: np.ndarray

    def layers(self) -> PairLayers:
        regions = np.stack([each.pair.region.mask(self.grid) for each in self.pairs])
        return PairLayers(self.by_pair, regions, self.height_per_pixel)


def checked_surface(cells: FusedCells, reliability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heights without those that are false, and their quality bands."""
    heights = cells.heights
    if np.isnan(heights).all():
        return heights, cells.quality
    stack = read_images(cells.pairs, cells.grid, np.nanmin(heights), np.nanmax(heights))
    layers, cell_size = cells.layers(), cells.grid.cell_size
    height_per_pixel = float(np.median(cells.height_per_pixel))
    # A pattern leaves holes between its false levels, and goes on beneath them.
    filled = nearest(heights, np.isfinite(heights), 2 * PATCH)
    rays = rays_to(filled, stack, height_per_pixel)
    sees = visibility(heights, obstacles(heights, layers), stack, rays)
    kept = confirmed(heights, layers, reliability, sees[stack.of_pair].all(axis=1))
    heights = np.where(kept & ~ambiguous(rays, stack.greys), heights, np.nan)
    if cell_size < _COARSEST_REFINED * min(each.pair.gsd for each in cells.pairs):
        heights = refined(heights, rays, sees & kept, stack.greys, cell_size)
        heights = flattened(heights, height_per_pixel)
    return heights, cells.quality
