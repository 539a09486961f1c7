"""The DEM that orthophotos were projected on, read piece by piece into the block's space."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...protocol.messages import UserError
from ..core.grid import Bounds, Grid
from ..formats import crs as systems
from ..formats.heights import HeightRaster, resample
from ..geometry.terrain import Terrain

_ROUGH_CELLS = 256  # along the block
_KERNEL_CELLS = 3


@dataclass(frozen=True, eq=False)
class HeightArray:
    """A DEM that was computed and not read. Its heights are in the height unit of its CRS."""

    grid: Grid
    heights: np.ndarray
    record = None  # as a `HeightRaster` has; the cameras that were found with it hold its record

    def heights_on(self, grid: Grid, resampling: str) -> np.ndarray:
        reach = _KERNEL_CELLS * max(grid.cell_size, self.grid.cell_size)
        window = self.grid.window_of(grid.bounds.padded(reach)).intersection(self.grid.window)
        if window.is_empty:
            return np.full(grid.shape, np.nan)
        return resample(self.heights[window.slices], self.grid.subgrid(window), grid, resampling)


@dataclass(frozen=True)
class OrthoDem:
    raster: HeightRaster | HeightArray
    crs: str
    bounds: Bounds  # of the orthophotos
    cell_size: float  # in the block's map units

    @classmethod
    def under(cls, bounds: Bounds, crs: str, raster: HeightRaster | HeightArray) -> OrthoDem:
        left, bottom, right, top = bounds
        under = raster.grid.window_of(systems.transform_bounds(crs, raster.grid.crs, bounds))
        cell_size = ((right - left) * (top - bottom) / (under.width * under.height)) ** 0.5
        return cls(raster, crs, bounds, cell_size)

    def terrain(self, bounds: Bounds, cell_size: float) -> Terrain:
        grid = Grid.covering(bounds, cell_size, self.crs)
        resampling = "cubic" if cell_size <= self.cell_size else "bilinear"
        heights = self.raster.heights_on(grid, resampling).astype(np.float64)
        return Terrain(grid, heights * systems.height_scale(self.crs))

    def rough(self, source: str | None) -> Terrain:
        """A coarse copy of all of it. `source` names it in the error if it is empty."""
        left, bottom, right, top = self.bounds
        rough = self.terrain(self.bounds, max(right - left, top - bottom) / _ROUGH_CELLS)
        if np.isnan(rough.heights).all():
            raise UserError(
                "wrong_dem",
                "{file} has no heights under the orthophotos. Choose the DEM that they were "
                "projected on, and check its CRS.",
                file=source,
            )
        return rough
