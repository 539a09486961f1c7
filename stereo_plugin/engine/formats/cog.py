"""Cloud Optimized GeoTIFFs, written block by block, with a record of how they were made."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..core.grid import Grid, Window
from .crs import ELLIPSOIDAL, horizontal, vertical_datum
from .library import RasterFile, gdal, gdal_array, spatial_reference, writing
from .records import decode_record, encode_record
from .source_names import without_grid_folders

RECORD_ITEM = "STEREO_DSM_RECORD"
CRS_ITEM = "STEREO_DSM_CRS"  # many formats drop the vertical datum; GeoTIFF an ellipsoidal one
BLOCK = 512


class CogWriter:
    """Collects blocks in a plain GeoTIFF beside `path`, and converts it on a clean exit."""

    def __init__(
        self,
        path: str | PathLike[str],
        grid: Grid,
        bands: Sequence[str] = ("height",),
        dtype: str = "float32",
        nodata: float | None = math.nan,
        unit: str = "",
        record: dict[str, Any] | None = None,
        driver: str = "COG",
    ) -> None:
        self.path, self.record = Path(path), record
        grid = replace(grid, crs=without_grid_folders(grid.crs))
        self.metadata = {CRS_ITEM: grid.crs} if vertical_datum(grid.crs) else {}
        self._driver, self._bands = driver, bands
        self._blocks = self.path.with_name(self.path.name + ".blocks")
        self._lock = threading.Lock()
        data_type = gdal_array.NumericTypeCodeToGDALTypeCode(np.dtype(dtype))
        layout = ["TILED=YES", f"BLOCKXSIZE={BLOCK}", f"BLOCKYSIZE={BLOCK}", "INTERLEAVE=BAND"]
        with writing(self.path):
            self._dataset = gdal.GetDriverByName("GTiff").Create(
                str(self._blocks),
                grid.width,
                grid.height,
                len(bands),
                data_type,
                [*layout, "SPARSE_OK=YES", "BIGTIFF=YES", "ALPHA=UNSPECIFIED"],
            )
            _place(self._dataset, grid)
            for index, name in enumerate(bands, 1):
                band = self._dataset.GetRasterBand(index)
                band.SetDescription(name)
                if nodata is not None and (np.dtype(dtype).kind == "f" or math.isfinite(nodata)):
                    band.SetNoDataValue(nodata)
            if unit:
                self._dataset.GetRasterBand(1).SetUnitType(unit)

    def make_picture(self, colours: Sequence[int]) -> None:
        """Gives the bands these colour interpretations, and a mask that `write` then takes."""
        with writing(self.path), gdal.config_option("GDAL_TIFF_INTERNAL_MASK", "YES"):
            for index, colour in enumerate(colours, 1):
                self._dataset.GetRasterBand(index).SetColorInterpretation(colour)
            self._dataset.CreateMaskBand(gdal.GMF_PER_DATASET)

    def write(self, window: Window, values: np.ndarray, mask: np.ndarray | None = None) -> None:
        """Store (row, col) or (band, row, col). Blocks never written are nodata."""
        with self._lock, writing(self.path):
            for index, layer in enumerate(values.reshape(-1, *window.shape), 1):
                self._dataset.GetRasterBand(index).WriteArray(layer, window.col, window.row)
            if mask is not None:
                band = self._dataset.GetRasterBand(1).GetMaskBand()
                band.WriteArray(mask * np.uint8(255), window.col, window.row)

    def __enter__(self) -> CogWriter:
        return self

    def __exit__(self, fault: type[BaseException] | None, *details: object) -> None:
        try:
            if fault is None:
                with writing(self.path):
                    self._convert()
        finally:
            with gdal.quiet_errors(), gdal.ExceptionMgr(useExceptions=False):
                self._dataset.Close()
            self._blocks.unlink(missing_ok=True)
            Path(f"{self._blocks}.aux.xml").unlink(missing_ok=True)

    def _convert(self) -> None:
        if self.record is not None:
            self.metadata[RECORD_ITEM] = encode_record(self.record)
        for name, value in self.metadata.items():
            self._dataset.SetMetadataItem(name, value)
        self._dataset.FlushCache()
        common = ["COMPRESS=DEFLATE", "BIGTIFF=IF_SAFER", "NUM_THREADS=ALL_CPUS"]
        options = {
            "COG": [*common, "PREDICTOR=YES", "LEVEL=1", "OVERVIEW_RESAMPLING=AVERAGE"],
            "GTiff": [*common, "TILED=YES"],
            "ISIS3": ["ADD_GDAL_HISTORY=NO"],  # it names the machine
        }.get(self._driver, [])
        driver = gdal.GetDriverByName(self._driver)
        if self._driver in ("COG", "GTiff"):
            driver.CreateCopy(str(self.path), self._dataset, options=options).Close()
            return
        # ENVI, netCDF and others write the path that they are given into the file.
        with _working_in(self.path.parent):
            copy = driver.CreateCopy(self.path.name, self._dataset, options=options)
            if copy is None:  # how raw formats tell of a full disk
                raise RuntimeError(self._driver)
            copy.Close()
        self._restore_metadata()

    def _restore_metadata(self) -> None:
        """Many formats drop it. Set on a file opened for reading, it goes to the .aux.xml."""
        with gdal.Open(str(self.path)) as written:
            for name, value in self.metadata.items():
                if written.GetMetadataItem(name) != value:
                    written.SetMetadataItem(name, value)
            for index, name in enumerate(self._bands[1:], 2):
                if written.GetRasterBand(index).GetDescription() != name:
                    written.GetRasterBand(index).SetDescription(name)
        # GDAL only warns if that file finds no room, and the flags would be lost with it.
        aux = Path(f"{self.path}.aux.xml")
        if aux.exists() and not aux.read_bytes().rstrip().endswith(b"</PAMDataset>"):
            raise RuntimeError(aux.name)


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def write_cog(path: str | PathLike[str], grid: Grid, values: np.ndarray, **details: Any) -> None:
    """A whole array at once; `details` are those of `CogWriter`."""
    count = len(values) if values.ndim == 3 else 1
    defaults = {"bands": ("",) * count, "dtype": values.dtype.name}
    with CogWriter(path, grid, **{**defaults, **details}) as writer:
        writer.write(grid.window, values)


def read_record(source: str | PathLike[str]) -> dict[str, Any] | None:
    """The record of a raster that this product wrote; None for any other."""
    file = RasterFile.at(source)
    with file.opened() as dataset:
        stored = dataset.GetMetadataItem(RECORD_ITEM)
    return None if stored is None else decode_record(stored, file.source)


def _place(dataset: gdal.Dataset, grid: Grid) -> None:
    if grid.is_georeferenced:
        dataset.SetGeoTransform(grid.transform)
    if vertical_datum(grid.crs) == ELLIPSOIDAL:
        dataset.SetSpatialRef(spatial_reference(horizontal(grid.crs)))
    elif grid.crs:
        dataset.SetSpatialRef(spatial_reference(grid.crs))
