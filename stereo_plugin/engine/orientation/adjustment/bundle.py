"""Robust bundle adjustment for any kind of sensor, with the given cameras as priors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...geometry.views import View
from ..normal_equations import ReducedNormals
from .tracks import TieTracks

_STEP = 0.02  # of a prior, for numerical derivatives
_DAMPING = 1e-10
_NO_PRIOR = 1e-6
SIGMA_PX = 0.5  # more than a tie point's scatter, as the errors of neighbours are alike
_PRIOR_OUTLIER = 3  # times the median correction, from where a camera's prior gives way
_OUTLIER_MEDIANS, _LEAST_OUTLIER_PX = 5, 0.5


@dataclass(frozen=True, eq=False)
class PointPriors:
    """For some points, the residuals `matrix @ (point - target)` in standard deviations."""

    point: np.ndarray
    matrix: np.ndarray  # (n, rows, 3)
    target: np.ndarray

    @classmethod
    def at(cls, point: np.ndarray, target: np.ndarray, sigma: float) -> PointPriors:
        return cls(point, np.tile(np.eye(3) / sigma, (len(point), 1, 1)), target)


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The corrections of a block, in groups: one for each image, then one for each lens."""

    given: Sequence[View]
    groups: list[np.ndarray]  # indices of corrections
    of_image: list[np.ndarray]  # likewise: its own, then those of its lens
    priors: np.ndarray

    @classmethod
    def of(cls, views: Sequence[View], metre: float) -> Unknowns:
        lenses = {view.lens: view.lens_priors for view in views if view.lens}
        priors = [*(view.priors(metre) for view in views), *lenses.values()]
        ends = np.cumsum([len(each) for each in priors])
        groups = np.split(np.arange(ends[-1]), ends[:-1])
        of_lens = dict(zip(lenses, groups[len(views) :], strict=True))
        of_image = [
            np.append(own, of_lens.get(view.lens, own[:0]))
            for view, own in zip(views, groups, strict=False)
        ]
        return cls(views, groups, of_image, np.concatenate(priors))

    def view(self, image: int, corrections: np.ndarray) -> View:
        """`corrections` are the image's, counted in priors."""
        if not corrections.any():
            return self.given[image]
        return self.given[image].corrected(corrections * self.priors[self.of_image[image]])


