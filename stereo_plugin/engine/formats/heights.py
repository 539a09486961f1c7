"""Rasters of heights: DEMs, DSMs and references."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from ...protocol.messages import UserError
from ..core.grid import Grid, Window
from .cog import CRS_ITEM, read_record
from .crs import (
    METRES_PER,
    horizontal,
    metres_per_height_unit,
    same_horizontal,
    transform_bounds,
    transform_xy,
    vertical_datum,
)
from .datums import datum_offsets, datums_differ
from .library import RasterFile, gdal, grid_of, in_memory, spatial_reference
from .records import Record

FILLED = "filled"  # the name of the band that is 1 where a height was not measured
FLAGS_ITEM = "STEREO_DSM_FILLED"  # the file that holds that band, for formats with only one

_VOIDS = (-9999, -32767, -32768)  # what DEMs write for "no data" without declaring it
_HIGHEST = 90_000  # Olympus Mons, in feet, with room to spare
_CELLS_AT_ONCE = 1 << 23
_MOST_CELLS = 1e12  # a million square kilometres at 1 m
_UNIT_SPELLINGS = {
    "m": ("m", "metre", "meter", "metres", "meters"),
    "ft": ("ft", "foot", "feet", "international foot"),
    "us-ft": ("us-ft", "ftus", "us survey foot", "us survey feet", "foot_us"),
}


@dataclass(frozen=True)
class HeightRaster:
    file: RasterFile
    grid: Grid
    metres_per_height_unit: float
    band: int = 1
    filled: HeightRaster | None = None  # 1 where a height was filled or edited

    @property
    def source(self) -> str:
        return self.file.source

    @property
    def record(self) -> Record:
        """Empty for a raster from another program."""
        return read_record(self.source) or {}

    def read(self, window: Window | None = None, band: int | None = None) -> np.ndarray:
        """Float32 in the file's unit, NaN where there is no height. `window` may overhang."""
        window = window or self.grid.window
        heights = np.full(window.shape, np.nan, np.float32)
        inside = window.intersection(self.grid.window)
        if inside.is_empty:
            return heights
        area = inside.col, inside.row, inside.width, inside.height
        with self.file.opened() as dataset:
            layer = dataset.GetRasterBand(band or self.band)
            values = layer.ReadAsArray(*area, buf_type=gdal.GDT_Float32)
            valid = layer.GetMaskBand().ReadAsArray(*area) > 0
            scale, offset = layer.GetScale() or 1, layer.GetOffset() or 0
        for void in _VOIDS:
            valid &= values != void
        if (scale, offset) != (1, 0):
            values = values * scale + offset
        valid &= np.abs(values) < _HIGHEST
        np.copyto(heights[inside.relative_to(window).slices], values, where=valid)
        return heights

    def read_measured(self, window: Window | None = None) -> np.ndarray:
        """As `read`, without the cells that were filled or edited."""
        heights = self.read(window)
        if self.filled:
            heights[self.filled.read(window) > 0] = np.nan
        return heights

    def warp(self, grid: Grid, resampling: str = "bilinear", band: int | None = None) -> np.ndarray:
        """As `read`, on another grid. `resampling` is one of gdalwarp's methods."""
        if same_horizontal(grid.crs, self.grid.crs):
            window = self.grid.window_of(grid.bounds)
            own = self.grid.subgrid(window).transform
            if window.shape == grid.shape and np.allclose(
                own, grid.transform, 0, 1e-6 * grid.cell_size
            ):
                return self.read(window, band)
        warped = np.full(grid.shape, np.nan, np.float32)
        bounds = transform_bounds(grid.crs, self.grid.crs, grid.bounds)
        if bounds.is_empty:
            return warped
        under = self.grid.window_of(bounds)
        # Interpolation reaches further when cells grow.
        reach = 3 * max(under.width // grid.width, under.height // grid.height, 1)
        window = under.padded(reach).intersection(self.grid.window)
        if window.is_empty:
            return warped
        if window.width * window.height > _CELLS_AT_ONCE and max(grid.shape) > 1:
            for part in grid.window.tiles((max(grid.shape) + 1) // 2):
                warped[part.slices] = self.warp(grid.subgrid(part), resampling, band)
            return warped
        # Through memory, so that undeclared voids are gone before anything is averaged.
        return resample(self.read(window, band), self.grid.subgrid(window), grid, resampling)

    def heights_on(self, grid: Grid, resampling: str = "bilinear") -> np.ndarray:
        """As `warp`, in the height unit and vertical datum of the grid's CRS."""
        heights = self.warp(grid, resampling)
        if self.grid.crs:
            heights *= self.metres_per_height_unit / metres_per_height_unit(grid.crs)
        if datums_differ(self.grid.crs, grid.crs) and np.isfinite(heights).any():
            heights += datum_offsets(self.grid.crs, grid)
        return heights


def is_height(value: float) -> bool:
    return abs(value) < _HIGHEST and value not in _VOIDS


def open_heights(source: str | PathLike[str], may_be_quality: bool = False) -> HeightRaster:
    file = RasterFile.at(source)
    with file.opened() as dataset:
        grid, full_crs = grid_of(dataset), dataset.GetMetadataItem(CRS_ITEM)
        bands = [dataset.GetRasterBand(index + 1) for index in range(dataset.RasterCount)]
        names = [band.GetDescription() for band in bands]
        flags_name = dataset.GetMetadataItem(FLAGS_ITEM)
        unit = bands[0].GetUnitType().lower()
        is_picture = len(bands) >= 3 and bands[0].GetColorInterpretation() == gdal.GCI_RedBand
    if is_picture:
        raise UserError(
            "not_heights", "{file} is a colour image. Choose a raster of heights.", file=file.source
        )
    if names[0] in ("parallax", "disparity"):
        raise UserError(
            "not_heights",
            "{file} holds parallax, not heights. Reconstruct a DSM with cameras or --calibrate-on.",
            file=file.source,
        )
    if names[0] == "hillshade":
        raise UserError(
            "not_heights", "{file} is a hillshade. Choose a raster of heights.", file=file.source
        )
    if names[0] == "confidence" and not may_be_quality:
        raise UserError(
            "not_heights",
            "{file} holds confidence, not heights. Choose the DSM beside it.",
            file=file.source,
        )
    if not grid.is_georeferenced:
        raise UserError(
            "not_georeferenced",
            "{file} has no place on the map. Choose a georeferenced raster of heights.",
            file=file.source,
        )
    if grid.width * grid.height > _MOST_CELLS:
        raise UserError(
            "too_large",
            "{file} has more than a trillion cells. Cut it to the area of work.",
            file=file.source,
        )
    # A datum or CRS that was assigned since then counts for more.
    if (
        full_crs
        and not vertical_datum(grid.crs)
        and same_horizontal(full_crs, grid.crs or full_crs)
    ):
        grid = replace(grid, crs=full_crs)
    stated = [METRES_PER[name] for name, spellings in _UNIT_SPELLINGS.items() if unit in spellings]
    metres = stated[0] if stated else metres_per_height_unit(grid.crs)
    filled = HeightRaster(file, grid, 1, names.index(FILLED) + 1) if FILLED in names else None
    if flags_name:
        filled = HeightRaster(RasterFile.at(Path(source).with_name(flags_name)), grid, 1)
    return HeightRaster(file, grid, metres, filled=filled)


def resample(
    values: np.ndarray, source: Grid, target: Grid, method: str, voids_spread: bool = False
) -> np.ndarray:
    """Float32 values with NaN for no data, from one grid onto another.

    With `voids_spread`, a cell is empty if any of its sources is; that is several times as fast.
    """
    before, after = in_memory(source, gdal.GDT_Float32), in_memory(target, gdal.GDT_Float32)
    if source.crs and target.crs and not same_horizontal(source.crs, target.crs):
        before.SetSpatialRef(spatial_reference(horizontal(source.crs)))
        after.SetSpatialRef(spatial_reference(horizontal(target.crs)))
    before.WriteArray(values)
    after.GetRasterBand(1).Fill(np.nan)
    # GDAL would guess the scale from each block's shape, and leave seams between blocks.
    middle = target.subgrid(Window(target.width // 2, target.height // 2, 1, 1))
    x, y = transform_xy(target.crs, source.crs, *middle.bounds.corners())
    scale = np.fmin(round(source.cell_size / np.hypot(x[1] - x[0], y[1] - y[0]), 2), 1) or 0.01
    nodata = np.nan if np.isnan(values).any() and not voids_spread else None
    gdal.Warp(
        after,
        before,
        resampleAlg=method,
        srcNodata=nodata,
        dstNodata=nodata,
        errorThreshold=0.001,
        warpOptions=[f"XSCALE={scale}", f"YSCALE={scale}", "NUM_THREADS=ALL_CPUS"],
    )
    return after.ReadAsArray()
