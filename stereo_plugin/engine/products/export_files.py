"""The heights of an export, computed and written block by block."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.grid import Grid, Window
from ..core.shading import hillshade
from ..formats.cog import BLOCK, CogWriter
from ..formats.crs import horizontal, metres_per_height_unit, unit_name
from ..formats.drivers import RasterFormat
from ..formats.heights import FILLED, FLAGS_ITEM, HeightRaster
from ..formats.polygons import Polygons
from .export_grid import ExportSettings, cell_metres

_TILE = 4 * BLOCK
_SAMPLE_STRIDE = 997  # cells; a prime, so that samples do not fall in columns


@dataclass(frozen=True)
class ExportedSurface:
    """The exported heights, for any window of the output's grid."""

    settings: ExportSettings
    dsm: HeightRaster
    dtm: HeightRaster | None
    grid: Grid
    height_unit_m: float
    overlap: Polygons | None  # filling stays inside, and so out of excluded areas

    @property
    def has_flags(self) -> bool:
        return self.settings.fill or self.dsm.filled is not None

    def block(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Heights in the output's unit, and which of them were filled."""
        outer = window.padded(self.settings.max_hole if self.settings.fill else 0)
        inner = window.relative_to(outer).slices
        grid = self.grid.subgrid(window)
        unit_m = metres_per_height_unit(grid.crs)
        around = self.dsm.heights_on(self.grid.subgrid(outer), self.settings.resampling) * unit_m
        heights = around[inner]
        filled = np.zeros(window.shape, bool)
        if self.dsm.filled:
            method = "nearest" if self.settings.resampling == "nearest" else "max"
            filled = self.dsm.filled.warp(grid, method) > 0
        if self.settings.fill and np.isnan(heights).any():
            from .filling import fill_holes  # numba is slow to import

            holes = np.isnan(heights) & (self.overlap.mask(grid) if self.overlap else True)
            wanted, widest = np.pad(holes, self.settings.max_hole), self.settings.max_hole
            whole = fill_holes(around, max(cell_metres(self.grid)), widest, wanted)[inner]
            heights, filled = np.where(holes, whole, heights), filled | holes
        if self.settings.shift:
            heights = heights + self.settings.shift[2]
        if self.dtm:
            heights = heights - self.dtm.heights_on(grid) * unit_m
        return heights / self.height_unit_m, filled


@dataclass
class CellCounts:
    cells: int = 0
    filled: int = 0
    samples: list[np.ndarray] = field(default_factory=list)

    def add(self, heights: np.ndarray, filled: np.ndarray) -> None:
        known = np.isfinite(heights)
        self.cells += int(known.sum())
        self.filled += int((known & filled).sum())
        self.samples.append(heights[known][::_SAMPLE_STRIDE].copy())


@dataclass
class ExportWriter:
    """Writes windows of a surface in one format."""

    surface: ExportedSurface
    format: RasterFormat
    record: dict[str, Any]
    report: Report
    total_cells: int  # of all the files, for the progress bar
    done_cells: int = 0

    def _tiles(self, window: Window) -> Iterator[Window]:
        for tile in window.intersection(self.surface.grid.window).tiles(_TILE):
            yield tile
            self.done_cells += tile.width * tile.height
            self.report(Progress(Message("Exporting"), self.done_cells, self.total_cells))

    def grid(self, window: Window) -> Grid:
        grid = self.surface.grid.subgrid(window)
        # Heights above the terrain are on no vertical datum.
        return replace(grid, crs=horizontal(grid.crs)) if self.surface.dtm else grid

    def write_heights(
        self, path: Path, window: Window, outline: Polygons | None = None
    ) -> CellCounts:
        grid, nodata, counts = self.grid(window), self.format.nodata, CellCounts()
        has_band = self.surface.has_flags and self.format.holds_two_bands
        record = self.record
        if outline and self.surface.overlap:  # or the other sheets would count as holes in this one
            record = record | {"overlap": self.surface.overlap.intersection(outline).wkt}
        with ExitStack() as files:
            writer = CogWriter(
                path,
                grid,
                bands=("height", FILLED) if has_band else ("height",),
                nodata=nodata,
                unit=unit_name(self.surface.height_unit_m),
                record=record,
                driver=self.format.driver,
            )
            files.enter_context(writer)
            flag_writer = None
            if self.surface.has_flags and not has_band:
                beside = path.with_name(f"{path.stem}.{FILLED}.tif")
                flag_writer = files.enter_context(CogWriter(beside, grid, (FILLED,), "uint8", 255))
                writer.metadata[FLAGS_ITEM] = beside.name
            for tile in self._tiles(window):
                heights, filled = self.surface.block(tile)
                if outline:
                    heights[~outline.mask(self.grid(tile))] = np.nan
                counts.add(heights, filled)
                place, empty = tile.relative_to(window), np.isnan(heights)
                layers = np.stack([heights, filled] if has_band else [heights])
                writer.write(place, np.where(empty, np.float32(nodata), layers))
                if flag_writer:
                    flag_writer.write(place, np.where(empty, np.uint8(255), filled))
            if not counts.cells:
                raise NoHeights
        return counts

    def write_hillshade(self, path: Path, driver: str) -> None:
        window, unit_m = self.surface.grid.window, self.surface.height_unit_m
        grid = replace(self.surface.grid, crs=horizontal(self.surface.grid.crs))
        with CogWriter(path, grid, ("hillshade",), "uint8", 0, driver=driver) as writer:
            for tile in self._tiles(window):
                heights, _ = self.surface.block(tile.padded(1))
                light = hillshade(heights * unit_m, cell_metres(grid))[1:-1, 1:-1]
                writer.write(tile, np.nan_to_num(1 + 254 * light).round().astype(np.uint8))


class NoHeights(Exception):
    """Abandons a file that would hold no height."""
