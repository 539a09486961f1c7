"""Black or white margins that an image does not declare as empty.

A margin has the fill colour and is connected to the image's edge. A shadow or a bright roof has the
same colour, but is not.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.grid import Window
from .library import gdal

_MAP_SIZE = 1024  # cells along the longer side of the map of the margins
_JPEG_NOISE = 12  # how far compression moves a margin's grey levels, of 255
_LOSSY = ("JPEG", "JP2", "WEBP", "ECW", "MrSID")
REACH = 4  # pixels: how far compression smears a margin into the picture


@dataclass(frozen=True, eq=False)
class Border:
    fill: float
    tolerance: float
    zone: np.ndarray  # a coarse map of where the fill colour means "empty"
    cell_size: tuple[float, float]  # of that map in pixels, down and across

    def covers(self, pixels: np.ndarray, window: Window, downscale: int) -> np.ndarray:
        """Which pixels (band, row, col) of a downscaled window are margin, or mixed with it."""
        rows, cols = (
            np.minimum(((np.r_[span] + 0.5) * downscale / size).astype(int), count - 1)
            for span, size, count in zip(
                window.slices, self.cell_size, self.zone.shape, strict=True
            )
        )
        margin = self.zone[rows][:, cols]
        if not margin.any():
            return margin
        margin &= _has_colour(pixels, self.fill, self.tolerance)
        return _grown(margin, -(-REACH // downscale) if self.tolerance else int(downscale > 1))


def find_border(dataset: gdal.Dataset, bands: list[int]) -> Border | None:
    """An image whose first and last rows end in picture has no margin, and is read no further."""
    width, height = dataset.RasterXSize, dataset.RasterYSize
    rows = [dataset.ReadAsArray(0, row, width, 1, band_list=bands) for row in (0, height - 1)]
    corners = np.stack([row.reshape(len(bands), width)[:, [0, -1]] for row in rows], axis=1)
    white = np.iinfo(corners.dtype).max if corners.dtype.kind == "u" else 0
    fill = max((0, white), key=lambda level: _has_colour(corners, level, 0).sum())
    if not _has_colour(corners, fill, 0).any():
        return None

    from scipy import ndimage  # slow to import, and seldom needed

    tolerance = _JPEG_NOISE if is_lossy(dataset) else 0
    step = -(-max(width, height) // _MAP_SIZE)
    shape = -(-height // step), -(-width // step)
    small = dataset.ReadAsArray(buf_ysize=shape[0], buf_xsize=shape[1], band_list=bands)
    filled = _has_colour(small.reshape(-1, *shape), fill, tolerance)
    # A margin thinner than a cell of the map may fall between its samples.
    rim = np.pad(np.zeros(shape, bool)[1:-1, 1:-1], 1, constant_values=True)[: shape[0], : shape[1]]
    margin = ndimage.binary_propagation(filled & rim, mask=filled)
    return Border(fill, tolerance, _grown(margin, 2) | rim, (height / shape[0], width / shape[1]))


def is_lossy(dataset: gdal.Dataset) -> bool:
    compression = dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") or ""
    return any(name in compression + dataset.GetDriver().ShortName for name in _LOSSY)


def _has_colour(pixels: np.ndarray, level: float, tolerance: float) -> np.ndarray:
    is_near = (pixels >= float(level - tolerance)) & (pixels <= float(level + tolerance))
    return np.logical_and.reduce(is_near)


def _grown(mask: np.ndarray, steps: int) -> np.ndarray:
    from scipy import ndimage

    return ndimage.maximum_filter(mask, 2 * steps + 1) if steps else mask