@dataclass(frozen=True, eq=False)
class BlockBundle:
    unknowns: Unknowns
    corrections: np.ndarray  # counted in priors
    tracks: TieTracks
    gsd: float
    pixel: float  # of the tie points, in those of the images

    @classmethod
    def start(
        cls, views: Sequence[View], tracks: TieTracks, gsd: float, pixel: float, metre: float
    ) -> BlockBundle:
        unknowns = Unknowns.of(views, metre)
        return cls(unknowns, np.zeros(len(unknowns.priors)), tracks, gsd, pixel)

    @property
    def images(self) -> range:
        """Which are also the numbers of their groups."""
        return range(len(self.unknowns.given))

    @property
    def lenses(self) -> range:
        return range(len(self.images), len(self.unknowns.groups))

    @cached_property
    def views(self) -> list[View]:
        unknowns = self.unknowns
        return [unknowns.view(i, self.corrections[unknowns.of_image[i]]) for i in self.images]

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """Each image's observations."""
        ends = self.tracks.counts(len(self.images)).cumsum()
        return np.split(self.tracks.image.argsort(kind="stable"), ends[:-1])

    @cached_property
    def residuals(self) -> np.ndarray:
        """Reprojection errors (n, 2) in tie-point pixels; NaN where a point cannot be seen."""
        return self.residuals_of(self.views)

    @property
    def outlier_limit(self) -> float:
        """In the unit of `residuals`."""
        usual = float(np.nanmedian(np.linalg.norm(self.residuals, axis=1)))
        return max(_OUTLIER_MEDIANS * usual, _LEAST_OUTLIER_PX)

    def within(self, limit: float) -> np.ndarray:
        """The observations that miss by less."""
        return np.linalg.norm(self.residuals, axis=1) < limit

    def residuals_of(self, views: Sequence[View]) -> np.ndarray:
        pixels = np.empty_like(self.tracks.pixels)
        for view, rows in zip(views, self.rows, strict=True):
            if len(rows):
                pixels[rows] = view.world_to_pixel(self.tracks.points[self.tracks.point[rows]])
        return (pixels - self.tracks.pixels) / self.pixel

    def rms_px(self, errors: np.ndarray) -> np.ndarray:
        """Of `errors` like `residuals`, for each image and in its own pixels."""
        squares = np.nan_to_num(errors**2).sum(axis=1)
        return self.pixel * np.sqrt([squares[rows].sum() / max(len(rows), 1) for rows in self.rows])

    def with_points(self, points: np.ndarray) -> BlockBundle:
        return replace(self, tracks=replace(self.tracks, points=points))

    def moved(self, shift: np.ndarray) -> BlockBundle:
        """With the cameras that put the ground `shift` further, as the given ones."""
        points = self.tracks.points + shift
        pins = PointPriors.at(np.arange(len(points)), points, self.gsd)
        moved = self.adjusted(self.images, [np.inf] * 4, pins, prior_weight=_NO_PRIOR)
        unknowns = replace(self.unknowns, given=moved.views)
        return replace(moved, unknowns=unknowns, corrections=0 * self.corrections)

    def adjusted(
        self,
        free: Collection[int],
        scales: Iterable[float],
        control: PointPriors | None = None,
        prior_weight: float = 1.0,
    ) -> BlockBundle:
        """One Gauss-Newton step on the `free` groups for each of Cauchy's `scales`, in pixels."""
        bundle, is_free = self, np.zeros(len(self.corrections), bool)
        for group in free:
            is_free[self.unknowns.groups[group]] = True
        for scale in scales:
            normals, sides = bundle.linearised(scale, control, prior_weight)
            corrections, points = np.split(normals.solve(sides, is_free), [len(is_free)])
            bundle = bundle.with_points(bundle.tracks.points + points.reshape(-1, 3))
            bundle = replace(bundle, corrections=bundle.corrections + corrections)
        return bundle

    def linearised(
        self, scale: float, control: PointPriors | None = None, prior_weight: float = 1.0
    ) -> tuple[ReducedNormals, np.ndarray]:
        """The reweighted normal equations, and their right-hand side."""
        split, points = len(self.corrections), self.tracks.points
        count = split + points.size
        lengths = np.linalg.norm(self.residuals, axis=1)
        roots = np.nan_to_num(1 / np.hypot(1, lengths / scale))[:, None] / SIGMA_PX
        derivatives, columns = self._derivatives()
        prior_roots = np.sqrt(self._prior_weights(prior_weight))
        rows = [_sparse(derivatives * roots[..., None], columns, count)]
        rows.append(sparse.diags_array(prior_roots, shape=(split, count)))
        residuals = [np.nan_to_num(self.residuals) * roots, prior_roots * self.corrections]
        if control:
            rows.append(_sparse(control.matrix, _columns(control.point, split), count))
            residuals.append(control.matrix @ (points[control.point] - control.target)[..., None])
        jacobian = sparse.vstack(rows, "csr")
        sides = -(jacobian.T @ np.concatenate([each.ravel() for each in residuals]))
        return ReducedNormals(jacobian.T @ jacobian, split, _DAMPING), sides

    def _prior_weights(self, of_cameras: float) -> np.ndarray:
        """Less for a camera that is much further off than the rest, so that it drags none along."""
        groups, weights = self.unknowns.groups, np.ones(len(self.corrections))
        sizes = np.array([np.linalg.norm(self.corrections[groups[i]]) for i in self.images])
        limit = _PRIOR_OUTLIER * np.median(sizes[sizes > 0]) if sizes.any() else np.inf
        for image, size in enumerate(sizes):
            weights[groups[image]] = of_cameras / (1 + (size / limit) ** 2)
        return weights

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Of `residuals` (n, 2, k), and the unknown (n, k) that each is taken by."""
        tracks, unknowns = self.tracks, self.unknowns
        width = len(unknowns.of_image[0]) + 3
        derivatives = np.zeros((len(tracks.image), 2, width))
        for image, rows in enumerate(self.rows):
            if not len(rows):
                continue
            own, view = self.corrections[unknowns.of_image[image]], self.views[image]
            points = tracks.points[tracks.point[rows]]
            moved = [unknowns.view(image, own + step) for step in _STEP * np.eye(len(own))]
            pixels = [each.world_to_pixel(points) for each in moved]
            pixels += [view.world_to_pixel(points + step) for step in self.gsd * np.eye(3)]
            steps = np.repeat([_STEP, self.gsd], [len(own), 3]) * self.pixel
            derivatives[rows] = (np.dstack(pixels) - view.world_to_pixel(points)[..., None]) / steps
        of_cameras = np.array(unknowns.of_image)[tracks.image]
        columns = np.hstack([of_cameras, _columns(tracks.point, len(self.corrections))])
        return np.nan_to_num(derivatives), columns


def _columns(point: np.ndarray, split: int) -> np.ndarray:
    return split + 3 * point[:, None] + np.arange(3)


def _sparse(blocks: np.ndarray, columns: np.ndarray, count: int) -> sparse.csr_array:
    """The matrix whose rows are those of `blocks` (n, rows, k), in `columns` (n, k)."""
    length, rows, width = blocks.shape
    starts = width * np.arange(length * rows + 1)
    parts = blocks.ravel(), np.repeat(columns, rows, axis=0).ravel(), starts
    return sparse.csr_array(parts, shape=(length * rows, count))
