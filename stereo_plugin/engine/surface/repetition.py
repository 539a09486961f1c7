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
_AS_GOOD = 0.1  # by which a rival peak may be the lower one
_LEAST_EXTENT = np.ones((3, 3), bool)  # patches; a single one has a rival by chance
_OUTLINE_PATCH = 4  # cells along the side of the squares that trace such an area's outline
_OUTLINE_REACH = 32  # cells beyond the area that its pattern may reach
_RIM = 5  # cells beyond the outline that are left empty too


def ambiguous(rays: Rays, greys: np.ndarray, is_disputed: np.ndarray) -> np.ndarray:
    """The cells whose images agree as well at another height, and the disputed ones near them."""
    shape = is_disputed.shape
    tested, asked = np.zeros((2, *np.floor_divide(shape, PATCH)), bool)
    rivals = np.zeros((*asked.shape, 2 * _SWEEP + 1), bool)
    asked[::3, ::3] = True  # any area of the least extent holds one of these
    while asked.any():
        rivals[asked] = _rivals(_sweep(greys, rays.pixels, rays.rates, np.argwhere(asked), PATCH))
        tested |= asked
        asked = ndimage.binary_dilation(rivals.any(axis=2), _LEAST_EXTENT) & ~tested
    # A pattern has one period, which rocks and trees that are alike by chance have not.
    areas = ndimage.binary_opening(ndimage.maximum_filter1d(rivals, 3), _LEAST_EXTENT[..., None])
    if not areas.any():
        return np.zeros_like(is_disputed)
    cells = _cells_of(areas.any(axis=2), PATCH, shape)
    near = ndimage.maximum_filter(cells, 2 * _OUTLINE_REACH + 1)
    alike = _repeats(rays, greys, near & ~cells, periods=areas.any(axis=(0, 1)))
    pattern = ndimage.binary_propagation(cells, mask=cells | near & (alike | is_disputed))
    return ndimage.maximum_filter(cells | pattern & alike, 2 * _RIM + 1) | pattern


def _repeats(rays: Rays, greys: np.ndarray, among: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Which of the cells `among` have a rival at one of the shifts `periods`."""
    side = _OUTLINE_PATCH
    asked = among[side - 1 :: side, side - 1 :: side].copy()
    rivals = _rivals(_sweep(greys, rays.pixels, rays.rates, np.argwhere(asked), side))
    asked[asked] = rivals[:, periods].any(axis=1)
    return _cells_of(asked, side, among.shape)


def _cells_of(patches: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.pad(patches, (0, 1)).repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


def _rivals(correlations: np.ndarray) -> np.ndarray:
    """(patch, shift): which fit about as well as no shift, beyond some that do not.

    An edge along the base fits at any height, but has no such dip.
    """
    own = correlations[:, _SWEEP, None]
    below, above = (
        (side - np.fmin.accumulate(side, axis=1) > _DIP) & (side > own - _AS_GOOD)
        for side in (correlations[:, _SWEEP::-1], correlations[:, _SWEEP:])
    )
    return np.hstack([below[:, :0:-1], above])


@njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy")
def _sweep(
    greys: np.ndarray, pixels: np.ndarray, rates: np.ndarray, patches: np.ndarray, side: int
) -> np.ndarray:
    """(patch, shift): the images' mean correlation, with the surface raised by that shift.

    It is NaN for a patch that does not correlate where it is.
    """
    images = len(greys)
    found = np.full((len(patches), 2 * _SWEEP + 1), np.nan, np.float32)
    rays = np.empty((images, 4, side * side), np.float32)
    patch, total = np.empty(side * side, np.float32), np.empty(side * side, np.float32)
    for index in range(len(patches)):
        count = _gather(
            pixels, rates, patches[index, 0] * side, patches[index, 1] * side, side, rays
        )
        if 2 * count < side * side:
            continue
        for turn in range(2 * _SWEEP + 1):
            shift = turn if turn <= _SWEEP else _SWEEP - turn
            if turn == 1 and not found[index, _SWEEP] > _LEAST_CORRELATION:
                break
            total[:], seeing = 0, 0
            for image in range(images):
                if np.isnan(grey_at(greys, image, rays[image, 0, 0], rays[image, 1, 0])):
                    continue
                mean = energy = np.float32(0)
                for k in range(count):
                    x = rays[image, 0, k] + np.float32(shift) * rays[image, 2, k]
                    y = rays[image, 1, k] + np.float32(shift) * rays[image, 3, k]
                    patch[k] = grey_at(greys, image, x, y)
                    mean += patch[k]
                mean /= np.float32(count)
                for k in range(count):
                    energy += (patch[k] - mean) ** 2
                if energy > 0:
                    seeing += 1
                    for k in range(count):
                        total[k] += (patch[k] - mean) / np.sqrt(energy)
            squares = 0.0
            for k in range(count):
                squares += total[k] ** 2
            if seeing > 1:
                found[index, shift + _SWEEP] = (squares - seeing) / (seeing * (seeing - 1))
    return found


@njit(cache=True, nogil=True)
def _gather(
    pixels: np.ndarray, rates: np.ndarray, top: int, left: int, side: int, rays: np.ndarray
) -> int:
    """Fills `rays` (image, pixel and rate, cell) with a patch's measured cells, and counts them."""
    count = 0
    for row in range(top, top + side):
        for col in range(left, left + side):
            is_measured = False
            for image in range(len(rays)):
                for axis in range(2):
                    rays[image, axis, count] = pixels[axis, image, row, col]
                    rays[image, 2 + axis, count] = rates[axis, image, row, col]
                is_measured |= np.isfinite(pixels[0, image, row, col])
            count += is_measured
    return count
