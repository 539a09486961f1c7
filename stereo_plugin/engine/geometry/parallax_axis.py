"""The line along which two orthophotos are displaced, found from the images alone."""

import math

import numpy as np

from ..core.grid import Grid

LEAST_PARALLAX = 2.0  # pixels; less may be noise, or the orthophotos' own misfit
_FEWEST = 10
_OFF_LINE = 0.8  # pixels


def parallax_axis(shifts: np.ndarray) -> np.ndarray | None:
    """The unit vector, of either sign, that most long `shifts` (n, 2) in pixels lie along."""
    shifts = shifts[np.hypot(*shifts.T) > LEAST_PARALLAX]
    angles = np.linspace(0, math.pi, 720, endpoint=False)
    off_line = shifts @ [-np.sin(angles), np.cos(angles)]
    # Slopes turn the parallax a little, so long shifts are allowed more.
    allowed = _OFF_LINE + 0.03 * np.hypot(*shifts.T)[:, None]
    closeness = np.exp(-((off_line / allowed) ** 2))
    aligned = closeness[:, closeness.sum(axis=0).argmax()] > math.exp(-1)
    if aligned.sum() < max(_FEWEST, len(shifts) / 2):
        return None
    return np.linalg.svd(shifts[aligned], full_matrices=False)[2][0]


def chip(centre: np.ndarray, axis: np.ndarray, gsd: float, shape: tuple[int, int]) -> Grid:
    """A grid around `centre` whose rows run along `axis`."""
    along, down = gsd * axis, gsd * np.array([axis[1], -axis[0]])
    x, y = centre - along * shape[1] / 2 - down * shape[0] / 2
    return Grid((x, along[0], down[0], y, along[1], down[1]), shape[1], shape[0])
