"""The observations of a pair of orthophotos: dense matches and tie points."""

from dataclasses import dataclass, replace

import numpy as np

from ....protocol.messages import Message
from ...geometry.frame import slope_towards
from ...geometry.parallax_axis import LEAST_PARALLAX
from ...geometry.terrain import Terrain
from ...geometry.triangulation import across, cross_rays
from .chequerboard import ReferenceSites

_MOST_RAISED, _MOST_LEVEL = 6000, 3000
_SMOOTH = 0.5  # pixels of parallax


@dataclass(frozen=True, eq=False)
class Observations:
    """A match is two points [2, n, 3] of the projection surface: where each image shows it."""

    title: Message
    images: tuple[int, int]
    gsd: float
    axis: np.ndarray  # the line of the parallax; its sign means nothing
    overlap: np.ndarray  # places (n, 2) all over it
    matches: np.ndarray  # dense, and measured along the axis only
    sites: np.ndarray  # of each match, as an index into `ReferenceSites`
    ties: np.ndarray  # sparse, and measured in both directions

    @property
    def parallax(self) -> np.ndarray:
        return (self.matches[0] - self.matches[1])[:, :2] @ self.axis

    @property
    def is_raised(self) -> np.ndarray:
        """Off the projection surface, up or down. Only such matches tell of the cameras."""
        return np.abs(self.parallax) > LEAST_PARALLAX * self.gsd

    def where(self, chosen: np.ndarray) -> "Observations":
        return replace(self, matches=self.matches[:, chosen], sites=self.sites[chosen])

    def draped(self, surface: Terrain) -> "Observations":
        return replace(self, matches=surface.drape(self.matches), ties=surface.drape(self.ties))

    def thinned(self) -> "Observations":
        """Few enough to fit quickly, without losing what is raised in open country."""
        order = np.random.default_rng(0).permutation(len(self.sites))
        raised = self.is_raised[order]
        return self.where(np.append(order[raised][:_MOST_RAISED], order[~raised][:_MOST_LEVEL]))

    def base_to_height(self, centres: np.ndarray) -> float:
        first, second = slope_towards(centres[list(self.images)], self.matches.mean(axis=(0, 1)))
        return float(np.hypot(*(second - first)))

    def triangulate(self, centres: np.ndarray, shown: np.ndarray | None = None) -> np.ndarray:
        """The points (n, 3) of the matches, or of others `shown`, given every image's centre."""
        rays = self._rays(centres, self.matches if shown is None else shown)
        return np.column_stack(cross_rays(rays[0].T, rays[1].T))

    def on_smooth_ground(
        self, reference: ReferenceSites, centres: np.ndarray
    ) -> tuple["Observations", np.ndarray, np.ndarray]:
        """The matches on roofs and open ground, their points, and their misfits in height.

        Trees and edges are left out, because a laser and a camera see them differently.
        """
        points, step = self.triangulate(centres), self.gsd / self.base_to_height(centres)
        smooth = reference.known & (reference.roughness() < _SMOOTH * step)
        chosen = reference.sample(smooth, self.sites, points)
        misfits = points[:, 2] - reference.sample(reference.heights, self.sites, points)
        return self.where(chosen), points[chosen], misfits[chosen]

    def tie_misses(self, centres: np.ndarray) -> np.ndarray:
        """How far the two rays of each tie pass each other, in pixels."""
        first, second = self._rays(centres, self.ties)
        gap = second - first
        return (gap[:, :2] * across(gap[:, 2:])).sum(axis=1) / self.gsd

    def _rays(self, centres: np.ndarray, shown: np.ndarray) -> np.ndarray:
        slopes = slope_towards(centres[list(self.images), None], shown)
        return np.concatenate([shown[..., :2] - slopes * shown[..., 2:], slopes], axis=-1)


def group_medians(values: np.ndarray, keys: np.ndarray, fewest: int) -> np.ndarray:
    """The medians of the rows of `values` that share a row of `keys`, if `fewest` or more do."""
    _, groups, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return np.array([np.median(values[groups == g], 0) for g in np.flatnonzero(counts >= fewest)])
