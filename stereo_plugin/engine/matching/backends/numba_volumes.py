"""Correlation, cost volume and peak search on the CPU, in SIMD. See `torch_backend`."""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from .simd import (
    WIDE,
    WIDTH,
    greater,
    leaf,
    lesser,
    load,
    load_wide,
    narrowed,
    reverse,
    splat,
    splat_wide,
    store,
    total,
    transpose,
    where_less,
)
from .torch_backend import NORM_EPSILON, PRIOR_TRUNCATION

_ROWS_PER_TASK = 8


@njit(inline="always")
def _inverse_length(features: NDArray, start: int, channels: int) -> np.float32:
    squares = splat(0)
    for c in range(start, start + channels, WIDTH):
        squares = squares + load(features, c) * load(features, c)
    return np.float32(1) / (np.sqrt(total(squares)) + np.float32(NORM_EPSILON))


@njit(cache=True, error_model="numpy")
def _spread(features: NDArray, start: int, width: int, channels: int, to: NDArray) -> None:
    """Copies a row's unit features channel by channel, so that partners lie side by side."""
    pitch, whole = width + 2 * WIDE, width - width % WIDTH
    for x in range(0, whole, WIDTH):
        for c in range(0, channels, WIDTH):
            reading = start + x * channels + c, channels
            transpose(features, reading, to, (c * pitch + WIDE + x, pitch))
    for x in range(whole, width):
        for c in range(channels):
            to[c * pitch + WIDE + x] = features[start + x * channels + c]
    scale = np.zeros(width, np.float32)
    for c in range(channels):
        line = to[c * pitch + WIDE :]
        for x in range(width):
            scale[x] += line[x] * line[x]
    for x in range(width):
        scale[x] = np.float32(1) / (np.sqrt(scale[x]) + np.float32(NORM_EPSILON))
    for c in range(channels):
        line = to[c * pitch + WIDE :]
        for x in range(width):
            line[x] *= scale[x]


@njit(inline="always")
def _through_scaling(features: NDArray, start: int, channels: int, gradient: NDArray) -> None:
    """Turns the gradient of a feature scaled to length 1 into that of the feature."""
    scale, along = splat(_inverse_length(features, start, channels)), splat(0)
    for c in range(start, start + channels, WIDTH):
        along = along + load(features, c) * load(gradient, c)
    along = splat(total(along)) * scale * scale
    for c in range(start, start + channels, WIDTH):
        store(gradient, c, (load(gradient, c) - along * load(features, c)) * scale)


@njit(inline="always")
def _leftmost_partner(x: int, disparity: int, labels: int, from_left: bool, width: int) -> int:
    """Where the partners of some labels start in a spread row, whose ends are zeros."""
    column = x - disparity - (labels - 1) if from_left else x + disparity
    return min(max(column, -WIDE), width) + WIDE


