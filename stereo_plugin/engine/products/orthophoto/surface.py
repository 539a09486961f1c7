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
from ..tiles import coarser, covering, each_tile, stored

_TILE = 1024
_WIDEST_HOLE = 200  # cells
_WALL = 2.0  # cells of height between neighbours


@dataclass(frozen=True)
class Surface:
    raster: HeightRaster
    tops: np.ndarray  # of its tiles, each with its neighbours

    def ceiling(self, window: Window) -> float:
        """No height within a tile's length of `window` is greater."""
        tiles = covering(window.intersection(self.raster.grid.window), _TILE)
        return float(self.tops[tiles.slices].max(initial=-np.inf))

    def heights_on(self, grid: Grid) -> np.ndarray:
        """Bilinear, but for walls, which stay upright."""
        own = self.raster.grid
        window = own.window_of(grid.bounds).padded(2)
        heights = self.raster.read(window)
        places = np.array(own.subgrid(window).world_to_pixel(*grid.centres())[::-1])
        nearest, linear = (ndimage.map_coordinates(heights, places, order=n) for n in (0, 1))
        span = ndimage.morphological_gradient(heights, footprint=np.ones((3, 3)))
        is_wall = ndimage.map_coordinates(span, places, order=0) > 2 * _WALL * own.cell_size
        return np.where(is_wall | np.isnan(linear), nearest, linear)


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
        tops[covering(window, _TILE).slices] = np.nanmax(heights, initial=-np.inf)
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
