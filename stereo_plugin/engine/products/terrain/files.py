"""The terrain's rasters, and its ground class in a point cloud."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ....protocol.events import Report
from ...core.grid import Window
from ...core.points import Points
from ...formats.cog import CogWriter
from ...formats.crs import horizontal, unit_name
from ...formats.heights import FILLED, HeightRaster
from ...formats.records import with_dem_relocated
from ...formats.source_names import source_name
from ..export_files import CellCounts
from .stage import BareEarth

_TILE = 1024


class TerrainFiles(NamedTuple):
    terrain: Path
    heights: Path | None


def write_terrain(files: TerrainFiles, earth: BareEarth, report: Report) -> CellCounts:
    dsm, counts = earth.dsm, CellCounts()
    record, unit = with_dem_relocated(dsm.record, dsm.source), unit_name(dsm.metres_per_height_unit)
    own = record | {"terrain": {"dsm": source_name(dsm.source)}}
    with ExitStack() as opened:
        writer = CogWriter(files.terrain, dsm.grid, ("height", FILLED), unit=unit, record=own)
        terrain, above = opened.enter_context(writer), None
        if files.heights:
            exports = [*record.get("exports", []), {"above_dtm": files.terrain.name}]
            own = record | {"exports": exports, "height_datum": "unknown", "ortho_height": None}
            grid = replace(dsm.grid, crs=horizontal(dsm.grid.crs))
            bands = ("height", FILLED) if dsm.filled else ("height",)
            above = opened.enter_context(
                CogWriter(files.heights, grid, bands, unit=unit, record=own)
            )
        for window, tile in earth.tiles(report):
            counts.add(tile.terrain, tile.is_interpolated)
            terrain.write(window, _flagged(tile.terrain, tile.is_interpolated))
            if above and dsm.filled:
                above.write(window, _flagged(tile.above, dsm.filled.read(window) > 0))
            elif above:
                above.write(window, tile.above)
    return counts


def _flagged(heights: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.stack([heights, np.where(np.isnan(heights), np.float32("nan"), flags)])


def heights_above(terrain: HeightRaster, points: Points) -> np.ndarray:
    """In the terrain's unit; NaN for points beside it."""
    cols, rows = terrain.grid.world_to_pixel(points.x, points.y)
    ground = np.full(len(points), np.nan)
    inside = (cols > -1) & (rows > -1) & (cols < terrain.grid.width) & (rows < terrain.grid.height)
    across = terrain.grid.width // _TILE + 1
    tiles = np.where(inside, rows.clip(0) // _TILE * across + cols.clip(0) // _TILE, -1)
    for tile in np.unique(tiles[inside]):
        row, col = divmod(int(tile), across)
        window = Window(col * _TILE, row * _TILE, _TILE + 1, _TILE + 1)
        window, own = window.intersection(terrain.grid.window), tiles == tile
        places = rows[own] - window.row, cols[own] - window.col
        ground[own] = ndimage.map_coordinates(terrain.read(window), places, order=1, mode="nearest")
    return points.z / terrain.metres_per_height_unit - ground
