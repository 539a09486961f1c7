"""Which squares of a block's ground are learned from."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import shapely

from ..core.statistics import spread_out
from ..formats.polygons import Polygons
from ..geometry.rectification import axes_at
from ..orientation.placement import PlacedBlock

_SIDES = 96, 352  # pixels
_FEWEST_PATCHES = 9  # that fit into the overlap, unless they would be too small
_SAMPLED_PAIRS, _SAMPLES_PER_SIDE = 64, 24
_MOST_PATCHES = 256
_INNER = np.array([(x, y) for x in (0.2, 0.5, 0.8) for y in (0.2, 0.5, 0.8)])  # of a square


@dataclass(frozen=True, eq=False)
class Lattice:
    """Squares along the rows of a block's largest pair, so that its tiles waste little.

    Places on it count in squares, and a square is named by its lowest corner.
    """

    origin: np.ndarray
    axes: np.ndarray  # (2, 2): the steps on the map from one square to the next
    crs: str

    @classmethod
    def over(cls, placed: PlacedBlock) -> Lattice:
        largest = max(placed.pairs, key=lambda pair: pair.region.area)
        gsd = float(np.median([pair.gsd for pair in placed.pairs]))
        side = np.clip(math.sqrt(placed.overlap.area / _FEWEST_PATCHES), *np.multiply(_SIDES, gsd))
        axes = side * axes_at(largest.views, largest.centre)
        return cls(largest.centre[:2] - axes.sum(axis=0) / 2, axes, placed.block.crs)

    @property
    def side(self) -> float:
        return float(np.linalg.norm(self.axes[0]))

    def from_map(self, xy: np.ndarray) -> np.ndarray:
        return (xy - self.origin) @ np.linalg.inv(self.axes)

    def to_map(self, places: np.ndarray) -> np.ndarray:
        return self.origin + places @ self.axes

    def outline(self, square: np.ndarray) -> Polygons:
        corners = np.add(square, [(0, 0), (1, 0), (1, 1), (0, 1)])
        return Polygons.from_rings([self.to_map(corners)], self.crs)


def squares_over(lattice: Lattice, placed: PlacedBlock) -> np.ndarray:
    """Squares (n, 2) from all over the block; their number does not grow with it."""
    found = []
    for index in spread_out(np.array([pair.centre for pair in placed.pairs]), _SAMPLED_PAIRS):
        left, bottom, right, top = placed.pairs[index].region.bounds
        steps = np.linspace((left, bottom), (right, top), _SAMPLES_PER_SIDE).T
        found.append(lattice.from_map(np.dstack(np.meshgrid(*steps)).reshape(-1, 2)))
    return np.unique(np.floor(np.concatenate(found)).astype(np.int64), axis=0)


def ranked(
    lattice: Lattice, squares: np.ndarray, placed: PlacedBlock, fewest_pairs: int
) -> np.ndarray:
    """The squares that mostly lie in `fewest_pairs` pairs. Any first few are a fair sample."""
    points = lattice.to_map(squares[:, None] + _INNER).reshape(-1, 2)
    regions = [pair.region.shape for pair in placed.pairs]
    inside = shapely.STRtree(shapely.points(points)).query(regions, "contains")[1]
    counts = np.bincount(inside, minlength=len(points)).reshape(-1, len(_INNER))
    is_usable = (counts >= fewest_pairs).mean(axis=1) > 0.5
    if not is_usable.any():
        return squares[:0]
    # Squares that many pairs see have the better surface, so those at the rim come last.
    seen = np.sort(counts, axis=1)[:, 1]
    is_good = seen >= np.quantile(seen[is_usable], 0.75, method="lower") * 2 / 3
    groups = squares[is_usable & is_good], squares[is_usable & ~is_good]
    return np.concatenate([each[spread_out(each, _MOST_PATCHES)] for each in groups if len(each)])
