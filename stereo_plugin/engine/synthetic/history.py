"""One town at two dates, and what changed between them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.grid import Bounds, Grid
from .town import Feature, LasClass, Town, from_above

_CELL = 0.25
_SMALLEST = 10.0  # square metres
_GAP = 4.0  # metres between changes, so that each is one thing


@dataclass(frozen=True)
class TrueChange:
    kind: LasClass
    rose: bool
    cells: np.ndarray  # x and y [N, 2] of the cells whose height changed by over a metre
    height_m: float  # their median change, negative where something was removed

    @property
    def area_m2(self) -> float:
        return len(self.cells) * _CELL**2

    def moved(self, east: float, north: float) -> "TrueChange":
        return replace(self, cells=self.cells + np.array([east, north]))


def earlier_and_later(
    town: Town, count: int, radius: float, seed: int
) -> tuple[Town, Town, list[TrueChange]]:
    """Two states of a town, each without some of the buildings and trees near its centre.

    There are `count` changes, or as many as fit within `radius`.
    """
    chosen: list[Feature] = []
    changes: list[TrueChange] = []
    for index in np.random.default_rng(seed).permutation(len(town.features)):
        if len(chosen) == count:
            break
        feature = town.features[index]
        inside = math.hypot(feature.plot.x, feature.plot.y) + _reach(feature) < radius
        if feature.kind is LasClass.OTHER or not inside or any(_near(feature, f) for f in chosen):
            continue
        change = _change(town, feature, rose=len(chosen) % 2 == 0)
        if change:
            chosen.append(feature)
            changes.append(change)
    return _without(town, chosen[::2]), _without(town, chosen[1::2]), changes


def _change(town: Town, feature: Feature, rose: bool) -> TrueChange | None:
    """None for what is small, or hidden under something else."""
    x, y = feature.plot[:2]
    grid = Grid.covering(Bounds(x, y, x, y).padded(_reach(feature) + _GAP), _CELL)
    local = replace(town, features=[f for f in town.features if _near(feature, f)])
    there, gone = (
        from_above(t.mesh.during(0), grid)[0] for t in (local, _without(local, [feature]))
    )
    changed = there - gone > 1
    if changed.sum() * _CELL**2 < _SMALLEST:
        return None
    height = float(np.median((there - gone)[changed]))
    cells = np.stack(grid.centres(), -1)[changed]
    return TrueChange(feature.kind, rose, cells, height if rose else -height)


def _reach(feature: Feature) -> float:
    return math.hypot(feature.plot.length, feature.plot.width) / 2


def _near(one: Feature, other: Feature) -> bool:
    return math.dist(one.plot[:2], other.plot[:2]) < _reach(one) + _reach(other) + _GAP


def _without(town: Town, absent: list[Feature]) -> Town:
    return replace(town, features=[f for f in town.features if f not in absent]) if absent else town
