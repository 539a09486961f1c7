"""Correlation and peak search on the CPU, eight labels at a time. See `torch_form`."""

import numpy as np
from numba import njit, prange

from .lanes import WIDTH, first_equal, least, lesser, load, reverse, splat, store, total

_ROWS_PER_TASK = 8


@njit(inline="always")
def _spread(features: np.ndarray, start: int, width: int, channels: int, to: np.ndarray) -> None:
    """Copies one row channel by channel, so that a window's partners lie side by side."""
    for x in range(width):
        for c in range(channels):
            to[np.uintp(c * (width + 2 * WIDTH) + WIDTH + x)] = features[
                np.uintp(start + x * channels + c)
            ]


@njit(inline="always")
def _leftmost_partner(x: int, disparity: int, from_left: bool, width: int) -> int:
    """Where the partners of eight labels start in a spread row, whose ends are zeros."""
    column = x - disparity - (WIDTH - 1) if from_left else x + disparity
    return min(max(column, -WIDTH), width) + WIDTH


@njit(parallel=True, cache=True, nogil=True)
def correlate(features: np.ndarray, first: np.ndarray, scores: np.ndarray) -> None:
    views, height, width, channels = features.shape
    count, rows, pitch = scores.shape[3], views * height, width + 2 * WIDTH
    source, starts, out = features.reshape(-1), first.reshape(-1), scores.reshape(-1)
    for task in prange(-(-rows // _ROWS_PER_TASK)):
        partner = np.zeros(channels * pitch, np.float32)
        for row in range(task * _ROWS_PER_TASK, min(rows, (task + 1) * _ROWS_PER_TASK)):
            from_left = row < rows // 2
            _spread(source, (row + rows // 2) % rows * width * channels, width, channels, partner)
            for x in range(width):
                pixel = row * width + x
                own = pixel * channels
                for k in range(0, count, WIDTH):
                    at = _leftmost_partner(x, starts[pixel] + k, from_left, width)
                    even, odd = splat(0), splat(0)
                    for c in range(0, channels, 2):
                        here = at + c * pitch
                        even = even + splat(source[np.uintp(own + c)]) * load(partner, here)
                        odd = odd + splat(source[np.uintp(own + c + 1)]) * load(
                            partner, here + pitch
                        )
                    store(out, pixel * count + k, reverse(even + odd) if from_left else even + odd)


@njit(parallel=True, cache=True, nogil=True)
def correlate_gradient(
    features: np.ndarray, first: np.ndarray, by_score: np.ndarray, by_feature: np.ndarray
) -> None:
    views, height, width, channels = features.shape
    count, rows, pitch = by_score.shape[3], views * height, width + 2 * WIDTH
    source, starts = features.reshape(-1), first.reshape(-1)
    incoming, out = by_score.reshape(-1), by_feature.reshape(-1)
    for left_row in prange(rows // 2):
        partner = np.zeros(channels * pitch, np.float32)
        for side in range(2):
            row, other = left_row + side * (rows // 2), left_row + (1 - side) * (rows // 2)
            _spread(source, other * width * channels, width, channels, partner)
            by_partner = np.zeros(channels * pitch, np.float32)
            for x in range(width):
                pixel = row * width + x
                for k in range(0, count, WIDTH):
                    at = _leftmost_partner(x, starts[pixel] + k, side == 0, width)
                    weight = load(incoming, pixel * count + k)
                    weight = reverse(weight) if side == 0 else weight
                    for c in range(channels):
                        own, here = np.uintp(pixel * channels + c), at + c * pitch
                        out[own] += total(weight * load(partner, here))
                        store(
                            by_partner, here, load(by_partner, here) + weight * splat(source[own])
                        )
            for x in range(width):
                for c in range(channels):
                    out[(other * width + x) * channels + c] += by_partner[c * pitch + WIDTH + x]


@njit(inline="always")
def _lowest(values: np.ndarray, start: int, barred: np.ndarray, skip: int, count: int) -> int:
    """The first index of the least of `values[start:]` + `barred[skip:]`."""
    lowest = splat(np.inf)
    for k in range(0, count, WIDTH):
        lowest = lesser(lowest, load(values, start + k) + load(barred, skip + k))
    lowest, index = splat(least(lowest)), 0
    for k in range(count - WIDTH, -1, -WIDTH):
        lane = first_equal(load(values, start + k) + load(barred, skip + k), lowest)
        index = k + lane if lane < WIDTH else index
    return index


@njit(parallel=True, cache=True, nogil=True)
def peaks(beliefs: np.ndarray, indices: np.ndarray) -> None:
    views, height, width, count = beliefs.shape
    values = beliefs.reshape(-1)
    # Read from `count - best`, this bars the three labels round the best; from its end, none.
    barred = np.zeros(3 * count + 2, np.float32)
    barred[count - 1 : count + 2] = np.inf
    for row in prange(views * height):
        view, y = row // height, row % height
        for x in range(width):
            start = (row * width + x) * count
            best = _lowest(values, start, barred, count + 2, count)
            indices[view, 0, y, x] = max(best - 1, 0)
            indices[view, 1, y, x] = best
            indices[view, 2, y, x] = min(best + 1, count - 1)
            indices[view, 3, y, x] = _lowest(values, start, barred, count - best, count)
