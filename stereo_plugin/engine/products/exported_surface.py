"""The exported heights, computed for any window of the output's grid alone."""

from dataclasses import dataclass

import numpy as np

from ...protocol.jobs.export import Export
from ..core.grid import Grid, Window
from ..formats.crs import metres_per_height_unit
from ..formats.heights import HeightRaster
from ..formats.polygons import Polygons
from .export_grid import cell_metres


@dataclass(frozen=True)
class Surface:
    job: Export
    dsm: HeightRaster
    dtm: HeightRaster | None
    grid: Grid
    height_unit_m: float
    overlap: Polygons | None  # filling stays inside, and so out of excluded areas

    @property
    def has_flags(self) -> bool:
        return self.job.fill or self.dsm.filled is not None

    def block(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Heights in the output's unit, and which of them were filled."""
        outer = window.padded(self.job.max_hole if self.job.fill else 0)
        inner = window.relative_to(outer).slices
        grid = self.grid.subgrid(window)
        unit_m = metres_per_height_unit(grid.crs)
        around = self.dsm.heights_on(self.grid.subgrid(outer), self.job.resampling) * unit_m
        heights = around[inner]
        filled = np.zeros(window.shape, bool)
        if self.dsm.filled:
            method = "nearest" if self.job.resampling == "nearest" else "max"
            filled = self.dsm.filled.warp(grid, method) > 0
        if self.job.fill and np.isnan(heights).any():
            from .filling import fill_holes  # numba is slow to import

            whole = fill_holes(around, max(cell_metres(self.grid)), self.job.max_hole)[inner]
            holes = np.isnan(heights) & (self.overlap.mask(grid) if self.overlap else True)
            heights, filled = np.where(holes, whole, heights), filled | holes
        if self.job.shift:
            heights = heights + self.job.shift[2]
        if self.dtm:
            heights = heights - self.dtm.heights_on(grid) * unit_m
        return heights / self.height_unit_m, filled
