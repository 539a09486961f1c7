"""Images whose pixels are indexes into a table of colours."""

import numpy as np

from .library import gdal

MOST_SAMPLES = 4  # along each side of a reduced pixel


def colours_of(values: np.ndarray, palette: np.ndarray | None) -> np.ndarray:
    """Stored values (band, row, col) as colours. Without a palette they are that already."""
    return values if palette is None else palette[:3].take(values[0], axis=1, mode="clip")


def mean_colours(
    band: gdal.Band, palette: np.ndarray, area: list[int], shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean colours (3, row, col) of an area reduced to `shape`, and which are valid.

    GDAL would snap each mean to the palette, and hide empty pixels in it.
    """
    samples = min(area[2] // shape[1], MOST_SAMPLES)
    indexes = band.ReadAsArray(*area, buf_xsize=samples * shape[1], buf_ysize=samples * shape[0])
    total, valid = np.zeros((3, *shape), np.float32), np.ones(shape, bool)
    for row, col in np.ndindex(samples, samples):
        sample = indexes[row::samples, col::samples]
        colours = palette.take(sample, axis=1, mode="clip")
        total += colours[:3]
        valid &= (colours[3] > 0) & (sample != band.GetNoDataValue())
    return total / samples**2, valid