@njit(parallel=True, cache=True, nogil=True, error_model="numpy")
def correlate(features: NDArray, offset: NDArray, scores: NDArray) -> None:
    views, height, width, channels = features.shape
    source, rows = features.reshape(-1), views // 2 * height
    for task in prange(-(-rows // _ROWS_PER_TASK)):
        spread = np.zeros((2, channels * (width + 2 * WIDE)), np.float32)
        for row in range(task * _ROWS_PER_TASK, min(rows, (task + 1) * _ROWS_PER_TASK)):
            for side in range(2):
                _spread(
                    source, (row + side * rows) * width * channels, width, channels, spread[side]
                )
            for side in range(2 * len(offset) // views):
                view, y = divmod(row + side * rows, height)
                own, partner = spread[side], spread[1 - side]
                _correlate_row(own, partner, side == 0, offset[view, y], scores[view, y])


@leaf
def _correlate_row(
    own: NDArray, partner: NDArray, from_left: bool, starts: NDArray, scores: NDArray
) -> None:
    width, count = scores.shape
    pitch = width + 2 * WIDE
    channels = len(own) // pitch
    for x in range(width):
        for block in range(0, count, WIDE):
            k = max(min(block, count - WIDE), 0)  # the last labels may overlap the ones before
            at = _leftmost_partner(x, starts[x] + k, WIDE, from_left, width)
            even, odd = splat_wide(0), splat_wide(0)
            for octet in range(channels // WIDTH):
                for c in range(0, WIDTH, 2):
                    line = (octet * WIDTH + c) * pitch
                    even = even + load_wide(partner, line + at) * own[np.uintp(line + WIDE + x)]
                    line += pitch
                    odd = odd + load_wide(partner, line + at) * own[np.uintp(line + WIDE + x)]
            cosines = reverse(even + odd) if from_left else even + odd
            if count < WIDE:
                store(scores, x * count, narrowed(cosines))
            else:
                store(scores, x * count + k, cosines)


@njit(parallel=True, cache=True, nogil=True, error_model="numpy")
def correlate_gradient(
    features: NDArray, offset: NDArray, by_score: NDArray, by_feature: NDArray
) -> None:
    views, height, width, channels = features.shape
    count, rows, pitch = by_score.shape[3], views * height, width + 2 * WIDE
    source, starts = features.reshape(-1), offset.reshape(-1)
    incoming, out = by_score.reshape(-1), by_feature.reshape(-1)
    for left_row in prange(rows // 2):
        partner = np.zeros(channels * pitch, np.float32)
        for side in range(2 * len(offset) // views):
            row, other = left_row + side * (rows // 2), left_row + (1 - side) * (rows // 2)
            _spread(source, other * width * channels, width, channels, partner)
            by_partner = np.zeros(channels * pitch, np.float32)
            for x in range(width):
                pixel = row * width + x
                scale = _inverse_length(source, pixel * channels, channels)
                for k in range(0, count, WIDTH):
                    at = _leftmost_partner(x, starts[pixel] + k, WIDTH, side == 0, width)
                    weight = load(incoming, pixel * count + k)
                    weight = reverse(weight) if side == 0 else weight
                    for c in range(channels):
                        own, here = np.uintp(pixel * channels + c), at + c * pitch
                        out[own] += total(weight * load(partner, here))
                        share = weight * splat(scale * source[own])
                        store(by_partner, here, load(by_partner, here) + share)
            for x in range(width):
                for c in range(channels):
                    out[(other * width + x) * channels + c] += by_partner[c * pitch + WIDE + x]
        for side in range(2):
            row = left_row + side * (rows // 2)
            for x in range(width):
                _through_scaling(source, (np.intp(row) * width + x) * channels, channels, out)


@njit(parallel=True, cache=True, nogil=True, error_model="numpy")
def costs(
    scores: NDArray, gain: NDArray, centre: NDArray, prior_weight: NDArray, out: NDArray
) -> None:
    """All arrays are flat."""
    count = len(scores) // len(gain)
    labels = np.arange(count).astype(np.float32)
    for pixel in prange(len(gain)):
        for k in range(0, count, WIDTH):
            signed, at = load(labels, k) - splat(centre[pixel]), np.intp(pixel) * count + k
            distance = lesser(splat(0) - lesser(signed, splat(0) - signed), splat(PRIOR_TRUNCATION))
            prior = distance * splat(prior_weight[pixel])
            store(out, at, prior - load(scores, at) * splat(gain[pixel]))


@njit(parallel=True, cache=True, nogil=True)
def peaks(beliefs: NDArray, scores: NDArray, offset: NDArray, peak: NDArray) -> None:
    views, height = beliefs.shape[:2]
    for row in prange(views * height):
        view, y = divmod(np.intp(row), height)
        found = _peak_indices(beliefs[view, y])
        starts, values, cosines = offset[view, y], beliefs[view, y], scores[view, y]
        # Plane by plane: twelve planes written at once would evict each other from the cache.
        for plane in range(4):
            for x in range(len(starts)):
                k = np.uintp(found[plane, x])
                peak[0, view, plane, y, x] = starts[x] + found[plane, x]
                peak[1, view, plane, y, x] = values[x, k]
                peak[2, view, plane, y, x] = cosines[x, k]


@njit(cache=True)
def _peak_indices(beliefs: NDArray) -> NDArray:
    """[4,W] of a row [W,K]. Eight pixels are searched at once, one in each lane."""
    width, count = beliefs.shape
    found, turned = np.empty((4, width + WIDTH), np.float32), np.empty(count * WIDTH, np.float32)
    for x in range(0, width, WIDTH):
        if x + WIDTH <= width:
            for k in range(0, count, WIDTH):
                transpose(beliefs, (x * count + k, count), turned, (k * WIDTH, WIDTH))
        else:
            for lane, k in np.ndindex(width - x, count):
                turned[k * WIDTH + lane] = beliefs[x + lane, k]
        best = _lowest(turned, splat(-2))
        store(found, x, greater(best - 1, splat(0)))
        store(found, found.shape[1] + x, best)
        store(found, 2 * found.shape[1] + x, lesser(best + 1, splat(count - 1)))
        store(found, 3 * found.shape[1] + x, _lowest(turned, best))
    return found[:, :width].astype(np.int32)


@leaf
def _lowest(turned: NDArray, barred: Any) -> Any:
    """In each lane, the first label of the least value, more than 1 away from `barred`."""
    lowest, index, label = splat(np.inf), splat(0), splat(0)
    for k in range(len(turned) // WIDTH):
        gap = label - barred
        value = where_less(gap * gap, splat(2), splat(np.inf), load(turned, k * WIDTH))
        index, lowest = where_less(value, lowest, label, index), lesser(value, lowest)
        label = label + 1
    return index
