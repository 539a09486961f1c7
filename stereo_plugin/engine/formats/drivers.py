"""Which GDAL format an output gets, and what that format can hold."""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...protocol.messages import UserError
from ..core.grid import Grid
from .layer_files import refuse_other_layers
from .library import gdal, gdal_array

_BY_EXTENSION = {"tif": "COG", "tiff": "COG", "asc": "AAIGrid", "img": "HFA", "nc": "netCDF"}
_PROBE = Grid((5e5, 1.0, 0.0, 5e6, 0.0, -1.0), 4, 4, "EPSG:32632")


@dataclass(frozen=True)
class RasterFormat:
    driver: str
    holds_two_bands: bool

    @property
    def nodata(self) -> float:
        """Outside GeoTIFF, few programs understand NaN."""
        return math.nan if self.driver in ("COG", "GTiff") else -9999.0


def choose_format(output: str, driver: str | None = None, dtype: str = "float32") -> RasterFormat:
    """The named driver, else the extension's; refused now if it would fail or lose data later."""
    refuse_other_layers(output, Path(output).stem)
    extension = Path(output).suffix.lower().lstrip(".")
    name = driver or _BY_EXTENSION.get(extension) or _driver_for(extension)
    found = gdal.GetDriverByName(name) if name else None
    if found and found.ShortName in ("COG", "GTiff"):
        return RasterFormat(found.ShortName, True)
    # A VRT would point to a file that is gone by then.
    if found and found.ShortName != "VRT":
        for bands in (2, 1):
            if _keeps(found.ShortName, extension, np.full((bands, 4, 4), 123.25).astype(dtype)):
                return RasterFormat(found.ShortName, bands == 2)
    raise UserError(
        "bad_format",
        "{file} cannot be written as '{format}': GDAL lacks that format, it makes a folder, or it "
        "cannot hold these values. Choose another, such as .tif.",
        file=output,
        format=name or extension,
    )


def _driver_for(extension: str) -> str | None:
    for driver in map(gdal.GetDriver, range(gdal.GetDriverCount())):
        fact = driver.GetMetadataItem
        writes = fact("DCAP_RASTER") and (fact("DCAP_CREATE") or fact("DCAP_CREATECOPY"))
        if writes and extension in (fact("DMD_EXTENSIONS") or "").split():
            return driver.ShortName
    return None


def _keeps(driver: str, extension: str, values: np.ndarray) -> bool:
    """Drivers say little about their limits, so a tiny raster is written and read back."""
    sample = gdal_array.OpenArray(values)
    sample.SetGeoTransform(_PROBE.transform)
    sample.SetProjection(_PROBE.crs)
    with TemporaryDirectory() as folder, gdal.quiet_errors():
        path = str(Path(folder, f"probe.{extension}"))
        try:
            gdal.GetDriverByName(driver).CreateCopy(path, sample).Close()
            with gdal.Open(path) as copy:
                stored = copy.ReadAsArray()
        except (RuntimeError, ValueError, AttributeError):
            return False
        # TileDB, Zarr and others write a folder, which cannot replace an earlier output at once.
        if any(each.is_dir() for each in Path(folder).iterdir()):
            return False
    return stored is not None and np.array_equal(stored, values.squeeze())
