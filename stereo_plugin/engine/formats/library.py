"""GDAL, set up once, with its faults turned into errors that name the file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ...protocol.messages import UserError
from ..core.grid import Grid
from .handles import close_rasters, reused

try:
    from osgeo import gdal, gdal_array, ogr, osr
except ImportError as error:
    raise UserError(
        "no_gdal",
        "This Python has no working GDAL ({cause}). Use the Python of QGIS, or install gdal "
        "from conda-forge.",
        cause=str(error),
    ) from error

_VERSION = int(gdal.VersionInfo())
if _VERSION < 3_08_00_00:
    raise UserError(
        "old_gdal",
        "This Python has GDAL {version}, and Stereo DSM needs 3.8 or later. Use another Python, "
        "with gdal from conda-forge.",
        version=gdal.__version__,
    )

__all__ = ["RasterFile", "gdal", "gdal_array", "ogr", "osr"]

_CACHE_BYTES = 128 << 20  # GDAL's default grows with the machine, and memory must not
_CACHE_BYTES_FOR_TILES = 32 << 20

gdal.UseExceptions()
ogr.UseExceptions()
osr.UseExceptions()
gdal.SetConfigOption("GDAL_ERROR_ON_LIBJPEG_WARNING", "YES")  # or a cut JPEG reads as grey
if gdal.GetConfigOption("GDAL_CACHEMAX") is None:
    gdal.SetCacheMax(_CACHE_BYTES)


@contextmanager
def reading(source: str) -> Iterator[None]:
    try:
        with gdal.quiet_errors():
            yield
    except (RuntimeError, UnicodeDecodeError) as error:  # GDAL's message may quote any bytes
        path = source.partition("|")[0]
        if "No such file" in str(error) and not Path(path).exists():
            raise UserError(
                "missing_file", "{file} does not exist. Check the path.", file=path
            ) from error
        raise UserError(
            "unreadable",
            "{file} cannot be read: it is cut short, damaged or of another kind ({cause}). "
            "Check the file, or copy it again.",
            file=source,
            cause=first_line(error),
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        with gdal.quiet_errors():
            yield
    except RuntimeError as error:
        raise UserError(
            "unwritable",
            "{file} could not be written ({cause}). Check the free space on its disk.",
            file=path.name,
            cause=first_line(error),
        ) from error


def text_of(value: str | bytes) -> str:
    """GDAL gives bytes for a text that is no UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def spatial_reference(crs: str) -> osr.SpatialReference | None:
    """A CRS for GDAL, with x to the east whatever its definition says."""
    if not crs:
        return None
    reference = osr.SpatialReference()
    reference.SetFromUserInput(crs)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def wkt_of(reference: osr.SpatialReference | None) -> str:
    if reference is None or reference.IsLocal():  # how formats spell "no CRS"
        return ""
    return reference.ExportToWkt(["FORMAT=WKT2_2019"])


def grid_of(dataset: gdal.Dataset) -> Grid:
    width, height = dataset.RasterXSize, dataset.RasterYSize
    grid = Grid(dataset.GetGeoTransform(), width, height, wkt_of(dataset.GetSpatialRef()))
    return grid if grid.cell_size > 0 else Grid.of_pixels(width, height)


def in_memory(grid: Grid, data_type: int) -> gdal.Dataset:
    dataset = gdal.GetDriverByName("MEM").Create("", grid.width, grid.height, 1, data_type)
    dataset.SetGeoTransform(grid.transform)
    return dataset


@contextmanager
def layer_in_memory() -> Iterator[ogr.Layer]:
    driver = gdal.GetDriverByName("MEM" if _VERSION >= 3_11_00_00 else "Memory")
    with driver.Create("", 0, 0, 0, gdal.GDT_Unknown) as dataset:
        yield dataset.CreateLayer("shapes")


@dataclass(frozen=True)
class RasterFile:
    """A raster that any thread or process can read."""

    source: str
    stamp: tuple[int, ...]  # tells this file from an earlier one of the same name

    @classmethod
    def at(cls, source: str | os.PathLike[str]) -> "RasterFile":
        source = os.fspath(source)
        found = Path(source).stat() if Path(source).is_file() else None
        file = cls(source, (found.st_size, found.st_mtime_ns, found.st_ino) if found else ())
        with file.opened() as dataset:
            if not dataset.RasterCount:
                raise UserError(
                    "unreadable",
                    "{file} holds several rasters or none. Name one layer, or save it as GeoTIFF.",
                    file=source,
                )
        return file

    @property
    def is_tiled(self) -> bool:
        """A VRT has tiles of its own, whatever it reads."""
        with self.opened() as dataset:
            width, height = dataset.GetRasterBand(1).GetBlockSize()
            return width == height and dataset.GetDriver().ShortName == "GTiff"

    @contextmanager
    def opened(self, overviews: bool = True) -> Iterator[gdal.Dataset]:
        flags = gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR
        options = [] if overviews else ["OVERVIEW_LEVEL=NONE"]
        open_dataset = partial(gdal.OpenEx, self.source, flags, open_options=options)
        with reading(self.source), reused((self, overviews, os.getpid()), open_dataset) as dataset:
            yield dataset


@contextmanager
def cache_for(inputs: Iterable[RasterFile]) -> Iterator[None]:
    """A small block cache if all inputs are tiled. Strips are decoded whole, and need the room."""
    before = gdal.GetCacheMax()
    if before == _CACHE_BYTES and all(file.is_tiled for file in inputs):
        gdal.SetCacheMax(_CACHE_BYTES_FOR_TILES)
    try:
        yield
    finally:
        gdal.SetCacheMax(before)


@contextmanager
def temporary_folder(within: Path | None = None) -> Iterator[Path]:
    """A folder for rasters that are written and read back."""
    with TemporaryDirectory(dir=within) as folder:
        try:
            yield Path(folder)
        finally:
            close_rasters()
