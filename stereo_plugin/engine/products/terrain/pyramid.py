"""Surfaces through scattered ground, from coarse to fine. Heights and cells are in metres."""

import numpy as np
from scipy import ndimage, sparse

from ..spline import interpolate

STEP = 4  # between the cell sizes of two levels
_DEPTH = 6  # cells into a hole, beyond which the coarser level is exact enough
_TENSION = 0.03


def blocks(values: np.ndarray, factor: int) -> np.ndarray:
    """(rows, cols, factor²): the cells of each coarser cell, NaN past the far edges."""
    overhang = [(0, -side % factor) for side in values.shape]
    padded = np.pad(values, overhang, constant_values=np.nan)
    rows, cols = (side // factor for side in padded.shape)
    return padded.reshape(rows, factor, cols, factor).swapaxes(1, 2).reshape(rows, cols, -1)


def medians(heights: np.ndarray, factor: int) -> np.ndarray:
    """Of each `factor` x `factor` cells, without those that are empty."""
    cells = np.sort(blocks(heights, factor))
    counts = np.isfinite(cells).sum(axis=-1, keepdims=True)
    middle = np.concatenate([np.maximum(counts - 1, 0), counts], axis=-1) // 2
    return np.take_along_axis(cells, middle, axis=-1).mean(axis=-1)


def reduced(ground: np.ndarray) -> np.ndarray:
    """The next level: each coarser cell's height at its centre, wherever in it the ground lies."""
    cells = blocks(ground, STEP)
    known = np.isfinite(cells)
    if not known.any():
        return cells[..., 0]
    counts = np.where(known.any(axis=-1), known.sum(axis=-1), np.nan)
    means = np.nansum(cells, axis=-1) / counts
    offsets = (np.indices((STEP, STEP)).reshape(2, -1) - (STEP - 1) / 2) / STEP
    for axis, offset in enumerate(offsets):
        rises = np.diff(cells.reshape(*means.shape, STEP, STEP), axis=2 + axis)
        total, count = (
            ndimage.uniform_filter(each.sum(axis=(2, 3), dtype=float), 3)
            for each in (np.nan_to_num(rises), np.isfinite(rises))
        )
        means -= STEP * total / (count + 0.1) * (known * offset).sum(axis=-1) / counts
    return means.astype(np.float32)


def enlarged(surface: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    if factor == 1:
        return surface
    rim = 2  # mirrored about the edge's height, so that slopes go on
    padded = np.pad(surface, rim, "reflect", reflect_type="odd")
    down, across = (
        _cubic(side, factor, rim, count) for side, count in zip(shape, padded.shape, strict=True)
    )
    return (down @ (across @ padded.T).T).astype(np.float32)


def _cubic(length: int, factor: int, rim: int, count: int) -> sparse.csr_array:
    """Catmull-Rom weights from `count` coarse cells, the first `rim` of which lie outside."""
    places = (np.arange(length) + 0.5) / factor - 0.5 + rim
    cells = places.astype(int)[:, None] + np.arange(-1, 3)
    gap = np.abs(places[:, None] - cells)
    weights = np.where(gap < 1, 1 + gap**2 * (1.5 * gap - 2.5), (1 - gap) * (2 - gap) ** 2 / 2)
    starts = np.arange(0, cells.size + 1, 4)
    return sparse.csr_array((weights.ravel(), cells.ravel(), starts), (length, count))


def completed(ground: np.ndarray, coarser: np.ndarray | None, cell_m: float) -> np.ndarray:
    """`ground` without holes. `coarser` is the next level's surface; None at the coarsest."""
    if coarser is None:
        guess = _plane(ground)
    else:
        guess = enlarged(coarser, STEP, ground.shape)
        is_near = ndimage.maximum_filter(np.isfinite(ground), 2 * _DEPTH + 1)
        ground = np.where(is_near, ground, guess)
    return guess + interpolate(ground - guess, np.zeros_like(guess), cell_m, _TENSION)


def _plane(ground: np.ndarray) -> np.ndarray:
    """Fitted by least squares. It stays level where a few cells are all there is."""
    cells, heights = np.argwhere(np.isfinite(ground)), ground[np.isfinite(ground)]
    middle, level = cells.mean(axis=0), heights.mean()
    offsets = cells - middle
    slopes = np.linalg.solve(offsets.T @ offsets + 100 * np.eye(2), offsets.T @ (heights - level))
    return (level + (np.moveaxis(np.indices(ground.shape), 0, -1) - middle) @ slopes).astype(
        np.float32
    )


def trend(ground: np.ndarray, cell_m: float) -> np.ndarray:
    """A quick surface near all of `ground`."""
    cells = reduced(ground)
    coarse = completed(cells, completed(reduced(cells), None, STEP**2 * cell_m), STEP * cell_m)
    return drawn_to(enlarged(coarse, STEP, ground.shape), ground, STEP / 3)


def drawn_to(surface: np.ndarray, ground: np.ndarray, reach: float) -> np.ndarray:
    """`ground` where it has a height, and elsewhere `surface`, bent to meet it within `reach`."""
    known = np.isfinite(ground)
    gaps = ndimage.gaussian_filter(np.where(known, ground - surface, 0), reach)
    weights = ndimage.gaussian_filter(known.astype(np.float32), reach)
    return np.where(known, ground, surface + gaps / np.maximum(weights, 0.15))
