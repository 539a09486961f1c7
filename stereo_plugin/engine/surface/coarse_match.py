"""Matches a whole pair at low resolution, to learn its guide and what each tile must search."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..block.pairs import Pair
from ..core.grid import Bounds, Grid
from ..formats.crs import metres_per_unit
from ..geometry.terrain import Terrain
from ..orientation.pair_ties import Probe
from .tile import Measurement
from .tiling import Box, Layout, LoadedTile

TILE_SIZE = 1024  # pixels of ground, each way

_SCOUTED_PIXELS = 1.5e6
# The guide follows hills and not houses, which would tilt the streets round them.
_GUIDE_METRES, _GUIDE_PIXELS = 30, (24, 400)
_SURE = 0.6  # confidence; one blunder would have its whole tile search far and wide
_WIDEST_SEARCH = 1500  # pixels of disparity to either side of the guide


@dataclass(frozen=True, eq=False)
class Scout:
    layout: Layout  # guided by the ties
    box: Box
    reduction: float
    lattice: Grid

    @classmethod
    def of(cls, pair: Pair, found: Probe) -> Scout:
        ties = found.ground
        rough = Terrain.through(ties)
        layout = Layout(pair, found.row_error, rough.smoothed(4 * rough.grid.cell_size))
        lowest, highest = np.percentile(ties[:, 2] - layout.guide.height_at(ties), [1, 99])
        # Ties are sparse, so a tower may stand between them.
        diagonal = 2 * max(float(np.hypot(*photo.middle)) for photo in pair.photos)
        pixels = diagonal * pair.photos[0].view.pixel_size_at(pair.centre) / pair.pixel_size
        leeway = min(max(0.08 * pixels, 100), _WIDEST_SEARCH) * pair.height_per_pixel
        left, bottom, right, top = bounds = layout.bounds
        area = (right - left) * (top - bottom) / pair.pixel_size**2
        reduction = max(math.sqrt(area / _SCOUTED_PIXELS), 4 if area > 1e6 else 2)
        lattice = Grid.covering(pair.region.bounds, 2 * reduction * pair.pixel_size)
        box = Box(bounds, 2 * lowest - leeway / 2, 2 * highest + leeway)
        return cls(layout, box, reduction, lattice)

    def load(self) -> LoadedTile | None:
        return self.layout.load(self.box, self.lattice, self.reduction)

    def divide(
        self, loaded: LoadedTile, found: Measurement, tile_size: int
    ) -> tuple[Layout, list[Box]]:
        """The pair's tiles, given what was measured on the one that `load` gave."""
        pair, cell = self.layout.pair, self.lattice.cell_size
        heights = np.full(self.lattice.shape, np.nan)
        sure = found.heights.where(found.confidence > _SURE, math.nan)
        heights[loaded.window.slices] = sure.cpu().numpy() + loaded.origin[2]
        layout = self.layout
        if np.isfinite(heights).sum() >= 20:
            pixels = _GUIDE_METRES / metres_per_unit(pair.region.crs) / pair.pixel_size
            radius = float(np.clip(pixels, *_GUIDE_PIXELS)) * pair.pixel_size
            layout = replace(layout, guide=Terrain(self.lattice, heights).smoothed(radius))
        wanted = pair.region.mask(self.lattice)
        x, y = (values[wanted] for values in self.lattice.centres())
        relief = heights[wanted] - layout.guide.height_at(np.column_stack([x, y]))
        along, down = layout.to_axes(x, y)
        boxes = []
        for square in layout.squares(tile_size * pair.pixel_size):
            left, bottom, right, top = square.padded(cell)
            near = (left < along) & (along < right) & (bottom < down) & (down < top)
            if near.any():
                bounds = Bounds.around(along[near], down[near]).padded(2 * cell)
                boxes.append(Box(square.intersection(bounds), *_range(relief[near], pair)))
        return layout, sorted(boxes, key=lambda box: _first_row(layout, box))


def _range(relief: np.ndarray, pair: Pair) -> tuple[float, float]:
    seen = np.append(relief[np.isfinite(relief)], 0) / pair.height_per_pixel
    pixels = 1.1 * np.percentile(seen, [0.1, 99.95]) + (-8, 40)  # the overview misses slim towers
    lowest, highest = pixels.clip(-_WIDEST_SEARCH, _WIDEST_SEARCH) * pair.height_per_pixel
    return float(lowest), float(highest)


def _first_row(layout: Layout, box: Box) -> float:
    """Tiles go down the image, since a file in strips is decoded a whole row at a time."""
    corners = layout.guide.drape(layout.to_map(box.bounds, 2))
    return float(np.nan_to_num(layout.pair.views[0].world_to_pixel(corners)[..., 1]).min())
