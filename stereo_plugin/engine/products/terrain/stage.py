"""From a DSM to its terrain, in passes over tiles that leave their results in a scratch folder.

Ground is found on cells of about a metre. Holes in it are closed from coarse to fine, so that no
tile needs more than a narrow margin, however wide they are.
"""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ....protocol.events import Report
from ....protocol.messages import Message, UserError
from ...core.grid import Grid, Window
from ...formats.crs import crs_name, is_in_region, is_projected
from ...formats.heights import HeightRaster
from ...formats.polygons import Polygons
from ..export_grid import cell_metres
from ..tiles import Tiles, coarser, each_tile, stored
from .ground import find_ground, tolerance_m
from .pyramid import STEP, completed, drawn_to, enlarged, medians, reduced

_WORKING_CELL_M = 1.0
_FINEST_CELL_M = 0.005
_CONTEXT_M = 200.0  # round a tile, so that it sees the walls of a hall that it lies on
_WIDEST_HOLE = 101  # working cells that the terrain spans where the DSM has no heights
_TILE = 512
_MARGIN = 32  # cells over which the edge of a tile's spline fades
_COARSEST = 128  # cells along the level that is solved whole
_EXTENT = 2  # the band that is 1 where there is to be a terrain


class TerrainTile(NamedTuple):
    terrain: np.ndarray  # in the DSM's unit, as is the next
    above: np.ndarray
    is_interpolated: np.ndarray


@dataclass(frozen=True)
class BareEarth:
    dsm: HeightRaster
    factor: int  # DSM cells along a working cell
    ground: HeightRaster  # metres on working cells, empty where there is no ground
    surface: HeightRaster  # the same without holes
    overlap: Polygons | None

    @property
    def tolerance(self) -> float:
        """How far a ground point may lie from the terrain, in the DSM's unit."""
        return tolerance_m(_cell_m(self.ground.grid)) / self.dsm.metres_per_height_unit

    def tiles(self, report: Report) -> Tiles[TerrainTile]:
        stage = Message("Writing the terrain")
        return each_tile(self._tile, self.dsm.grid, 2 * _TILE, stage, report)

    def smooth_tiles(self, report: Report) -> Tiles[np.ndarray]:
        """The terrain on the working cells, without the noise that would fray its contours."""
        return each_tile(self._smooth_tile, self.surface.grid, _TILE, Message("Contouring"), report)

    def _tile(self, window: Window) -> TerrainTile:
        cells = window.coarser(self.factor).padded(4).intersection(self.surface.grid.window)
        outer, unit_m = cells.finer(self.factor), self.dsm.metres_per_height_unit
        heights = self.dsm.read(outer)
        surface = enlarged(self.surface.read(cells), self.factor, outer.shape) / unit_m
        is_ground = np.isfinite(self.ground.read(cells))
        if self.factor > 1:
            is_near = self._repeated(ndimage.maximum_filter(is_ground, 3))
            is_ground = is_near & (np.abs(heights - surface) < self.tolerance)
            # Matching rounds off the foot of a wall, which would leave its outline in the terrain.
            is_foot = ndimage.maximum_filter(
                heights - surface > 2 * self.tolerance, self.factor | 1
            )
            is_ground &= ~is_foot
            surface = drawn_to(surface, np.where(is_ground, heights, np.nan), self.factor / 2)
        inner = window.relative_to(outer).slices
        is_inside = self._repeated(self._extent(cells))[inner] | np.isfinite(heights[inner])
        terrain = np.where(is_ground, heights, surface)[inner]
        terrain[~is_inside] = np.nan
        is_measured = is_ground[inner] & np.isfinite(self.dsm.read_measured(window))
        return TerrainTile(terrain, heights[inner] - terrain, ~is_measured)

    def _smooth_tile(self, window: Window) -> np.ndarray:
        outer = window.padded(4).intersection(self.surface.grid.window)
        surface = np.pad(self.surface.read(outer), 4, "reflect", reflect_type="odd")
        smooth = ndimage.gaussian_filter(surface, 1)[4:-4, 4:-4][window.relative_to(outer).slices]
        return np.where(self._extent(window), smooth / self.dsm.metres_per_height_unit, np.nan)

    def _extent(self, cells: Window) -> np.ndarray:
        extent = self.ground.read(cells, _EXTENT) > 0
        return (
            extent & self.overlap.mask(self.ground.grid.subgrid(cells)) if self.overlap else extent
        )

    def _repeated(self, cells: np.ndarray) -> np.ndarray:
        return cells.repeat(self.factor, 0).repeat(self.factor, 1)


