"""Correlation, cost volume and peak search on the CPU, in SIMD. See `torch_backend`."""

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from .simd import WIDTH, first_equal, least, lesser, load, reverse, splat, store, total
from .torch_backend import NORM_EPSILON, PRIOR_TRUNCATION

_ROWS_PER_TASK = 8


@njit(inline="always")
def _inverse_length(features: NDArray, start: int, channels: int) -> np.float32:
    squares = splat(0)
    for c in range(start, start + channels, WIDTH):
        squares = squares + load(features, c) * load(features, c)
    return np.float32(1) / (np.sqrt(total(squares)) + np.float32(NORM_EPSILON))


@njit(inline="always")
def _spread(features: NDArray, start: int, width: int, channels: int, to: NDArray) -> None:
    """Copies one row channel by channel, so that a window's partners lie side by side."""
    for x in range(width):
        scale = _inverse_length(features, start + x * channels, channels)
        for c in range(channels):
            value = features[np.uintp(start + x * channels + c)]
            to[np.uintp(c * (width + 2 * WIDTH) + WIDTH + x)] = scale * value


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
def _leftmost_partner(x: int, disparity: int, from_left: bool, width: int) -> int:
    """Where the partners of eight labels start in a spread row, whose ends are zeros."""
    column = x - disparity - (WIDTH - 1) if from_left else x + disparity
    return min(max(column, -WIDTH), width) + WIDTH


@njit(parallel=True, cache=True, nogil=True, error_model="numpy")
def correlate(features: NDArray, offset: NDArray, scores: NDArray) -> None:
    views, height, width, channels = features.shape
    count, rows, pitch = scores.shape[3], views * height, width + 2 * WIDTH
    source, starts, out = features.reshape(-1), offset.reshape(-1), scores.reshape(-1)
    for task in prange(-(-rows // _ROWS_PER_TASK)):
        partner = np.zeros(channels * pitch, np.float32)
        for row in range(task * _ROWS_PER_TASK, min(rows, (task + 1) * _ROWS_PER_TASK)):
            from_left = row < rows // 2
            _spread(source, (row + rows // 2) % rows * width * channels, width, channels, partner)
            for x in range(width):
                pixel = row * width + x
                own = pixel * channels
                scale = splat(_inverse_length(source, own, channels))
                for k in range(0, count, WIDTH):
                    at = _leftmost_partner(x, starts[pixel] + k, from_left, width)
                    even, odd = splat(0), splat(0)
                    for c in range(0, channels, 2):
                        here = at + c * pitch
                        even = even + splat(source[np.uintp(own + c)]) * load(partner, here)
                        odd = odd + splat(source[np.uintp(own + c + 1)]) * load(
                            partner, here + pitch
                        )
                    cosines = (even + odd) * scale
                    store(out, pixel * count + k, reverse(cosines) if from_left else cosines)


@njit(parallel=True, cache=True, nogil=True, error_model="numpy")
def correlate_gradient(
    features: NDArray, offset: NDArray, by_score: NDArray, by_feature: NDArray
) -> None:
    views, height, width, channels = features.shape
    count, rows, pitch = by_score.shape[3], views * height, width + 2 * WIDTH
    source, starts = features.reshape(-1), offset.reshape(-1)
    incoming, out = by_score.reshape(-1), by_feature.reshape(-1)
    for left_row in prange(rows // 2):
        partner = np.zeros(channels * pitch, np.float32)
        for side in range(2):
            row, other = left_row + side * (rows // 2), left_row + (1 - side) * (rows // 2)
            _spread(source, other * width * channels, width, channels, partner)
            by_partner = np.zeros(channels * pitch, np.float32)
            for x in range(width):
                pixel = row * width + x
                scale = _inverse_length(source, pixel * channels, channels)
                for k in range(0, count, WIDTH):
                    at = _leftmost_partner(x, starts[pixel] + k, side == 0, width)
                    weight = load(incoming, pixel * count + k)
                    weight = reverse(weight) if side == 0 else weight
                    for c in range(channels):
                        own, here = np.uintp(pixel * channels + c), at + c * pitch
                        out[own] += total(weight * load(partner, here))
                        share = weight * splat(scale * source[own])
                        store(by_partner, here, load(by_partner, here) + share)
            for x in range(width):
                for c in range(channels):
                    out[(other * width + x) * channels + c] += by_partner[c * pitch + WIDTH + x]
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


@njit(inline="always")
def _lowest(values: NDArray, start: int, barred: NDArray, skip: int, count: int) -> int:
    """The first index of the least of `values[start:]` + `barred[skip:]`."""
    lowest = splat(np.inf)
    for k in range(0, count, WIDTH):
        lowest = lesser(lowest, load(values, start + k) + load(barred, skip + k))
    lowest, index = splat(least(lowest)), 0
    for k in range(count - WIDTH, -1, -WIDTH):
        lane = first_equal(load(values, start + k) + load(barred, skip + k), lowest)
        index = k + lane if lane < WIDTH else index
    return index


@njit(parallel=True, cache=True, nogil=True, error_model="numpy")
def peaks(beliefs: NDArray, scores: NDArray, offset: NDArray, peak: NDArray) -> None:
    views, height, width, count = beliefs.shape
    values, cosines = beliefs.reshape(-1), scores.reshape(-1)
    # Read from `count - best`, this bars the three labels round the best; from its end, none.
    barred = np.zeros(3 * count + 2, np.float32)
    barred[count - 1 : count + 2] = np.inf
    for row in prange(views * height):
        view, y = np.intp(row) // height, np.intp(row) % height
        found = np.empty((4, width), np.intp)
        for x in range(width):
            start = (np.intp(row) * width + x) * count
            best = _lowest(values, start, barred, count + 2, count)
            found[0, x], found[1, x], found[2, x] = max(best - 1, 0), best, min(best + 1, count - 1)
            found[3, x] = _lowest(values, start, barred, count - best, count)
        # Plane by plane: twelve planes written at once would evict each other from the cache.
        for plane in range(4):
            for x in range(width):
                at = np.uintp((np.intp(row) * width + x) * count + found[plane, x])
                peak[0, view, plane, y, x] = offset[view, y, x] + found[plane, x]
                peak[1, view, plane, y, x] = values[at]
                peak[2, view, plane, y, x] = cosines[at]
