"""Sparse matches between roughly rectified images, by normalised cross-correlation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, spatial

_RADIUS = 6
_SIDE = 2 * _RADIUS + 1
_LEAST_CORRELATION = 0.7
_LEAST_LEAD = 1.4  # how much more dissimilar the runner-up must be
_BATCH_SCORES = 100_000  # few enough to stay in the cache
_GRADIENT, _ROW_GRADIENT = 0.25, 0.03  # of displacement, from relief and from wrong cameras


@dataclass(frozen=True, eq=False)
class Ties:
    left: np.ndarray  # (n, 2) as col, row
    right: np.ndarray
    tried: int

    def agreeing(self, rectified: bool = True) -> Ties:
        """Those that are displaced much like two of their neighbours.

        In `rectified` images, relief changes the displacement along the rows only.
        """
        if len(self.left) < 3:
            return Ties(self.left[:0], self.right[:0], self.tried)
        distances, nearest = spatial.KDTree(self.left).query(self.left, min(7, len(self.left)))
        shifts = self.right - self.left
        allowed = 1 + distances.clip(max=5 * _SIDE)[..., None] * (
            _GRADIENT,
            _ROW_GRADIENT if rectified else _GRADIENT,
        )
        alike = (np.abs(shifts[nearest] - shifts[:, None]) <= allowed).all(axis=-1)
        # Patches that overlap make the same mistakes.
        kept = (alike & (distances > _RADIUS)).sum(axis=1) >= 2
        return Ties(self.left[kept], self.right[kept], self.tried)


def find_ties(left: np.ndarray, right: np.ndarray, spacing: int) -> Ties:
    """Looks for the best corner of each square of `left` along its whole row in `right`.

    `right` has extra rows above and below, and that many rows are searched to either side.
    NaN is no data.
    """
    reach = (len(right) - len(left)) // 2
    if min(*left.shape, right.shape[1]) <= 2 * _SIDE:
        return Ties(np.empty((0, 2)), np.empty((0, 2)), 0)
    (left, left_usable), (right, right_usable) = _standardised(left), _standardised(right)
    corners = _corners(left, left_usable, spacing)
    variance = _box(right**2) - _box(right) ** 2
    weight = np.where(right_usable & (variance > 1e-5), variance.clip(1e-5) ** -0.5 / _SIDE, 0)
    weight = weight.astype(np.float32)
    scores = (2 * reach + 1) * right.shape[1]
    found = [
        _best(_correlate(left, right, weight, batch, reach))
        for batch in np.array_split(corners, len(corners) * scores // _BATCH_SCORES + 1)
        if len(batch)
    ]
    peaks = np.concatenate([np.empty((0, 2)), *found])
    partners = peaks + np.column_stack([np.full(len(corners), _RADIUS), corners[:, 1]])
    kept = np.isfinite(partners).all(axis=1)
    return Ties(corners[kept].astype(np.float64), partners[kept], len(corners))


def _box(image: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(image, _SIDE)


def _standardised(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image without its slow changes of brightness, and where a whole patch has data."""
    valid = np.isfinite(image)
    filled = np.where(valid, image - (image[valid].mean() if valid.any() else 0), 0)
    detail = np.where(valid, filled - _box(filled) / _box(valid.astype(np.float32)).clip(1e-3), 0)
    usable = ndimage.minimum_filter(valid, _SIDE, mode="constant")
    return (detail / max(detail.std(), 1e-6)).astype(np.float32), usable


def _corners(image: np.ndarray, usable: np.ndarray, spacing: int) -> np.ndarray:
    """In each square, the (col, row) whose patch is best determined in its weakest direction."""
    by_row, by_col = np.gradient(image)
    a, b, c = _box(by_col**2), _box(by_row**2), _box(by_col * by_row)
    strength = np.where(usable, a + b - np.hypot(a - b, 2 * c), 0)
    strength = np.pad(strength, [(0, -size % spacing) for size in image.shape])
    squares = sliding_window_view(strength, (spacing, spacing))[::spacing, ::spacing]
    squares = squares.reshape(*squares.shape[:2], -1)
    rows, cols = np.nonzero(squares.max(axis=-1) > 1e-3)
    down, along = np.divmod(squares.argmax(axis=-1)[rows, cols], spacing)
    return np.column_stack([cols * spacing + along, rows * spacing + down])


@njit(cache=True, nogil=True, fastmath=True)
def _correlate(
    left: np.ndarray, right: np.ndarray, weight: np.ndarray, corners: np.ndarray, reach: int
) -> np.ndarray:
    """Scores (corner, row offset, column of the patch's left edge)."""
    width = right.shape[1] - 2 * _RADIUS
    scores = np.zeros((len(corners), 2 * reach + 1, width), np.float32)
    for index in range(len(corners)):
        first, top = corners[index, 0] - _RADIUS, corners[index, 1] - _RADIUS
        patch = left[top : top + _SIDE, first : first + _SIDE].copy()
        patch -= patch.mean()
        patch /= max(np.sqrt((patch * patch).sum()), 1e-6)
        for offset in range(2 * reach + 1):
            sums = scores[index, offset]
            for line in range(_SIDE):
                taps, row = patch[line], right[top + offset + line]
                for col in range(np.uintp(width)):  # unsigned, so that it is vectorised
                    total = sums[col]
                    for tap in range(_SIDE):
                        total += taps[tap] * row[col + np.uintp(tap)]
                    sums[col] = total
            sums *= weight[top + offset + _RADIUS, _RADIUS:-_RADIUS]
    return scores


def _best(scores: np.ndarray) -> np.ndarray:
    """The (column, row) of each clear peak, to a fraction of a pixel; NaN where there is none."""
    count, height, width = scores.shape
    by_column, each = scores.max(axis=1), np.arange(count)
    cols = by_column.argmax(axis=1)
    rows = scores[each, :, cols].argmax(axis=1)
    around = np.array([rows, cols])[..., None, None] + np.mgrid[-1:2, -1:2][:, None]
    near = scores[each[:, None, None], around[0] % height, around[1] % width].astype(np.float64)
    runner_up = (by_column * (np.abs(np.arange(width) - cols[:, None]) > 3)).max(axis=1)
    peak = near[:, 1, 1]
    is_clear = (peak > _LEAST_CORRELATION) & (1 - runner_up > _LEAST_LEAD * (1.02 - peak))
    # Not at the edge of what was searched, or of the data.
    is_clear &= (rows > 0) & (rows < height - 1) & (cols > 0) & (cols < width - 1)
    is_clear &= (near != 0).all(axis=(1, 2))

    # The summit of a quadric. Without its cross term, slanted texture would leak across rows.
    by_col, by_row = (near[:, 1, 2] - near[:, 1, 0]) / 2, (near[:, 2, 1] - near[:, 0, 1]) / 2
    a, b = near[:, 1, 2] + near[:, 1, 0] - 2 * peak, near[:, 2, 1] + near[:, 0, 1] - 2 * peak
    c = (near[:, 2, 2] + near[:, 0, 0] - near[:, 0, 2] - near[:, 2, 0]) / 4
    determinant = np.where(is_clear & (a * b > c * c), a * b - c * c, np.nan)
    shifts = np.column_stack([c * by_row - b * by_col, c * by_col - a * by_row])
    shifts /= determinant[:, None]
    return np.column_stack([cols, rows]) + np.where(np.abs(shifts) < 1, shifts, np.nan)
