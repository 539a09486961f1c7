"""Matches a whole pair at low resolution, which gives its seed surface and each tile's range."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..block.pairs import Pair
from ..core.grid import Bounds, Grid
from ..formats.crs import metres_per_unit
from ..geometry.terrain import Terrain
from ..orientation.pair_ties import PairTies
from .tile import Measurement
from .tiling import LoadedTile, PairGeometry, TileExtent

TILE_SIZE = 1024  # pixels of ground, each way

_COARSE_PIXELS = 1.5e6
# The seed surface follows hills and not houses, which would tilt the streets round them.
_SEED_METRES, _SEED_PIXELS = 30, (24, 400)
_SURE = 0.6  # confidence; one blunder would have its whole tile search a wide range
_FEWEST_CELLS = 20  # of sure heights, for a seed surface
_WIDEST_SEARCH = 1500  # pixels of disparity to either side of the seed surface


@dataclass(frozen=True, eq=False)
class CoarseMatch:
    geometry: PairGeometry  # with a seed surface through the tie points
    extent: TileExtent
    reduction: float
    lattice: Grid

    @classmethod
    def of(cls, pair: Pair, found: PairTies) -> CoarseMatch:
        ties = found.ground
        rough = Terrain.through(ties)
        geometry = PairGeometry(pair, found.y_parallax, rough.smoothed(4 * rough.grid.cell_size))
        lowest, highest = np.percentile(ties[:, 2] - geometry.seed_surface.height_at(ties), [1, 99])
        # Widen the range: sparse tie points can miss a tower.
        diagonal = 2 * max(float(np.hypot(*photo.middle)) for photo in pair.photos)
        pixels = diagonal * pair.photos[0].view.gsd_at(pair.centre) / pair.gsd
        leeway = min(max(0.08 * pixels, 100), _WIDEST_SEARCH) * pair.height_per_pixel
        left, bottom, right, top = bounds = geometry.bounds
        area = (right - left) * (top - bottom) / pair.gsd**2
        reduction = max(math.sqrt(area / _COARSE_PIXELS), 4 if area > 1e6 else 2)
        lattice = Grid.covering(pair.region.bounds, 2 * reduction * pair.gsd)
        extent = TileExtent(bounds, 2 * lowest - leeway / 2, 2 * highest + leeway)
        return cls(geometry, extent, reduction, lattice)

    def load(self) -> LoadedTile | None:
        return self.geometry.load(self.extent, self.lattice, self.reduction)

    def divide(
        self, loaded: LoadedTile, found: Measurement, tile_size: int
    ) -> tuple[PairGeometry, list[TileExtent]]:
        """The pair's tiles, given what was measured on the one that `load` gave."""
        pair, cell = self.geometry.pair, self.lattice.cell_size
        heights = np.full(self.lattice.shape, np.nan)
        sure = found.heights.where(found.confidence > _SURE, math.nan)
        heights[loaded.window.slices] = sure.cpu().numpy() + loaded.origin[2]
        geometry = self.geometry
        if np.isfinite(heights).sum() >= _FEWEST_CELLS:
            pixels = _SEED_METRES / metres_per_unit(pair.region.crs) / pair.gsd
            radius = float(np.clip(pixels, *_SEED_PIXELS)) * pair.gsd
            geometry = replace(
                geometry, seed_surface=Terrain(self.lattice, heights).smoothed(radius)
            )
        inside = pair.region.mask(self.lattice)
        x, y = (values[inside] for values in self.lattice.centres())
        relief = heights[inside] - geometry.seed_surface.height_at(np.column_stack([x, y]))
        along, down = geometry.to_axes(x, y)
        extents = []
        for square in geometry.squares(tile_size * pair.gsd):
            left, bottom, right, top = square.padded(cell)
            near = (left < along) & (along < right) & (bottom < down) & (down < top)
            if near.any():
                bounds = Bounds.around(along[near], down[near]).padded(2 * cell)
                extents.append(TileExtent(square.intersection(bounds), *_range(relief[near], pair)))
        return geometry, sorted(extents, key=lambda extent: _first_row(geometry, extent))


def _range(relief: np.ndarray, pair: Pair) -> tuple[float, float]:
    seen = np.append(relief[np.isfinite(relief)], 0) / pair.height_per_pixel
    pixels = 1.1 * np.percentile(seen, [0.1, 99.95]) + (
        -8,
        40,
    )  # the coarse match misses slim towers
    lowest, highest = pixels.clip(-_WIDEST_SEARCH, _WIDEST_SEARCH) * pair.height_per_pixel
    return float(lowest), float(highest)


def _first_row(geometry: PairGeometry, extent: TileExtent) -> float:
    """Tiles go down the image, since a file in strips is decoded a whole row at a time."""
    corners = geometry.seed_surface.drape(geometry.to_map(extent.bounds, 2))
    return float(np.nan_to_num(geometry.pair.views[0].world_to_pixel(corners)[..., 1]).min())
