"""Census and 8-path semi-global matching in 16-bit integers, without a cost volume in memory.

One pass down the image advances four paths, and one pass up the other four.
"""

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from .simd import (
    SHORTS,
    differing_bits,
    first_equal,
    greater,
    leaf,
    least_short,
    lesser,
    load_shorts,
    splat_shorts,
    store,
)

BIT = 16  # the cost of one differing census bit; eight paths must stay below 2**15
_UNRELATED = 12 * BIT  # half of the bits: the cost of a partner outside the image
_FAR = 2**11  # above any cost plus a jump


@njit(parallel=True, cache=True, nogil=True)
def peaks(
    images: NDArray, penalties: NDArray, lowest: int, count: int, labels: NDArray, beliefs: NDArray
) -> None:
    """Fills the planes below, at and above the winner. `penalties` and `beliefs` count `BIT`s."""
    views, height, width = images.shape
    codes = np.zeros((views, height, 2, width), np.int16)
    for row in prange(views * height):
        view, y = divmod(np.intp(row), height)
        _census_row(images[view], y, codes[view, y])
    for each in prange(views):
        view = np.intp(each)
        own, other = codes[view], codes[(view + views // 2) % views]
        search = lowest, count, view < views // 2
        _match_view(own, other, search, penalties[view], labels[view], beliefs[view])


@njit(cache=True)
def _census_row(image: NDArray, y: int, codes: NDArray) -> None:
    """Two words for each pixel: of the upper three rows of its 5 x 5, and of the lower two."""
    height, width = image.shape
    own, padded = image[y], np.empty(width + 4, np.float32)
    for dy in range(5):
        row = image[min(max(y + dy - 2, 0), height - 1)]
        for x in range(width + 4):
            padded[x] = row[min(max(x - 2, 0), width - 1)]
        for dx in range(5):
            word, other = codes[dy // 3], padded[dx:]
            for x in range(width):
                word[x] = 2 * word[x] + (other[x] > own[x])


@njit(cache=True)
def _match_view(
    own: NDArray,
    other: NDArray,
    search: tuple[int, int, bool],
    penalties: NDArray,
    labels: NDArray,
    beliefs: NDArray,
) -> None:
    (height, _, width), (lowest, count, _) = own.shape, search
    padded = -(-count // SHORTS) * SHORTS
    sums, costs = np.zeros((height, width, padded), np.int16), np.empty((width, padded), np.int16)
    for way in (1, -1):
        # Each path's last two rows, with a pixel either side, and a vector between windows.
        paths = np.full((4 * 2 * (width + 2) + 1, padded + SHORTS), _FAR, np.int16)
        floors = np.full((4, 2, width + 2), _FAR, np.int16)
        for step in range(height):
            y = step if way > 0 else height - 1 - step
            _row_costs(own[y], other[y], search, costs)
            _advance(costs, penalties, y, way, paths, floors, sums[y])
            if way < 0:
                for x in range(width):
                    best = _winner(sums[y, x], count)
                    for plane in range(3):
                        label = min(max(best + plane - 1, 0), count - 1)
                        labels[plane, y, x] = lowest + label
                        beliefs[plane, y, x] = sums[y, x, label]


@njit(cache=True)
def _row_costs(own: NDArray, other: NDArray, search: tuple[int, int, bool], costs: NDArray) -> None:
    (width, padded), (lowest, count, is_left) = costs.shape, search
    # The partners in the order of the labels, so in reverse for a left view.
    partners = np.zeros((3, width + padded), np.int16)
    for i in range(width + padded):
        column = width - 1 - lowest - i if is_left else lowest + i
        if 0 <= column < width:
            partners[0, i], partners[1, i], partners[2, i] = other[0, column], other[1, column], 1
    spare = (np.arange(padded) >= count).astype(np.int16) * np.int16(_FAR)
    for x in range(width):
        upper, lower = splat_shorts(own[0, x]), splat_shorts(own[1, x])
        for k in range(0, padded, SHORTS):
            at, pitch = k + (width - 1 - x if is_left else x), width + padded
            bits = differing_bits(upper, load_shorts(partners, at))
            bits = bits + differing_bits(lower, load_shorts(partners, pitch + at))
            excess = bits * splat_shorts(BIT) - splat_shorts(_UNRELATED)
            cost = excess * load_shorts(partners, 2 * pitch + at) + splat_shorts(_UNRELATED)
            store(costs, x * padded + k, greater(cost, load_shorts(spare, k)))


@leaf
def _advance(
    costs: NDArray,
    penalties: NDArray,
    y: int,
    way: int,
    paths: NDArray,
    floors: NDArray,
    sums: NDArray,
) -> None:
    """Takes four paths through one row. Their senders lie behind it, or before it in the row."""
    (width, padded), slot = costs.shape, paths.shape[1]
    for step in range(width):
        x = step if way > 0 else width - 1 - step
        for path in range(4):
            row, column = (y, x - way) if path == 3 else (y - way, x + path - 1)
            # An edge's penalties lie at its upper or left pixel.
            top = max(min(y, row), 0)
            left = min(max(column if way > 0 else x, 0), width - 1)
            first, second = (0, 0) if path == 3 else (3, 3) if path == 1 else (0, 3)
            small = (penalties[first, top, left] + penalties[second, top, left]) // 2
            large = (penalties[first + 2, top, left] + penalties[second + 2, top, left]) // 2
            sender = (path * 2 + row % 2) * (width + 2) + column + 1
            receiver = (path * 2 + y % 2) * (width + 2) + x + 1
            floor = splat_shorts(floors[path, row % 2, column + 1])
            rise, jump, lowest = splat_shorts(small), splat_shorts(large), splat_shorts(2**15 - 1)
            for k in range(0, padded, SHORTS):
                at, to = sender * slot + k + SHORTS, x * padded + k
                stepped = lesser(load_shorts(paths, at - 1), load_shorts(paths, at + 1)) + rise
                message = lesser(lesser(load_shorts(paths, at), stepped) - floor, jump)
                belief = load_shorts(costs, to) + message
                store(paths, receiver * slot + k + SHORTS, belief)
                # Two opposite paths count the costs once.
                store(sums, to, load_shorts(sums, to) + (belief if way > 0 else message))
                lowest = lesser(lowest, belief)
            floors[path, y % 2, x + 1] = least_short(lowest)


@leaf
def _winner(sums: NDArray, count: int) -> int:
    lowest = load_shorts(sums, 0)
    for k in range(SHORTS, len(sums), SHORTS):
        lowest = lesser(lowest, load_shorts(sums, k))
    best = splat_shorts(least_short(lowest))
    for k in range(0, count, SHORTS):
        lane = first_equal(load_shorts(sums, k), best)
        if lane < SHORTS:
            return k + lane
    return 0
