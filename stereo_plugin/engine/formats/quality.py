"""The quality raster that lies beside a DSM of this product."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.grid import Window
from .heights import HeightRaster, open_heights

_BAND_NUMBERS = {"pair count": 2, "spread": 3, "standard deviation": 4}


def quality_path(dsm: str) -> Path:
    return Path(dsm).with_name(f"{Path(dsm).stem}_quality.tif")


def open_confidence(dsm: HeightRaster) -> HeightRaster | None:
    """Band 1 of the DSM's quality raster; None if there is none on the DSM's grid."""
    path = quality_path(dsm.source)
    if not path.is_file():
        return None
    raster = open_heights(path, may_be_quality=True)
    return raster if replace(raster.grid, crs=dsm.grid.crs) == dsm.grid else None


def open_deviations(dsm: HeightRaster) -> HeightRaster | None:
    """Each height's standard deviation; None also for an older raster of three bands."""
    return open_quality_band(dsm, "standard deviation")


def open_quality_band(dsm: HeightRaster, name: str) -> HeightRaster | None:
    """None unless the DSM's quality raster has that band."""
    if not (raster := open_confidence(dsm)):
        return None
    band = _BAND_NUMBERS[name]
    with raster.file.opened() as dataset:
        has_band = (
            dataset.RasterCount >= band and dataset.GetRasterBand(band).GetDescription() == name
        )
    return replace(raster, band=band) if has_band else None


@dataclass(frozen=True, kw_only=True)
class SureHeights(HeightRaster):
    """A DSM without the cells whose standard deviation is above a limit."""

    deviations: HeightRaster
    limit_m: float

    def read(self, window: Window | None = None, band: int | None = None) -> np.ndarray:
        heights = super().read(window, band)
        limit = self.limit_m / self.deviations.metres_per_height_unit
        heights[self.deviations.read(window or self.grid.window) > limit] = np.nan
        return heights
