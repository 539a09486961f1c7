"""What is known about a block besides its tie points, weighted by how well it turns out to fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from .accuracy import ROBUST_SIGMAS, Accuracy, control_accuracy, gps_accuracy, plumb_accuracy
from .anchors import Anchors
from .bundle import Bundle, by_rotation
from .ground import GroundShape, ground_shape

# How far a lens may be from what is stated, in the order of `lens_parameters`. The first three are
# shares of the focal length. A flat block fixes none of those, so they stay near their start.
_LENS_SIGMAS = np.array([0.01, 0.003, 0.003, 0.1, 0.2, 0.002, 0.002, 0.2, 0.001])
_SLOPE_SIGMA = np.radians(3)
# Ground that is smooth at small scale is seldom bent at large scale.
_SAG_PER_ROUGHNESS = 2
_NOT_ROBUST = 1e3

Linearised = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def cauchy_cost(residuals: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    return scale**2 * np.log1p((residuals / scale) ** 2)


def cauchy_weights(residuals: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    return 1 / (1 + (residuals / scale) ** 2)


@dataclass(frozen=True, eq=False)
class Priors:
    anchors: Anchors
    stated_lenses: np.ndarray
    gps: Accuracy
    plumb: Accuracy
    control: Accuracy
    # The ground's slopes and sags in standard deviations are `ground @ points + ground_start`.
    ground: csr_array
    ground_start: np.ndarray

    @classmethod
    def at(
        cls,
        parts: Sequence[Bundle],
        anchors: Anchors,
        stated_lenses: np.ndarray,
        flattens: bool = False,
    ) -> Priors:
        """Weighted by their residuals at a bundle, which comes as its connected parts.

        The ground's slope always has a weak prior, its sag only if the priors are to flatten it.
        """
        bundle, rows, starts = parts[0], [], []
        for part in parts:
            bundle = bundle.updated(part)
            if shape := ground_shape(part.points):
                start, matrix = _ground_terms(shape, part.points, flattens)
                starts.append(start)
                rows.append(matrix)
        gps, plumb, control = misfits(bundle, anchors)
        return cls(
            anchors,
            stated_lenses,
            gps_accuracy(gps, anchors),
            plumb_accuracy(plumb),
            control_accuracy(control),
            vstack([csr_array((0, bundle.points.size)), *rows], "csr"),
            np.ravel(starts),
        )

    def costs(self, bundle: Bundle) -> np.ndarray:
        """One for each component of each prior."""
        ground = cauchy_cost(self._ground_residuals(bundle), ROBUST_SIGMAS)
        others = [each.weight * cauchy_cost(off, each.scale) for off, each in self._misfits(bundle)]
        return np.nan_to_num(np.concatenate([ground, *map(np.ravel, others)]))

    def linearised(self, bundle: Bundle) -> Iterator[Linearised]:
        """Residuals (n, 3), their weights, and derivatives as `Bundle.derivatives` gives them."""
        start, images = bundle.starts, np.arange(len(bundle.centres))[:, None]
        gps = [start["centres"] + images]
        if np.isfinite(self.control.weight * misfits(bundle, self.anchors)[2]).any():
            gps.append(np.full_like(images, start["gps_offset"]))
        derivatives = [
            (np.eye(3), np.hstack(gps)),
            (by_rotation(-bundle.rotations[:, :, 2])[:, None], start["rotations"] + images),
            (np.eye(3), start["points"] + np.arange(len(self.anchors.control))[:, None]),
            (np.eye(3), np.arange(start["lenses"], start["gps_offset"])[:, None]),
        ]
        for (off, each), (blocks, unknowns) in zip(self._misfits(bundle), derivatives, strict=True):
            weights = np.nan_to_num(each.weight * cauchy_weights(off, each.scale))
            blocks = np.broadcast_to(blocks, (*unknowns.shape, 3, 3))
            yield np.nan_to_num(off), weights, blocks, unknowns

    def linearised_ground(self, bundle: Bundle) -> tuple[np.ndarray, csr_array]:
        """Weighted residuals, and their derivatives by every unknown."""
        residuals, rows = self._ground_residuals(bundle), self.ground.tocoo()
        roots = np.sqrt(cauchy_weights(residuals, ROBUST_SIGMAS))
        columns = 3 * bundle.starts["points"] + rows.col
        shape = len(residuals), 3 * bundle.starts["end"]
        return residuals * roots, csr_array(
            (rows.data * roots[rows.row], (rows.row, columns)), shape
        )

    def _ground_residuals(self, bundle: Bundle) -> np.ndarray:
        return self.ground @ bundle.points.ravel() + self.ground_start

    def _misfits(self, bundle: Bundle) -> list[tuple[np.ndarray, Accuracy]]:
        sigmas = np.tile(_LENS_SIGMAS, (len(bundle.lenses), 1))
        sigmas[:, :3] *= self.stated_lenses[:, :1]
        sigmas = sigmas.reshape(-1, 3)
        lenses = (bundle.lenses - self.stated_lenses).reshape(-1, 3)
        measured = zip(
            misfits(bundle, self.anchors), (self.gps, self.plumb, self.control), strict=True
        )
        return [*measured, (lenses, Accuracy(sigmas**-2, _NOT_ROBUST * sigmas))]


def _ground_terms(
    shape: GroundShape, points: np.ndarray, flattens: bool
) -> tuple[np.ndarray, csr_array]:
    """`Priors.ground_start` and `Priors.ground` for one connected part."""
    by_height = shape.slopes / _SLOPE_SIGMA
    if flattens:
        by_height = np.vstack([by_height, shape.sags / (_SAG_PER_ROUGHNESS * shape.roughness)])
    start = by_height @ points[shape.points, 2]
    matrix = np.zeros((len(start), *points.shape))
    matrix[:, shape.points, 2] = by_height
    # Relative to the size in plan, or shrinking the block would count as flattening it.
    plan = points[shape.points, :2] - points[shape.points, :2].mean(axis=0)
    matrix[:, shape.points, :2] = -start[:, None, None] * plan / (plan**2).sum()
    return start, csr_array(matrix.reshape(len(start), -1))


def misfits(bundle: Bundle, anchors: Anchors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bundle less its GPS, plumb lines and control: each (n, 3), NaN where one is unknown."""
    down = np.where(bundle.oriented[:, None], -bundle.rotations[:, :, 2], np.nan)
    return (
        bundle.centres + bundle.gps_offset - anchors.gps,
        down - anchors.down,
        bundle.points[: len(anchors.control)] - anchors.control,
    )
