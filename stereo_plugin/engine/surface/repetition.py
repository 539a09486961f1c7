"""Finds ground whose pattern repeats, so that the images agree at several heights."""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy import ndimage

from .sampling import FAST_MATH, Rays, grey_at

PATCH = 8  # cells along the side of the squares that are tested
_SWEEP = 20  # pixels of disparity, up and down
_LEAST_CORRELATION = 0.5  # of a patch that has a pattern at all
_DIP = 0.5  # of the correlation, between two peaks
_AS_GOOD = 0.15  # by which a rival peak may be the lower one
_LEAST_EXTENT = np.ones((3, 3), bool)  # patches; a single one has a rival by chance
_RIM = 8  # cells beyond them that the pattern may reach


def ambiguous(rays: Rays, greys: np.ndarray) -> np.ndarray:
    """The cells whose images agree as well at another height, far above or below theirs."""
    shape = rays.greys.shape[1:]

    def have_rivals(patches: np.ndarray) -> np.ndarray:
        found = np.zeros_like(patches)
        found[patches] = _has_rival(_sweep(greys, rays.pixels, rays.rates, np.argwhere(patches)))
        return found

    # Any area of the least extent holds one of every third patch.
    probes = np.zeros(np.array(shape) // PATCH, bool)
    probes[::3, ::3] = True
    if not probes.size or not (found := have_rivals(probes)).any():
        return np.zeros(shape, bool)
    found |= have_rivals(ndimage.maximum_filter(found, 9) & ~probes)
    areas = ndimage.binary_opening(found, _LEAST_EXTENT)
    areas = ndimage.binary_dilation(areas, _LEAST_EXTENT, iterations=3, mask=found)
    cells = np.zeros(shape, bool)
    cells[: PATCH * areas.shape[0], : PATCH * areas.shape[1]] = areas.repeat(PATCH, 0).repeat(
        PATCH, 1
    )
    return ndimage.maximum_filter(cells, 2 * _RIM + 1)


def _has_rival(correlations: np.ndarray) -> np.ndarray:
    """Of sweeps (patch, shift). An edge along the base fits at any height, but has no dip."""
    own = correlations[:, _SWEEP, None]
    return np.any(
        [
            (side - np.fmin.accumulate(side, axis=1) > _DIP) & (side > own - _AS_GOOD)
            for side in (correlations[:, _SWEEP:], correlations[:, _SWEEP::-1])
        ],
        axis=(0, 2),
    ) & (own[:, 0] > _LEAST_CORRELATION)


@njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy")
def _sweep(
    greys: np.ndarray, pixels: np.ndarray, rates: np.ndarray, patches: np.ndarray
) -> np.ndarray:
    """(patch, shift): the images' mean correlation, with the surface raised by that shift."""
    images = len(greys)
    found = np.full((len(patches), 2 * _SWEEP + 1), np.nan, np.float32)
    rays = np.empty((images, 4, PATCH * PATCH), np.float32)
    patch, total = np.empty(PATCH * PATCH, np.float32), np.empty(PATCH * PATCH, np.float32)
    for index in range(len(patches)):
        count = _gather(pixels, rates, patches[index, 0] * PATCH, patches[index, 1] * PATCH, rays)
        if 2 * count < PATCH * PATCH:
            continue
        for shift in range(-_SWEEP, _SWEEP + 1):
            total[:], seeing = 0, 0
            for image in range(images):
                mean = energy = 0.0
                for k in range(count):
                    x = rays[image, 0, k] + shift * rays[image, 2, k]
                    y = rays[image, 1, k] + shift * rays[image, 3, k]
                    patch[k] = grey_at(greys, image, x, y)
                    mean += patch[k] / count
                for k in range(count):
                    energy += (patch[k] - mean) ** 2
                if energy > 0:
                    seeing += 1
                    for k in range(count):
                        total[k] += (patch[k] - mean) / np.sqrt(energy)
            energy = 0.0
            for k in range(count):
                energy += total[k] ** 2
            if seeing > 1:
                found[index, shift + _SWEEP] = (energy - seeing) / (seeing * (seeing - 1))
    return found


@njit(cache=True, nogil=True)
def _gather(pixels: np.ndarray, rates: np.ndarray, top: int, left: int, rays: np.ndarray) -> int:
    """Fills `rays` (image, pixel and rate, cell) with a patch's measured cells, and counts them."""
    count = 0
    for row in range(top, top + PATCH):
        for col in range(left, left + PATCH):
            is_measured = False
            for image in range(len(rays)):
                for axis in range(2):
                    rays[image, axis, count] = pixels[axis, image, row, col]
                    rays[image, 2 + axis, count] = rates[axis, image, row, col]
                is_measured |= np.isfinite(pixels[0, image, row, col])
            count += is_measured
    return count
