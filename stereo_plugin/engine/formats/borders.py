"""Black or white margins that an image does not declare as empty.

A margin has the fill colour and is connected to the image's edge. A shadow or a bright roof has the
same colour, but is not.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..core.grid import Window
from .library import gdal
from .palettes import MOST_SAMPLES, colours_of

_MAP_SIZE = 1024  # cells along the longer side of the map of the margins
_JPEG_NOISE = 12  # how far compression moves a margin's grey levels, of 255
_PALETTE_ERROR = 24  # how far from black or white a computed palette's nearest entry may lie
_LOSSY = ("JPEG", "JP2", "WEBP", "ECW", "MrSID")
REACH = 4  # pixels: how far compression smears a margin into the picture


@dataclass(frozen=True, eq=False)
class Border:
    fill: float
    tolerance: float
    zone: np.ndarray  # a coarse map of where the fill colour means "empty"
    cell_size: tuple[float, float]  # of that map in pixels, down and across
    bands: list[int]
    palette: np.ndarray | None

    def covers(self, dataset: gdal.Dataset, window: Window, downscale: int) -> np.ndarray:
        """Which pixels of a downscaled window are margin, or mixed with it."""
        # Looked for in finer samples: a mean hides a margin that is thinner than its pixel.
        samples = min(downscale, MOST_SAMPLES)
        spacing, (height, width) = downscale / samples, window.shape

        def centres(span: slice) -> np.ndarray:
            return (np.arange(samples * span.start, samples * span.stop) + 0.5) * spacing

        rows, cols = (
            np.minimum(centres(span) // size, count - 1).astype(int)
            for span, size, count in zip(
                window.slices, self.cell_size, self.zone.shape, strict=True
            )
        )
        if not self.zone[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1].any():
            return np.zeros(window.shape, bool)
        area = [downscale * side for side in (window.col, window.row, width, height)]
        values = dataset.ReadAsArray(*area, None, len(cols), len(rows), band_list=self.bands)
        colours = colours_of(values.reshape(-1, len(rows), len(cols)), self.palette)
        fine = self.zone[rows].take(cols, axis=1) & _has_colour(colours, self.fill, self.tolerance)
        fine = _grown(fine, math.ceil(REACH / spacing) if self.tolerance else 0)
        offsets = np.ndindex(samples, samples)
        margin = np.logical_or.reduce([fine[row::samples, col::samples] for row, col in offsets])
        return _grown(margin, int(spacing > 1))


def find_border(
    dataset: gdal.Dataset, bands: list[int], palette: np.ndarray | None
) -> Border | None:
    """An image whose first and last rows end in picture has no margin, and is read no further."""
    width, height = dataset.RasterXSize, dataset.RasterYSize
    rows = [dataset.ReadAsArray(0, row, width, 1, band_list=bands) for row in (0, height - 1)]
    ends = np.stack([row.reshape(len(bands), width)[:, [0, -1]] for row in rows], axis=1)
    corners = colours_of(ends, palette)
    white = np.iinfo(corners.dtype).max if corners.dtype.kind == "u" else 0
    slack = 0 if palette is None else _PALETTE_ERROR
    fill = max((0, white), key=lambda level: _has_colour(corners, level, slack).sum())
    filled_corners = corners[:, _has_colour(corners, fill, slack)]
    if not filled_corners.size:
        return None

    from scipy import ndimage  # slow to import, and seldom needed

    tolerance = max(abs(filled_corners - float(fill)).max(), _JPEG_NOISE * is_lossy(dataset))
    step = -(-max(width, height) // _MAP_SIZE)
    shape = -(-height // step), -(-width // step)
    small = dataset.ReadAsArray(buf_ysize=shape[0], buf_xsize=shape[1], band_list=bands)
    filled = _has_colour(colours_of(small.reshape(-1, *shape), palette), fill, tolerance)
    # A margin thinner than a cell of the map may fall between its samples.
    rim = np.pad(np.zeros(shape, bool)[1:-1, 1:-1], 1, constant_values=True)[: shape[0], : shape[1]]
    margin = ndimage.binary_propagation(filled & rim, mask=filled)
    cell_size = height / shape[0], width / shape[1]
    return Border(fill, tolerance, _grown(margin, 2) | rim, cell_size, bands, palette)


def is_lossy(dataset: gdal.Dataset) -> bool:
    compression = dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") or ""
    return any(name in compression + dataset.GetDriver().ShortName for name in _LOSSY)


def _has_colour(pixels: np.ndarray, level: float, tolerance: float) -> np.ndarray:
    is_near = (pixels >= float(level - tolerance)) & (pixels <= float(level + tolerance))
    return np.logical_and.reduce(is_near)


def _grown(mask: np.ndarray, steps: int) -> np.ndarray:
    from scipy import ndimage

    return ndimage.maximum_filter(mask, 2 * steps + 1) if steps else mask
