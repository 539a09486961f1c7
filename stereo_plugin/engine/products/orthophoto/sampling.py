"""An image's values at any pixels."""

import numba
import numpy as np

from ...formats.images import Image
from ...geometry.rectification import window_around


def sample(image: Image, pixels: np.ndarray, reduction: int) -> np.ndarray:
    """(n, bands) at `pixels` (n, 2), after averaging `reduction` pixels each way; NaN outside."""
    reduction = min(reduction, image.width, image.height)
    reduced = (pixels + 0.5) / reduction - 0.5
    size = np.array([image.width, image.height]) // reduction
    inside = ((reduced > -0.5) & (reduced < size - 0.5)).all(axis=1)
    values = np.full((len(pixels), len(image.bands)), np.nan, np.float32)
    if inside.any():
        window = window_around(reduced[inside]).padded(3)
        places = reduced[inside] - (window.col, window.row)
        values[inside] = _bicubic(image.read_bands(window, reduction), places)
    return values


@numba.njit(cache=True, nogil=True)
def _bicubic(bands: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The nearest pixel stands in for those of the kernel that are empty."""
    values = np.zeros((len(places), len(bands)), np.float32)
    for index in range(len(places)):
        x, y = places[index]
        across, down = _catmull_rom(x % 1), _catmull_rom(y % 1)
        for band in range(len(bands)):
            nearest, total = bands[band, round(y), round(x)], 0.0
            for row in range(4):
                for col in range(4):
                    value = bands[band, int(y) - 1 + row, int(x) - 1 + col]
                    total += down[row] * across[col] * (nearest if np.isnan(value) else value)
            values[index, band] = total
    return values


@numba.njit(cache=True, nogil=True)
def _catmull_rom(t: float) -> tuple[float, float, float, float]:
    s = 1 - t
    return -t * s * s / 2, s * (1 + t - 1.5 * t * t), t * (1 + s - 1.5 * s * s), -s * t * t / 2
