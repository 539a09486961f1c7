"""The grid and the height system of an export."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...protocol.messages import UserError
from ..core.grid import Grid
from ..formats import crs as systems
from ..formats.heights import HeightRaster
from ..formats.records import refuse_above_dtm

_MOST_GROWTH = 64  # times the DSM's cells; a finer grid adds nothing
_ALWAYS_ALLOWED = 400_000_000  # cells


@dataclass(frozen=True)
class ExportSettings:
    crs: str | None
    resolution: float | None
    resampling: str
    snap: bool
    height_unit: str
    height_crs: str | None
    dsm_height_crs: str | None
    shift: tuple[float, float, float] | None
    fill: bool
    max_hole: int
    above_dtm: str | None
    sheets: str | None


def placed(dsm: HeightRaster, settings: ExportSettings) -> HeightRaster:
    """The DSM on the datum that the analyst states, and moved by the horizontal shift."""
    if not dsm.grid.crs and (settings.crs or settings.height_crs or settings.dsm_height_crs):
        raise UserError(
            "no_crs", "{file} has no CRS to convert from. Assign it one first.", file=dsm.source
        )
    wants_datum = settings.height_crs or settings.dsm_height_crs or settings.above_dtm
    if wants_datum:
        refuse_above_dtm(dsm.record, dsm.source)
    grid = replace(dsm.grid, crs=systems.with_heights(dsm.grid.crs, settings.dsm_height_crs))
    grid = grid.shifted(*map_shift(grid, settings))
    return replace(dsm, grid=grid, filled=dsm.filled and replace(dsm.filled, grid=grid))


def target_grid(dsm: HeightRaster, settings: ExportSettings) -> tuple[Grid, float]:
    """The output's grid, and the metres in one unit of its heights."""
    crs, height_unit_m = _target_system(dsm, settings)
    source = dsm.grid
    is_plain = is_north_up(source)
    is_moved = not systems.same_horizontal(crs, source.crs)
    if is_plain and not (is_moved or settings.resolution or settings.snap or settings.sheets):
        return replace(source, crs=crs), height_unit_m
    bounds = systems.transform_bounds(source.crs, crs, source.bounds)
    if bounds.is_empty:
        raise UserError(
            "bad_crs",
            "{file} has no place in {crs}. Choose a CRS made for its region.",
            file=dsm.source,
            crs=systems.crs_name(crs),
        )
    cell_size = settings.resolution or (like_cell(source, crs) if is_moved else source.cell_size)
    grid = Grid.covering(bounds, cell_size, crs)
    refuse_too_large(grid, source)
    return grid, height_unit_m


def is_north_up(grid: Grid) -> bool:
    """And has square cells."""
    _, width, skew, _, _, height = grid.transform
    return skew == 0 and width > 0 and math.isclose(width, -height)


def refuse_too_large(grid: Grid, source: Grid) -> None:
    if grid.width * grid.height > max(_ALWAYS_ALLOWED, _MOST_GROWTH * source.width * source.height):
        raise UserError(
            "too_large",
            "Cells of {size:g} would make a raster of {width} x {height}. Choose larger cells, in "
            "the units of the CRS, or smaller sheets.",
            size=grid.cell_size,
            width=grid.width,
            height=grid.height,
        )


def cell_metres(grid: Grid) -> tuple[float, float]:
    """A north-up cell's width and height on the ground, at the grid's middle."""
    if not grid.crs or systems.is_projected(grid.crs):
        return (grid.cell_size * systems.ground_metres(grid.crs, grid.bounds),) * 2
    latitude = float(grid.pixel_to_world(grid.width / 2, grid.height / 2)[1])
    ellipsoid: Any = systems.definition(grid.crs).ellipsoid
    height = math.radians(grid.cell_size) * ellipsoid.semi_major_metre
    return height * math.cos(math.radians(latitude)), height


def map_shift(grid: Grid, settings: ExportSettings) -> tuple[float, float]:
    east, north, _ = settings.shift or (0, 0, 0)
    width, height = cell_metres(grid)
    return east * grid.cell_size / width, north * grid.cell_size / height


def _target_system(dsm: HeightRaster, settings: ExportSettings) -> tuple[str, float]:
    source = dsm.grid.crs
    plane = systems.horizontal(systems.parse_map_crs(settings.crs) if settings.crs else source)
    asked = settings.height_crs or (
        settings.crs if systems.vertical_datum(settings.crs or "") else None
    )
    if asked and not systems.vertical_datum(source):
        raise UserError(
            "unknown_datum",
            "The vertical datum of {file} is unknown, so it cannot be converted. Name it with "
            "--dsm-height-crs.",
            file=dsm.source,
        )
    crs = systems.with_heights(plane, asked or (source if systems.vertical_datum(source) else None))
    changes_unit = systems.metres_per_unit(plane) != systems.metres_per_unit(source)
    if settings.height_unit != "auto":
        height_unit_m = systems.METRES_PER[settings.height_unit]
    elif asked or (changes_unit and not systems.vertical_datum(source)):
        height_unit_m = systems.metres_per_height_unit(crs)
    else:
        height_unit_m = dsm.metres_per_height_unit
    return systems.with_height_unit(crs, height_unit_m), height_unit_m


def like_cell(source: Grid, crs: str) -> float:
    """The DSM's cell size in the units of `crs`, rounded to two digits."""
    corners = source.pixel_to_world(
        source.width // 2 + np.array([0, 1, 0]), source.height // 2 + np.array([0, 0, 1])
    )
    x, y = systems.transform_xy(source.crs, crs, *corners)
    area = abs((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0]))
    return float(f"{math.sqrt(area):.2g}")
