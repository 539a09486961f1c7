"""The few shapes from which scenes are made, as triangles [N, 3 corners, xyz]."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Plot(NamedTuple):
    """A rectangle on the map. Its length runs along `angle`, anticlockwise from east."""

    x: float
    y: float
    angle: float
    length: float
    width: float

    def part(self, along: float, across: float, length: float, width: float) -> "Plot":
        """A parallel rectangle, placed from this one's centre."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        x, y = self.x + along * cos - across * sin, self.y + along * sin + across * cos
        return Plot(x, y, self.angle, length, width)

    def turned(self, quarters: int = 1) -> "Plot":
        """The same rectangle, described from another side."""
        sides = (self.width, self.length) if quarters % 2 else (self.length, self.width)
        return Plot(self.x, self.y, self.angle + quarters * math.pi / 2, *sides)

    def inset(self, margin: float) -> "Plot":
        return self.part(0, 0, self.length - 2 * margin, self.width - 2 * margin)

    @property
    def corners(self) -> np.ndarray:
        """x and y [4, 2], anticlockwise."""
        return outlines(np.array([self]), np.zeros(1))[0, :, :2]

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        along, across = self._local(x, y)
        return (np.abs(along) <= self.length / 2) & (np.abs(across) <= self.width / 2)

    def overlaps(self, other: "Plot") -> bool:
        return not (self._lies_beside(other) or other._lies_beside(self))

    def _lies_beside(self, other: "Plot") -> bool:
        """Whether one of this plot's sides has all of the other beyond it."""
        corners = np.array(self._local(*other.corners.T))
        half = np.array([self.length, self.width]) / 2
        return bool(((corners.min(1) > half) | (corners.max(1) < -half)).any())

    def _local(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return (x - self.x) * cos + (y - self.y) * sin, (y - self.y) * cos - (x - self.x) * sin

    def somewhere(self, rng: np.random.Generator, length: float, width: float) -> "Plot":
        along, across = rng.random() - 0.5, rng.random() - 0.5
        return self.part(
            along * (self.length - length), across * (self.width - width), length, width
        )


class Solid(NamedTuple):
    """Walls around a plot, under a roof that narrows to a level top.

    The top is a share of the plot's length and width: (1, 0) is a gable, (0, 0) a spire.
    """

    plot: Plot
    base: float
    eaves: float
    wall: int
    roof: int
    rise: float = 0.0
    top_length: float = 1.0
    top_width: float = 1.0


TRIANGLES_PER_SOLID = 18


def outlines(plots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The corners [N, 4, 3] of plots [N, 5], anticlockwise."""
    x, y, angle, length, width = plots.T[:, :, None]
    along, across = length * [-0.5, 0.5, 0.5, -0.5], width * [-0.5, -0.5, 0.5, 0.5]
    east = x + along * np.cos(angle) - across * np.sin(angle)
    north = y + along * np.sin(angle) + across * np.cos(angle)
    return np.stack([east, north, np.broadcast_to(heights[:, None], east.shape)], -1)


def split_quads(quads: np.ndarray) -> np.ndarray:
    return quads[..., [0, 1, 2, 0, 2, 3], :].reshape(-1, 3, 3)


def solid_triangles(solids: Sequence[Solid]) -> tuple[np.ndarray, np.ndarray]:
    """The triangles of solids, facing outwards, and the material of each."""
    plots = np.array([solid.plot for solid in solids]).reshape(-1, 5)
    base, eaves, wall, roof, rise, *top = np.array([s[1:] for s in solids]).reshape(-1, 7).T
    tops = plots.copy()
    tops[:, 3:] *= np.transpose(top)
    rings = [outlines(plots, base), outlines(plots, eaves), outlines(tops, eaves + rise)]
    bands = [
        np.stack([lower, np.roll(lower, -1, 1), np.roll(upper, -1, 1), upper], 2)
        for lower, upper in (rings[:2], rings[1:])
    ]
    quads = np.concatenate([*bands, rings[2][:, None]], 1)
    ends = np.where(top[0] == 1, wall, roof)
    materials = np.stack([wall] * 4 + [roof, ends, roof, ends, roof], 1)
    return split_quads(quads), materials.repeat(2).astype(np.int32)


def grid_triangles(grid: np.ndarray) -> np.ndarray:
    """The triangles between the points of a grid [rows, columns, 3]."""
    return split_quads(np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], 2))


def crown(rng: np.random.Generator, radii: np.ndarray, leaf: float, density: float) -> np.ndarray:
    """Foliage around the origin: leaves of size `leaf` on lobes within the half-axes `radii`."""
    count = math.ceil(density * 7 * radii[0] ** 2 / leaf**2)
    lobes = _dome(rng, 14) * rng.uniform(0.35, 0.7, (14, 1))
    shells = lobes[rng.integers(14, size=count)] + 0.35 * _dome(rng, count)
    turn = rng.uniform(0, 2 * np.pi, (count, 1)) + np.array([0, 2.1, 4.2])
    leaves = np.stack([np.cos(turn), np.sin(turn), rng.normal(0, 0.35, (count, 3))], -1)
    return (shells * radii)[:, None] + leaf * leaves


def _dome(rng: np.random.Generator, count: int) -> np.ndarray:
    """Unit vectors, most of which point upwards."""
    directions = rng.normal([0, 0, 0.5], 1, (count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)
