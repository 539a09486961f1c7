"""What surfaces look like: two layers of texture and a regular pattern, evaluated at any point."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter

from .zbuffer import dot

_SIDE = 256
PROCEDURAL_TEXTURES = 12


class Material(NamedTuple):
    """Lengths are in the scene's unit; strengths are in log brightness."""

    red: float
    green: float
    blue: float
    grain: float = 0.0
    grain_size: float = 1.0
    grain_texture: float = 0
    stain: float = 0.0
    stain_size: float = 1.0
    stain_texture: float = 0
    # A grid of rectangles that fill a share of each period: windows, tiles or, at 1, stripes.
    pattern: float = 0.0
    period_u: float = 1.0
    period_v: float = 1.0
    fill_u: float = 1.0
    fill_v: float = 1.0
    patchwork: float = 0.0  # how much the rectangles differ from each other
    angle: float = 0.0  # of the pattern on level surfaces, in radians
    ripple: float = 0.0  # texture that is different in every exposure
    # How far the texture has travelled with the thing that bears it.
    moved_x: float = 0.0
    moved_y: float = 0.0


def material_table(materials: Sequence[Material]) -> np.ndarray:
    fields = [(name, np.float64) for name in Material._fields]
    return np.array(materials, np.float64).view(fields)[:, 0]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def texture_bank(rng: np.random.Generator, photographs: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Square textures of unit variance: the procedural ones, then as many crops of photographs."""
    if not len(photographs):
        return _procedural()
    crops = []
    for index in rng.integers(len(photographs), size=PROCEDURAL_TEXTURES):
        photograph = photographs[index]
        top, left = (rng.integers(max(size - _SIDE, 0) + 1) for size in photograph.shape)
        crop = photograph[top : top + _SIDE, left : left + _SIDE]
        crop = np.pad(crop, [(0, _SIDE - size) for size in crop.shape], "symmetric")
        crops.append(_standardised(np.log(crop + 0.1 * crop.mean() + 1e-6)))
    return np.concatenate([_procedural(), crops])


@cache
def _procedural() -> np.ndarray:
    rng = np.random.default_rng(0)

    def noise(slope: float, stretch: float = 1.0) -> np.ndarray:
        frequency = np.hypot(np.fft.fftfreq(_SIDE)[:, None] * stretch, np.fft.rfftfreq(_SIDE))
        spectrum = np.fft.rfft2(rng.normal(size=(_SIDE, _SIDE))) / (frequency + 0.01) ** slope
        return _standardised(np.fft.irfft2(spectrum))

    def dead_leaves(count: int, largest: float) -> np.ndarray:
        sheet = 0.2 * noise(1)
        for _ in range(count):
            top, left = rng.integers(_SIDE, size=2)
            rows, columns = (round(log_uniform(rng, 1, largest)) for _ in range(2))
            sheet[top : top + rows, left : left + columns] = rng.normal(0, 1.5)
        return gaussian_filter(sheet, 0.5)

    clouds = [noise(slope) for slope in (2.5, 1.8, 1.3, 1.0, 0.7, 0.3)]
    streaks, blotches = noise(1.2, 8), np.tanh(5 * noise(1.8) - 3) + 0.3 * noise(1)
    cracks = 0.2 * noise(0.8) - np.exp(-((noise(2.4) * 12) ** 2))
    patchy = [dead_leaves(250, 5), dead_leaves(500, 40), dead_leaves(4000, 14)]
    return np.stack([_standardised(t) for t in (*clouds, streaks, blotches, cracks, *patchy)])


def _standardised(texture: np.ndarray) -> np.ndarray:
    return np.clip((texture - texture.mean()) / (texture.std() + 1e-3), -5, 5).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def paint(
    points: np.ndarray,
    faces: np.ndarray,
    face_axes: np.ndarray,
    materials: np.ndarray,
    table: np.ndarray,
    bank: np.ndarray,
    pixel: float,
    exposure: int,
) -> np.ndarray:
    """The factor by which texture changes the colour at `points` [H, W, 3].

    `faces` and `materials` [H, W] index `face_axes` [N, 2, 3] (the directions of u and v) and
    `table`. Patterns are smoothed to suit a pixel of size `pixel`.
    """
    factor = np.empty(faces.shape, np.float32)
    for row in range(faces.shape[0]):
        for column in range(faces.shape[1]):
            index, point = materials[row, column], points[row, column]
            m, axes = table[index], face_axes[faces[row, column]]
            u, v = dot(axes[0], point), dot(axes[1], point)
            u -= axes[0, 0] * m.moved_x + axes[0, 1] * m.moved_y
            v -= axes[1, 0] * m.moved_x + axes[1, 1] * m.moved_y
            shift = 37.3 * index  # no two materials show the same part of a texture
            fine, coarse = 1 / m.grain_size, 1 / m.stain_size
            value = m.grain * _texel(bank, m.grain_texture, u * fine + shift, v * fine)
            value += m.stain * _texel(bank, m.stain_texture, v * coarse, u * coarse + shift)
            if m.pattern:
                along, across = u / m.period_u, v / m.period_v
                inside = _pulse(along, m.fill_u, pixel / m.period_u)
                inside *= _pulse(across, m.fill_v, pixel / m.period_v)
                own = _texel(bank, 5, 7.0 * math.floor(along), 7.0 * math.floor(across))
                value += inside * (m.pattern + m.patchwork * own)
            if m.ripple:
                wave = _texel(bank, 4, 0.4 * u * fine + 91.7 * exposure, v * fine + 53.1 * exposure)
                value += m.ripple * (wave + 6 * max(wave - 2, 0.0))
            factor[row, column] = math.exp(np.float32(value))
    return factor


@njit(cache=True, inline="always")
def _pulse(phase: float, fill: float, width: float) -> float:
    """1 in the middle `fill` of each period, else 0; the mean where periods are too short."""
    if fill >= 1 or width > 0.5:
        return fill
    distance = abs(phase - math.floor(phase) - 0.5)
    return min(max((fill / 2 - distance) / width + 0.5, 0.0), 1.0)


@njit(cache=True, inline="always")
def _texel(bank: np.ndarray, texture: float, x: float, y: float) -> float:
    i, j, k = math.floor(x), math.floor(y), int(texture)
    left, right, top, bottom = _mirror(i), _mirror(i + 1), _mirror(j), _mirror(j + 1)
    upper = bank[k, top, left] + (x - i) * (bank[k, top, right] - bank[k, top, left])
    lower = bank[k, bottom, left] + (x - i) * (bank[k, bottom, right] - bank[k, bottom, left])
    return upper + (y - j) * (lower - upper)


@njit(cache=True, inline="always")
def _mirror(index: int) -> int:
    index &= 2 * _SIDE - 1
    return np.uint32(min(index, 2 * _SIDE - 1 - index))  # type: ignore[return-value]
