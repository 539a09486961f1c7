"""The pointwise steps of `features` and `refinement`, fused row by row.

Each inner loop runs along a few rows from index 0, which is the form that LLVM vectorises.
"""

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from ..features import GRADIENT_GAIN
from ..refinement import EDGE_WEIGHT
from .simd import float_of_bits

_FAST = {"contract", "nsz", "arcp"}
_kernel = njit(parallel=True, cache=True, nogil=True, error_model="numpy", fastmath=_FAST)
_helper = njit(cache=True, error_model="numpy", fastmath=_FAST)
f32 = np.float32


@_helper
def _exp(x: f32) -> f32:
    """Within 4e-6 of it. The C library's cannot be vectorised."""
    power = min(max(x, f32(-60)), f32(60)) * f32(1 / np.log(2))
    whole = np.rint(power)
    r = (power - whole) * f32(np.log(2))
    series = f32(1 / 6) + r * (f32(1 / 24) + r * f32(1 / 120))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * series))
    return series * float_of_bits((np.int32(whole) + 127) << 23)


@_helper
def _softmax_mean(logits: NDArray, values: NDArray, out: NDArray) -> None:
    """For each column, the mean of `values` by the softmax of `logits`."""
    top, total = logits[0].copy(), np.zeros(len(out), f32)
    out.fill(0)
    for n in range(1, len(logits)):
        for x in range(len(out)):
            top[x] = max(top[x], logits[n, x])
    for n in range(len(logits)):
        for x in range(len(out)):
            weight = _exp(logits[n, x] - top[x])
            total[x] += weight
            out[x] += weight * values[n, x]
    for x in range(len(out)):
        out[x] /= total[x]


@_kernel
def blend(padded: NDArray, planes: NDArray, reach: int, out: NDArray) -> None:
    for row in prange(len(out) * out.shape[1]):
        view, y = divmod(np.intp(row), out.shape[1])
        _blend_row(padded[view], planes, reach, view, y, out[view, y])


@_helper
def _blend_row(
    padded: NDArray, planes: NDArray, reach: int, view: int, y: int, out: NDArray
) -> None:
    logits, steps = np.empty((9, len(out)), f32), np.empty((9, len(out)), f32)
    own, edge = padded[y + reach, reach:], planes[9, view, y]
    for x in range(len(out)):
        out[x] = f32(EDGE_WEIGHT) / (f32(1) + _exp(-edge[x]))
    for n in range(9):
        other, plain = padded[y + n // 3 * reach, n % 3 * reach :], planes[n, view, y]
        for x in range(len(out)):
            steps[n, x] = step = other[x] - own[x]
            logits[n, x] = plain[x] - abs(step) * out[x]
    _softmax_mean(logits, steps, out)
    for x in range(len(out)):
        out[x] += own[x]


@_kernel
def enlarge(padded: NDArray, planes: NDArray, out: NDArray) -> None:
    for row in prange(len(out) * out.shape[1]):
        view, y = divmod(np.intp(row), out.shape[1])
        _enlarge_row(padded[view], planes, view, y, out[view, y])


@_helper
def _enlarge_row(padded: NDArray, planes: NDArray, view: int, y: int, out: NDArray) -> None:
    width = len(out) // 2
    logits, values = np.empty((4, width), f32), np.empty((4, width), f32)
    means = np.empty((2, width), f32)
    for side in range(2):
        for n in range(4):
            dy, dx = n // 2 * (y % 2 * 2 - 1), n % 2 * (2 * side - 1)
            other = padded[y // 2 + 1 + dy, 1 + dx :]
            plane = planes[8 * (y % 2) + 4 * side + n, view, y // 2]
            for x in range(width):
                logits[n, x], values[n, x] = plane[x], f32(2) * other[x]
        _softmax_mean(logits, values, means[side])
    for x in range(width):
        out[2 * x], out[2 * x + 1] = means[0, x], means[1, x]


@_kernel
def block_means(images: NDArray, means: NDArray) -> None:
    for row in prange(len(means) * means.shape[2]):
        view, y = divmod(np.intp(row), means.shape[2])
        _block_row(images[view], y, means[view])


@_helper
def _block_row(image: NDArray, y: int, means: NDArray) -> None:
    sums = np.zeros((3, image.shape[1]), f32)
    for row in image[4 * y : 4 * y + 4]:
        for x in range(len(row)):
            grey = _grey(row[x])
            sums[0, x] += grey
            sums[1, x] += grey * grey
            sums[2, x] += f32(row[x] == row[x])
    for n in range(3):
        line, out = sums[n], means[n, y]
        for x in range(len(out)):
            out[x] = (line[4 * x] + line[4 * x + 1] + line[4 * x + 2] + line[4 * x + 3]) / f32(16)


@_kernel
def input_channels(images: NDArray, padded: NDArray, channels: NDArray) -> None:
    for row in prange(len(images) * images.shape[1]):
        view, y = divmod(np.intp(row), images.shape[1])
        _input_row(images[view], padded[view], y, channels[view])


@_helper
def _input_row(image: NDArray, padded: NDArray, y: int, channels: NDArray) -> None:
    height, width = image.shape
    small, smooth = np.empty(padded.shape[2], f32), np.empty((2, width + 4), f32)
    share = f32((y + 2) % 4 / 4 + 1 / 8)
    for n in range(2):
        above, below, line = padded[n, (y + 2) // 4], padded[n, (y + 2) // 4 + 1], smooth[n]
        for x in range(len(small)):
            small[x] = above[x] + share * (below[x] - above[x])
        for x in range(len(small) - 1):
            for i in range(4):
                line[4 * x + i] = small[x] + f32(i / 4 + 1 / 8) * (small[x + 1] - small[x])
    row, below, beside = image[y], image[min(y + 1, height - 1)], image[y, 1:]
    mean, deviation = smooth[0, 2:], smooth[1, 2:]
    grey, contrast, across, down = channels[0, y], channels[1, y], channels[2, y], channels[3, y]
    for x in range(width):
        grey[x] = _grey(row[x])
    for x in range(width):
        contrast[x] = _grey((row[x] - mean[x]) / deviation[x])
    for x in range(width):
        down[x] = _squashed(_grey(below[x]) - grey[x])
    for x in range(width - 1):
        across[x] = _squashed(_grey(beside[x]) - grey[x])
    across[width - 1] = 0


@_helper
def _grey(value: f32) -> f32:
    return value if value == value else f32(0)


@_helper
def _squashed(slope: f32) -> f32:
    return f32(2) * slope / (abs(slope) + f32(1 / GRADIENT_GAIN))
