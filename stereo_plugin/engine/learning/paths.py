"""The best path through the similarities of two epipolar lines, and their hard negatives.

A band [W,K] holds the similarity of left column x with right column x - lowest - k. A path moves
on by one column in the left line, in the right line, or in both, so it is continuous and ordered.
It starts on the first column of either line, ends on the last of either, and stays in the band.
"""

import numpy as np
from numba import njit, prange

NONE = -1
_START, _BOTH, _LEFT, _RIGHT = range(4)
_SUPPRESSED = 2  # cells this near a match are too like it to serve as its negatives


@njit(cache=True, nogil=True)
def best_path(band: np.ndarray, lowest: int, step_penalty: float) -> np.ndarray:
    """The cells (x, k), last first, with the highest mean. A change of k costs `step_penalty`.

    A mean does not suit dynamic programming, but a sum does. The path with the highest sum above
    a level has a mean above that level, unless the level is the optimum (Dinkelbach, 1967).
    """
    level = np.float64(band[::8].mean() + 1.5 * band[::8].std())  # a near guess saves a search
    path, excess = _highest_sum(band, lowest, step_penalty, level)
    while len(path):
        level += excess / len(path)
        better, excess = _highest_sum(band, lowest, step_penalty, level)
        if excess < 1e-9:
            break
        path = better
    return path


@njit(cache=True, nogil=True)
def _highest_sum(
    band: np.ndarray, lowest: int, step_penalty: float, level: float
) -> tuple[np.ndarray, float]:
    width, count = band.shape
    moves = np.empty((width, count), np.int8)
    # With an empty cell at each end, so that no move needs a test for the band's edges.
    before, sums = np.full(count + 2, -np.inf), np.full(count + 2, -np.inf)
    highest, end = -np.inf, (NONE, NONE)
    for x in range(width):
        before, sums = sums, before
        sums[:] = -np.inf
        for k in range(min(count - 1, x - lowest), max(0, x - lowest - width + 1) - 1, -1):
            partner, best, move = x - lowest - k, before[k + 1], _BOTH
            if before[k] - step_penalty > best:
                best, move = before[k] - step_penalty, _LEFT
            if sums[k + 2] - step_penalty > best:
                best, move = sums[k + 2] - step_penalty, _RIGHT
            if best < 0 and min(x, partner) == 0:
                best, move = 0.0, _START
            sums[k + 1], moves[x, k] = best + band[x, k] - level, move
            if max(x, partner) == width - 1 and sums[k + 1] > highest:
                highest, end = sums[k + 1], (x, k)

    path, length, (x, k) = np.empty((2 * width, 2), np.int64), 0, end
    while x != NONE:
        path[length, 0], path[length, 1], move = x, k, moves[x, k]
        length += 1
        if move == _START:
            break
        x, k = x - (move != _RIGHT), k + (move == _RIGHT) - (move == _LEFT)
    return path[:length], highest


@njit(parallel=True, cache=True, nogil=True)
def path_matches(bands: np.ndarray, lowest: int, step_penalty: float) -> np.ndarray:
    """Labels [H,W] on each row's best path. Cells that share a column are occluded: `NONE`."""
    labels = np.full(bands.shape[:2], NONE)
    for row in prange(len(bands)):
        path = best_path(bands[row], lowest, step_penalty)
        for step in range(len(path)):
            x, k = path[step, 0], path[step, 1]
            # A change of label is a move in one line only, which repeats a column of the other.
            if path[max(step - 1, 0), 1] == k == path[min(step + 1, len(path) - 1), 1]:
                labels[row, x] = k
    return labels


@njit(parallel=True, cache=True, nogil=True)
def hard_negatives(bands: np.ndarray, lowest: int, labels: np.ndarray) -> np.ndarray:
    """[2,H,W]: the best label away from all matches, for a match's left pixel and its right one."""
    height, width, count = bands.shape
    found = np.full((2, height, width), NONE)
    for row in prange(height):
        free = bands[row].copy()
        matched = [x for x in range(width) if labels[row, x] != NONE]
        for x in matched:
            for near in range(max(x - _SUPPRESSED, 0), min(x + _SUPPRESSED + 1, width)):
                level = labels[row, x] + near - x  # the label with the same right column
                free[near, max(level - _SUPPRESSED, 0) : max(level + _SUPPRESSED + 1, 0)] = -np.inf
        for x in matched:
            best_left, best_right = -np.inf, -np.inf
            for k in range(count):
                if 0 <= x - lowest - k < width and free[x, k] > best_left:
                    best_left, found[0, row, x] = free[x, k], k
                other = x + k - labels[row, x]
                if 0 <= other < width and free[other, k] > best_right:
                    best_right, found[1, row, x] = free[other, k], k
    return found
