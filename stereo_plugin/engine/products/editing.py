"""Edits to a DSM. They are made as it is read, so its file stays as it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
from scipy import ndimage

from ...protocol.messages import UserError
from ..core.grid import Grid, Window
from ..formats.crs import ground_metres, metres_per_height_unit, transform_bounds
from ..formats.heights import HeightRaster, open_heights
from ..formats.polygons import Polygons, read_polygons
from ..formats.records import above_dtm
from ..formats.water import Lake, read_lakes
from .export_grid import cell_metres

_FEATHER = 8  # cells over which a patch fades in
_PATCH_HOLES = 16  # cells; a patch does not fade towards holes of up to this radius
_SHORE_WIDTHS = (2, 8, 32)  # cells; the next is tried if a shore has no heights
_SHORE_PERCENTILE = 10  # banks, reeds and trees stand above the water
_FINEST_BEND = 0.1  # cells, of a shore
_WIDEST_REFILL = 1000  # cells
_TILE = 1024


@dataclass(frozen=True)
class EditSettings:
    patch: tuple[str, ...]
    flatten: str | None
    flatten_field: str | None
    refill: str | None


@dataclass(frozen=True, kw_only=True)
class _Computed(HeightRaster):
    compute: Callable[[Window], np.ndarray]

    def read(self, window: Window | None = None, band: int | None = None) -> np.ndarray:
        window = window or self.grid.window
        values = np.full(window.shape, np.nan, np.float32)
        if not (inside := window.intersection(self.grid.window)).is_empty:
            values[inside.relative_to(window).slices] = self.compute(inside)
        return values


def edited(dsm: HeightRaster, settings: EditSettings) -> HeightRaster:
    """Patched, flattened and then refilled, with every edited cell flagged."""
    for source in settings.patch:
        patch = _open_patch(source, dsm)
        dsm = _with_edit(dsm, partial(_patched, dsm, patch), partial(_is_patched, dsm, patch))
    if source := settings.flatten or "":
        lakes = read_lakes(source, settings.flatten_field, dsm.grid)
        water = _Water([_levelled(lake, dsm, source) for lake in lakes], dsm.grid)
        if not lakes:
            raise _misses(source, dsm)
        dsm = _with_edit(dsm, partial(water.flattened, dsm), water.covers)
    if source := settings.refill or "":
        spots = read_polygons(source, dsm.grid.crs, dsm.grid.bounds)
        spots = spots.intersection(Polygons.from_bounds(dsm.grid.bounds, dsm.grid.crs))
        if spots.is_empty:
            raise _misses(source, dsm)
        covers = partial(_covers, spots, dsm.grid)
        dsm = _with_edit(dsm, partial(_refilled, dsm, covers, _reach(spots, dsm, source)), covers)
    return dsm


def moved(dsm: HeightRaster, east_m: float, north_m: float, up_m: float) -> HeightRaster:
    metres, unit_m = ground_metres(dsm.grid.crs, dsm.grid.bounds), dsm.metres_per_height_unit
    grid = dsm.grid.shifted(east_m / metres, north_m / metres)
    return _Computed(dsm.file, grid, unit_m, compute=lambda part: dsm.read(part) + up_m / unit_m)


def _with_edit(
    dsm: HeightRaster,
    heights: Callable[[Window], np.ndarray],
    covers: Callable[[Window], np.ndarray],
) -> HeightRaster:
    def flags(window: Window) -> np.ndarray:
        return covers(window) | (dsm.filled.read(window) > 0 if dsm.filled else False)

    filled = _Computed(dsm.file, dsm.grid, 1, compute=flags)
    return _Computed(dsm.file, dsm.grid, dsm.metres_per_height_unit, 1, filled, compute=heights)


def _misses(source: str, dsm: HeightRaster) -> UserError:
    return UserError(
        "no_overlap",
        "Nothing of {edit} lies on {file}. Check its area and CRS.",
        edit=source,
        file=dsm.source,
    )


def _open_patch(source: str, dsm: HeightRaster) -> HeightRaster:
    patch = open_heights(source)
    if bool(above_dtm(patch.record)) != bool(above_dtm(dsm.record)):
        raise UserError(
            "above_dtm",
            "Only one of {patch} and {file} holds heights above a terrain. Patch the DSM itself.",
            patch=source,
            file=dsm.source,
        )
    bounds = transform_bounds(patch.grid.crs, dsm.grid.crs, patch.grid.bounds)
    if bounds.is_empty or bounds.intersection(dsm.grid.bounds).is_empty:
        raise _misses(source, dsm)
    return patch


def _patch_heights(dsm: HeightRaster, patch: HeightRaster, window: Window) -> np.ndarray:
    grid = dsm.grid.subgrid(window)
    unit_m = metres_per_height_unit(grid.crs) if patch.grid.crs else dsm.metres_per_height_unit
    return patch.heights_on(grid) * (unit_m / dsm.metres_per_height_unit)


def _is_patched(dsm: HeightRaster, patch: HeightRaster, window: Window) -> np.ndarray:
    return np.isfinite(_patch_heights(dsm, patch, window))


def _patched(dsm: HeightRaster, patch: HeightRaster, window: Window) -> np.ndarray:
    outer = window.padded(_FEATHER + 2 * _PATCH_HOLES)
    inner = window.relative_to(outer).slices
    old, new = dsm.read(window), _patch_heights(dsm, patch, outer)
    if np.isnan(new).all():
        return old
    near = ndimage.maximum_filter(np.isfinite(new), 2 * _PATCH_HOLES + 1)
    depth = ndimage.distance_transform_cdt(np.pad(near, 1))[1:-1, 1:-1] - _PATCH_HOLES
    share = np.clip(depth[inner] / _FEATHER, 0, 1)
    blend = old + share * (new[inner] - old)
    return np.where(np.isnan(blend), np.fmin(old, new[inner]), blend)


class _Water:
    def __init__(self, lakes: list[Lake], grid: Grid) -> None:
        self._lakes, self._grid = lakes, grid
        self._index = shapely.STRtree([lake.outline.shape for lake in lakes])

    def covers(self, window: Window) -> np.ndarray:
        return np.isfinite(self._levels(window))

    def flattened(self, dsm: HeightRaster, window: Window) -> np.ndarray:
        levels = self._levels(window)
        return np.where(np.isnan(levels), dsm.read(window), levels)

    def _levels(self, window: Window) -> np.ndarray:
        levels, grid = np.full(window.shape, np.nan, np.float32), self._grid.subgrid(window)
        for number in sorted(self._index.query(shapely.box(*grid.bounds))):
            outline, level = self._lakes[number]
            if not (part := grid.window_of(outline.bounds).intersection(grid.window)).is_empty:
                levels[part.slices][outline.mask(grid.subgrid(part))] = level
        return levels


def _levelled(lake: Lake, dsm: HeightRaster, source: str) -> Lake:
    if lake.level is not None:
        return lake
    grid = dsm.grid
    shape = lake.outline.shape.simplify(_FINEST_BEND * grid.cell_size)
    for cells in _SHORE_WIDTHS:
        shore = Polygons(shape.buffer(cells * grid.cell_size).difference(shape).wkt, grid.crs)
        parts = [np.empty(0)]
        for tile in grid.window_of(shore.bounds).intersection(grid.window).tiles(_TILE):
            parts.append(dsm.read(tile)[_covers(shore, grid, tile)])
        if np.isfinite(heights := np.concatenate(parts)).any():
            return Lake(lake.outline, float(np.nanpercentile(heights, _SHORE_PERCENTILE)))
    raise UserError(
        "no_shore",
        "The polygon of {file} near {x:.0f}, {y:.0f} has no heights along its shore. Give its "
        "level in a field, and name that with --flatten-field.",
        file=source,
        x=shape.centroid.x,
        y=shape.centroid.y,
    )


def _covers(area: Polygons, grid: Grid, window: Window) -> np.ndarray:
    return area.mask(grid.subgrid(window))


def _reach(spots: Polygons, dsm: HeightRaster, source: str) -> int:
    """The cells across the largest spot, with some more for the holes that it touches."""
    widest = max(np.ptp(ring, axis=0).max() for ring in spots.rings()) / dsm.grid.cell_size
    if widest > _WIDEST_REFILL:
        raise UserError(
            "too_large",
            "A polygon of {file} is {cells:.0f} cells across, and at most {most} can be refilled. "
            "Draw it smaller, or flatten it.",
            file=source,
            cells=widest,
            most=_WIDEST_REFILL,
        )
    return int(widest) + 50


def _refilled(
    dsm: HeightRaster, covers: Callable[[Window], np.ndarray], reach: int, window: Window
) -> np.ndarray:
    if not covers(window).any():
        return dsm.read(window)
    from .filling import fill_holes  # numba is slow to import

    outer = window.padded(reach).intersection(dsm.grid.window)
    inner, unit_m = window.relative_to(outer).slices, dsm.metres_per_height_unit
    heights, dropped = dsm.read(outer), covers(outer)
    cell_m = max(cell_metres(dsm.grid))
    filled = fill_holes(np.where(dropped, np.nan, heights * unit_m), cell_m, reach, dropped)
    return np.where(dropped, filled / unit_m, heights)[inner]
