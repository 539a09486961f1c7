"""Photographs of any depth and band order, read as grey or colour with their empty parts marked."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...protocol.messages import UserError
from ...protocol.suffixes import IMAGE_SUFFIXES
from ..core.grid import Grid, Window
from .borders import REACH, Border, find_border, is_lossy
from .library import RasterFile, gdal, gdal_array, grid_of
from .palettes import mean_colours
from .vrts import one_file_per_image

_EXACT_DOWNSCALE = 4  # up to here overviews are ignored: they may be shifted or out of date
_MOST_GIGAPIXELS = 10
_SAMPLE_SIZE = 256


class BandLayout(NamedTuple):
    names: tuple[str, ...]
    colours: tuple[int, ...]  # GDAL's colour interpretations
    dtype: str


@dataclass(frozen=True, eq=False)
class Image:
    file: RasterFile
    width: int
    height: int
    grid: Grid | None
    rpc: dict[str, str] | None  # GDAL's RPC metadata
    bands: tuple[int, ...]  # one grey band, or three colours
    alpha: int | None  # the band that is true transparency
    palette: np.ndarray | None  # (red, green, blue, alpha) by pixel value
    taken: date | None  # as a satellite image's metadata has it

    @property
    def source(self) -> str:
        return self.file.source

    @property
    def name(self) -> str:
        return Path(self.source).stem

    def read_grey(self, window: Window | None = None, downscale: int = 1) -> np.ndarray:
        """Float32 (row, col) in the file's own numbers, NaN where there is no picture.

        `window` counts downscaled pixels, and may overhang.
        """
        window = window or self._extent(downscale)
        grey = np.full(window.shape, np.nan, np.float32)
        inside = window.intersection(self._extent(downscale))
        if not inside.is_empty:
            pixels, valid = self._read(inside, downscale)
            # Equal weights, so that the order of the bands does not matter.
            mean = pixels.mean(axis=0, dtype=np.float32)
            np.copyto(grey[inside.relative_to(window).slices], mean, where=valid)
        return grey

    def read_colour(self, window: Window | None = None, downscale: int = 1) -> np.ndarray:
        """Uint8 (3, row, col), black where there is no picture."""
        window = window or self._extent(downscale)
        colour = np.zeros((3, *window.shape), np.uint8)
        inside = window.intersection(self._extent(downscale))
        if not inside.is_empty:
            pixels, valid = self._read(inside, downscale)
            scaled = np.where(valid, pixels * np.float32(255 / self._white), 0)
            rows, cols = inside.relative_to(window).slices
            colour[:, rows, cols] = scaled.clip(0, 255).round()
        return colour

    def read_bands(self, window: Window, downscale: int = 1) -> np.ndarray:
        """Float32 (band, row, col), as `read_grey` otherwise."""
        bands = np.full((len(self.bands), *window.shape), np.nan, np.float32)
        inside = window.intersection(self._extent(downscale))
        if not inside.is_empty:
            pixels, valid = self._read(inside, downscale)
            np.copyto(bands[(slice(None), *inside.relative_to(window).slices)], pixels, where=valid)
        return bands

    @cached_property
    def layout(self) -> BandLayout:
        if self.palette is not None:
            return BandLayout(
                ("",) * 3, (gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand), "uint8"
            )
        with self.file.opened() as dataset:
            bands = [dataset.GetRasterBand(number) for number in self.bands]
            colours = [band.GetColorInterpretation() for band in bands]
            return BandLayout(
                tuple(band.GetDescription() for band in bands),
                tuple(
                    gdal.GCI_Undefined if each == gdal.GCI_AlphaBand else each for each in colours
                ),
                np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(bands[0].DataType)).name,
            )

    def _extent(self, downscale: int) -> Window:
        return Window(0, 0, self.width // downscale, self.height // downscale)

    @cached_property
    def _white(self) -> float:
        """The level shown as white; 12 bit images come in 16 bit files."""
        with self.file.opened() as dataset:
            if self.palette is not None or dataset.GetRasterBand(1).DataType == gdal.GDT_Byte:
                return 255
        downscale = max(min(self.width, self.height) // _SAMPLE_SIZE, 1)
        pixels, valid = self._read(self._extent(downscale), downscale)
        return float(np.percentile(pixels[:, valid], 99.9) if valid.any() else 0) or 1

    @cached_property
    def _border(self) -> Border | None:
        with self.file.opened() as dataset:
            band = dataset.GetRasterBand(self.bands[0])
            if self.alpha or band.GetMaskFlags() == gdal.GMF_PER_DATASET:
                return None
            if band.GetNoDataValue() == 0 and self.palette is None and not is_lossy(dataset):
                return None
            return find_border(dataset, list(self.bands), self.palette)

    def _read(self, window: Window, downscale: int) -> tuple[np.ndarray, np.ndarray]:
        """The pixels (band, row, col) of a window that does not overhang, and which are valid."""
        border = self._border
        outer = window.padded(REACH if border else 0).intersection(self._extent(downscale))
        area = [downscale * side for side in (outer.col, outer.row, outer.width, outer.height)]
        reduction = {
            "buf_xsize": outer.width,
            "buf_ysize": outer.height,
            "resample_alg": gdal.GRIORA_Average,
        }
        with self.file.opened(overviews=not 1 < downscale <= _EXACT_DOWNSCALE) as dataset:
            first = dataset.GetRasterBand(self.bands[0])
            if self.palette is not None:
                pixels, valid = mean_colours(first, self.palette, area, outer.shape)
            else:
                pixels = dataset.ReadAsArray(*area, band_list=list(self.bands), **reduction)
                pixels = pixels.reshape(-1, *outer.shape)
                valid = np.isfinite(pixels).all(axis=0)
                if (nodata := first.GetNoDataValue()) is not None:
                    valid &= (pixels != nodata).any(axis=0)  # a deep shadow may be 0 in one band
            if self.alpha:
                valid &= dataset.GetRasterBand(self.alpha).ReadAsArray(*area, **reduction) >= 255
            elif first.GetMaskFlags() == gdal.GMF_PER_DATASET:
                valid &= first.GetMaskBand().ReadAsArray(*area, **reduction) == 255
            if border:
                valid &= ~border.covers(dataset, outer, downscale)
        rows, cols = window.relative_to(outer).slices
        return pixels[:, rows, cols], valid[rows, cols]


def open_image(source: str | PathLike[str]) -> Image:
    file = RasterFile.at(source)
    with file.opened() as dataset:
        first = dataset.GetRasterBand(1)
        if gdal.DataTypeIsComplex(first.DataType):
            raise UserError(
                "unreadable",
                "{file} holds complex numbers, as radar images do. Choose a photograph.",
                file=file.source,
            )
        if dataset.RasterXSize * dataset.RasterYSize > _MOST_GIGAPIXELS * 1e9:
            raise UserError(
                "too_large",
                "{file} has more than {limit} gigapixels, so it is a mosaic and no single "
                "photograph. Choose one image per frame.",
                file=file.source,
                limit=_MOST_GIGAPIXELS,
            )
        if dataset.GetDriver().ShortName == "GTiff":
            # A cut file fails here, and not an hour later. Other formats would be decoded whole.
            dataset.ReadRaster(dataset.RasterXSize - 1, dataset.RasterYSize - 1, 1, 1)
        grid, table = grid_of(dataset), first.GetColorTable()
        entries = [table.GetColorEntry(i) for i in range(table.GetCount())] if table else []
        return Image(
            file,
            grid.width,
            grid.height,
            grid if grid.is_georeferenced else None,
            dataset.GetMetadata("RPC") or None,
            (1, 2, 3) if dataset.RasterCount >= 3 else (1,),
            _transparency(dataset),
            np.array(entries, np.uint8).T if entries else None,
            _date_taken(dataset),
        )


def with_all_bands(image: Image) -> Image:
    """Infrared and further bands too, but not the transparency. A palette gives three."""
    if image.palette is not None:
        return replace(image, bands=(1, 1, 1))
    with image.file.opened() as dataset:
        numbers = range(1, dataset.RasterCount + 1)
    return replace(image, bands=tuple(number for number in numbers if number != image.alpha))


def _date_taken(dataset: gdal.Dataset) -> date | None:
    """GDAL reads the vendors' sidecars into its IMAGERY domain."""
    stated = dataset.GetMetadataItem("ACQUISITIONDATETIME", "IMAGERY") or ""
    digits = (stated or dataset.GetMetadataItem("NITF_IDATIM") or "").replace("-", "")
    with suppress(ValueError):  # NITF may leave it unknown
        return date(int(digits[:4]), int(digits[4:6]), int(digits[6:8]))
    return None


def _transparency(dataset: gdal.Dataset) -> int | None:
    """The alpha band, unless it is infrared under that name: true alpha is all or nothing."""
    band = dataset.GetRasterBand(dataset.RasterCount)
    if dataset.RasterCount == 1 or band.GetColorInterpretation() != gdal.GCI_AlphaBand:
        return None
    width, height = dataset.RasterXSize, dataset.RasterYSize
    rows = [band.ReadAsArray(0, height * eighth // 8, width, 1) for eighth in (1, 3, 4, 5, 7)]
    sample = np.concatenate(rows)
    shown = sample[sample > 0]
    if shown.size and (shown.max() < 255 or np.mean(shown == shown.max()) < 0.8):
        return None
    return dataset.RasterCount


def list_images(sources: Iterable[str]) -> list[str]:
    """The sources, with each folder replaced by the images in it."""
    images = []
    for source in sources:
        found = [source]
        if Path(source).is_dir():
            files = sorted(Path(source).glob("[!.]*"))
            files = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
            found = [str(file) for file in one_file_per_image(files)]
        if not found:
            raise UserError(
                "no_images", "The folder {folder} holds no images. Choose another.", folder=source
            )
        images += found
    return images
