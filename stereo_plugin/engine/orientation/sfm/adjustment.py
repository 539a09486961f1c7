"""Robust bundle adjustment by Levenberg-Marquardt, with the points eliminated from each step.

pycolmap's adjuster takes no weighted ground control, and can only fix or free a lens.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import bsr_array

from ..normal_equations import ReducedNormals
from .bundle import Bundle
from .priors import Priors, cauchy_cost, cauchy_weights
from .tracks import ImagePoints

_MOST_STEPS = 20
_FIRST_DAMPING = 1e-7
_LEAST_DAMPING = 1e-11
_MOST_DAMPING = 1.0
_SETTLED_COST = 0.1  # a step of a third of a standard deviation
_SETTLED_SHARE = 1e-4
_BEHIND_CAMERA_PX = 1e4


def adjust(
    bundle: Bundle,
    seen: ImagePoints,
    priors: Priors,
    sigma_px: float,
    on_step: Callable[[], None],
) -> Bundle:
    """The bundle that best fits the priors and the observations, each good to `sigma_px`."""
    cost, damping = cost_of(bundle, seen, priors, sigma_px), _FIRST_DAMPING
    for _ in range(_MOST_STEPS):
        equations = _NormalEquations(bundle, seen, priors, sigma_px)
        while True:
            on_step()
            trial = bundle.stepped(equations.step(damping))
            if (gain := cost - cost_of(trial, seen, priors, sigma_px)) > 0:
                break
            if (damping := damping * 30) > _MOST_DAMPING:
                return bundle
        bundle, cost, damping = trial, cost - gain, max(damping / 10, _LEAST_DAMPING)
        if gain < _SETTLED_COST + _SETTLED_SHARE * cost:
            break
    return bundle


def cost_of(bundle: Bundle, seen: ImagePoints, priors: Priors, sigma_px: float) -> float:
    """The robust sum of squares, in variances."""
    errors = np.nan_to_num(np.linalg.norm(bundle.errors(seen), axis=1), nan=_BEHIND_CAMERA_PX)
    return float(cauchy_cost(errors / sigma_px, 1).sum() + priors.costs(bundle).sum())


def focal_uncertainty(bundle: Bundle, seen: ImagePoints, priors: Priors, sigma_px: float) -> float:
    """The standard deviation of the most used lens's focal length, as a share of it."""
    lens = np.bincount(bundle.lens_of[seen.image]).argmax()
    focal, unit = 3 * bundle.starts["lenses"] + 9 * lens, np.zeros((3 * bundle.starts["end"], 1))
    unit[focal] = 1
    covariances = _NormalEquations(bundle, seen, priors, sigma_px).solve(unit, _LEAST_DAMPING)
    return float(np.sqrt(covariances[focal, 0]) / bundle.lenses[lens, 0])


class _NormalEquations:
    """Of the reweighted least squares at one bundle."""

    def __init__(self, bundle: Bundle, seen: ImagePoints, priors: Priors, sigma_px: float) -> None:
        count, self.split = bundle.starts["end"], 3 * bundle.starts["points"]
        errors = np.nan_to_num(bundle.errors(seen))
        weights = cauchy_weights(np.linalg.norm(errors, axis=1, keepdims=True), sigma_px)
        groups = [
            (errors, weights / sigma_px**2, *bundle.derivatives(seen)),
            *priors.linearised(bundle),
        ]
        normal = bsr_array((3 * count, 3 * count), blocksize=(3, 3))
        self.gradient = np.zeros(3 * count)
        for residuals, weights, blocks, unknowns in groups:
            roots = np.sqrt(weights)
            jacobian = _block_rows(np.nan_to_num(blocks) * roots[:, None, :, None], unknowns, count)
            transposed = jacobian.T
            normal = normal + transposed @ jacobian
            self.gradient += transposed @ (residuals * roots).ravel()

        # The ground's shape ties many points together, so it joins by Woodbury's identity.
        residuals, self.ground = priors.linearised_ground(bundle)
        self.gradient += self.ground.T @ residuals

        self.normal = normal

    def step(self, damping: float) -> np.ndarray:
        """A change (n, 3) of the unknowns. Those that nothing observes stay as they are."""
        return self.solve(-self.gradient[:, None], damping).reshape(-1, 3)

    def solve(self, sides: np.ndarray, damping: float) -> np.ndarray:
        """The solutions (unknown, k) for right-hand sides of the same shape."""
        count, sides = sides.shape[1], np.hstack([sides, self.ground.T.toarray()])
        solved = ReducedNormals(self.normal, self.split, damping).solve(sides)
        plain, responses = solved[:, :count], solved[:, count:]
        coupling = np.eye(responses.shape[1]) + self.ground @ responses
        return plain - responses @ np.linalg.solve(coupling, self.ground @ plain)


def _block_rows(blocks: np.ndarray, unknowns: np.ndarray, count: int) -> bsr_array:
    """The matrix with blocks (n, k, rows, 3) in the columns of unknowns (n, k), out of `count`."""
    length, per_row, rows, _ = blocks.shape
    parts = blocks.reshape(-1, rows, 3), unknowns.ravel(), per_row * np.arange(length + 1)
    return bsr_array(parts, shape=(length * rows, 3 * count), blocksize=(rows, 3))
