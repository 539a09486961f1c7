"""The DSM as an orthophoto needs it: without holes, and in the block's CRS and map units."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from ....protocol.events import Report
from ....protocol.messages import Message
from ...core.grid import Bounds, Grid, Window
from ...formats import crs as systems
from ...formats.heights import HeightRaster
from ...formats.polygons import Polygons
from ..export_grid import is_north_up, like_cell
from ..filling import fill_holes
from ..tiles import coarser, each_tile, stored

_TILE = 1024
_WIDEST_HOLE = 200  # cells
_WALL = 3.0  # cells of height between neighbours


@dataclass(frozen=True)
class Surface:
    raster: HeightRaster
    tops: np.ndarray  # of its tiles, each with its neighbours

    def ceiling(self, window: Window) -> float:
        """No height within a tile's length of `window` is greater."""
        tiles = window.intersection(self.raster.grid.window).coarser(_TILE)
        return float(self.tops[tiles.slices].max(initial=-np.inf))

    def heights_on(self, grid: Grid) -> np.ndarray:
        """Bilinear, but for walls, which stay upright."""
        own = self.raster.grid
        window = own.window_of(grid.bounds).padded(2)
        heights, part = self.raster.read(window), own.subgrid(window)
        cols = part.world_to_pixel(*grid.pixel_to_world(np.arange(grid.width), 0))[0]
        rows = part.world_to_pixel(*grid.pixel_to_world(0, np.arange(grid.height)))[1]
        top, left = rows.astype(int), cols.astype(int)
        down, across = (rows - top).astype(np.float32)[:, None], (cols - left).astype(np.float32)
        corners = np.array([heights[top + i][:, left + j] for i in (0, 1) for j in (0, 1)])
        upper, lower = corners[::2] + (corners[1::2] - corners[::2]) * across
        blend = upper + (lower - upper) * down
        # The corner nearest to the blend gives a wall an outline without stairs.
        at_wall = np.ptp(corners, axis=0) > _WALL * own.cell_size
        choices = corners[:, at_wall]
        blend[at_wall] = np.choose(np.abs(choices - blend[at_wall]).argmin(axis=0), choices)
        nearest = heights[rows.round().astype(int)][:, cols.round().astype(int)]
        return np.where(np.isnan(blend), nearest, blend)


def prepare_surface(
    dsm: HeightRaster, crs: str, bounds: Bounds, finest: float, path: Path, report: Report
) -> Surface:
    """Within `bounds`, on cells of at least `finest`."""
    grid = _grid_for(dsm.grid, crs, bounds, finest)
    overlap = dsm.record.get("overlap")
    # Lakes that the reconstruction left out belong in the picture.
    outline = overlap and Polygons.from_rings(Polygons(overlap).rings(), dsm.grid.crs).to_crs(crs)
    tops = np.full(coarser(grid, _TILE).shape, -np.inf)

    def filled(window: Window) -> np.ndarray:
        heights = _filled(dsm, grid, outline, window)
        tops[window.coarser(_TILE).slices] = np.nanmax(heights, initial=-np.inf)
        return heights

    raster = stored(path, grid, each_tile(filled, grid, _TILE, Message("Reading the DSM"), report))
    return Surface(raster, ndimage.maximum_filter(tops, 3))


def _grid_for(own: Grid, crs: str, bounds: Bounds, finest: float) -> Grid:
    if systems.same_horizontal(own.crs, crs) and is_north_up(own) and own.cell_size >= finest:
        return replace(own.subgrid(own.window_of(bounds).intersection(own.window)), crs=crs)
    return Grid.covering(bounds, max(like_cell(own, crs), finest), crs)


def _filled(dsm: HeightRaster, grid: Grid, outline: Polygons | None, window: Window) -> np.ndarray:
    outer = window.padded(_WIDEST_HOLE).intersection(grid.window)
    inner, unit_m = window.relative_to(outer).slices, systems.metres_per_unit(grid.crs)
    heights_m = dsm.heights_on(grid.subgrid(outer)) * systems.metres_per_height_unit(grid.crs)
    holes = np.zeros(outer.shape, bool)
    holes[inner] = outline.mask(grid.subgrid(window)) if outline else True
    whole = fill_holes(heights_m, grid.cell_size * unit_m, _WIDEST_HOLE, holes)
    return np.where(holes, whole, heights_m)[inner] / unit_m
