"""Other programs' lens models, converted to a pinhole with Brown's five coefficients."""

from collections.abc import Callable

import numpy as np

from .lenses import Lens

Projection = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

TOLERANCE_PX = 0.5  # the most by which a converted lens may differ, anywhere in the image
_NODES = 25  # along each side of the image
_NEWTON_STEPS = 20
_RAY_STEP = 1e-6
_LEAST_SHARE_FOUND = 0.9


def brown(x: np.ndarray, y: np.ndarray, *coefficients: float) -> tuple[np.ndarray, np.ndarray]:
    """Distorts by OpenCV's k1, k2, p1, p2 and k3, and any further radial terms."""
    k1, k2, p1, p2, *higher = coefficients
    r2 = x * x + y * y
    radial = np.polynomial.polynomial.polyval(r2, [1, k1, k2, *higher])
    return (
        x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
    )


def fit_lens(size: tuple[float, float], project: Projection, model: str) -> Lens:
    """The lens nearest to `project`, which takes rays (right and down, in focal lengths) to pixels.

    If it differs by more than TOLERANCE_PX, it has no distortion and names `model` as unsupported.
    """
    from scipy.optimize import least_squares  # slow to import, and seldom needed

    pixels = np.reshape(np.meshgrid(*(np.linspace(0, side - 1, _NODES) for side in size)), (2, -1))
    principal = np.ravel(project(np.zeros(1), np.zeros(1)))
    focal = np.diag(_jacobians(project, np.zeros((2, 1)))[0])
    pinhole = Lens.in_pixels(size, focal, principal, unsupported=model)
    rays = (pixels - principal[:, None]) / focal[:, None]
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            missing = (pixels - project(*rays)).T[..., None]
            rays = rays + np.linalg.solve(_jacobians(project, rays), missing)[..., 0].T
        # A polynomial may turn back before the very corners, which then have no ray.
        is_found = np.hypot(*(pixels - project(*rays))) < TOLERANCE_PX / 100

    def errors(values: np.ndarray) -> np.ndarray:
        distorted = np.array(brown(*rays[:, is_found], *values[4:]))
        return (distorted * values[:2, None] + values[2:4, None] - pixels[:, is_found]).ravel()

    if is_found.mean() < _LEAST_SHARE_FOUND:
        return pinhole
    fit = least_squares(errors, [*focal, *principal, 0, 0, 0, 0, 0], method="lm", x_scale="jac")
    if np.hypot(*fit.fun.reshape(2, -1)).max() > TOLERANCE_PX:
        return pinhole
    return Lens.in_pixels(size, fit.x[:2], fit.x[2:4], fit.x[4:])


def _jacobians(project: Projection, rays: np.ndarray) -> np.ndarray:
    """(ray, pixel axis, ray axis)"""
    steps = _RAY_STEP * np.eye(2)[..., None]
    slopes = [np.subtract(project(*(rays + step)), project(*(rays - step))) for step in steps]
    return np.transpose(slopes) / (2 * _RAY_STEP)