def find_bare_earth(dsm: HeightRaster, scratch: Path, report: Report) -> BareEarth:
    _check_cells(dsm)
    factor = max(round(_WORKING_CELL_M / _cell_m(dsm.grid)), 1)
    grid, stage = coarser(dsm.grid, factor), Message("Finding the ground")
    tiles = each_tile(
        partial(_thinned, dsm, factor),
        grid,
        max(2 * _TILE // factor, 1),
        Message("Reading the DSM"),
        report,
    )
    heights = stored(scratch / "heights.tif", grid, tiles)
    # A small raster is one tile, as a tile with its margin would be no smaller.
    size = 2 * _TILE if max(grid.shape) <= 2 * _TILE else _TILE
    tiles = each_tile(partial(_classified, heights), grid, size, stage, report)
    ground = stored(scratch / "ground.tif", grid, tiles, bands=2)
    if not (surface := _closed(ground, scratch, report)):
        raise UserError("no_heights", "{file} holds no heights. Check the file.", file=dsm.source)
    overlap = dsm.record.get("overlap")
    return BareEarth(dsm, factor, ground, surface, overlap and Polygons(overlap, dsm.grid.crs))


def _check_cells(dsm: HeightRaster) -> None:
    crs, (x, y) = dsm.grid.crs, dsm.grid.bounds[:2]
    if crs and not is_projected(crs) and not is_in_region(crs, x, y, 0):
        raise UserError(
            "wrong_crs",
            "{file} is in {crs}, but its coordinates are no degrees. Assign the right CRS.",
            file=dsm.source,
            crs=crs_name(crs),
        )
    if (size := _cell_m(dsm.grid)) < _FINEST_CELL_M:
        raise UserError(
            "too_large",
            "The cells of {file} are {size:.2g} m wide, and a terrain needs {least:g} m or more. "
            "Check its CRS, or export it with larger cells.",
            file=dsm.source,
            size=size,
            least=_FINEST_CELL_M,
        )


def _cell_m(grid: Grid) -> float:
    return math.sqrt(math.prod(cell_metres(grid)))


def _thinned(dsm: HeightRaster, factor: int, window: Window) -> np.ndarray:
    return medians(dsm.read(window.finer(factor)), factor) * dsm.metres_per_height_unit


def _classified(raster: HeightRaster, window: Window) -> np.ndarray:
    cell_m = _cell_m(raster.grid)
    outer = window.padded(max(round(_CONTEXT_M / cell_m), _WIDEST_HOLE))
    outer = outer.intersection(raster.grid.window)
    heights = raster.read(outer)
    ground = np.where(find_ground(heights, cell_m), heights, np.nan)
    near = ndimage.maximum_filter(np.pad(np.isfinite(heights), _WIDEST_HOLE), _WIDEST_HOLE)
    extent = ndimage.minimum_filter(near, _WIDEST_HOLE)[(slice(_WIDEST_HOLE, -_WIDEST_HOLE),) * 2]
    return np.stack([ground, extent])[(slice(None), *window.relative_to(outer).slices)]


def _closed(ground: HeightRaster, scratch: Path, report: Report) -> HeightRaster | None:
    """The surface through `ground`; None if that is empty."""
    grid, stage = ground.grid, Message("Interpolating the terrain")
    path = scratch / f"surface_{grid.width}_{grid.height}.tif"
    if max(grid.shape) <= _COARSEST:
        if np.isnan(heights := ground.read()).all():
            return None
        surface = completed(heights, None, _cell_m(grid))
        return stored(path, grid, each_tile(lambda _: surface, grid, _COARSEST, stage, report))
    level = coarser(grid, STEP)
    tiles = each_tile(partial(_reduced, ground), level, _TILE // 2, stage, report)
    thinned = stored(path.with_stem(f"{path.stem}_ground"), level, tiles)
    if not (rough := _closed(thinned, scratch, report)):
        return None
    return stored(
        path, grid, each_tile(partial(_completed, ground, rough), grid, _TILE, stage, report)
    )


def _reduced(ground: HeightRaster, window: Window) -> np.ndarray:
    return reduced(ground.read(window.padded(1).finer(STEP)))[1:-1, 1:-1]


def _completed(ground: HeightRaster, rough: HeightRaster, window: Window) -> np.ndarray:
    outer = window.padded(_MARGIN).intersection(ground.grid.window)
    surface = completed(ground.read(outer), rough.read(outer.coarser(STEP)), _cell_m(ground.grid))
    return surface[window.relative_to(outer).slices]
