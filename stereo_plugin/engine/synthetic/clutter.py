"""Close-range scenes, built directly in (x, y, disparity) as seen from between the two cameras."""

import math
from dataclasses import dataclass

import numpy as np

from .materials import Material, log_uniform, material_table
from .shapes import crown, grid_triangles, outlines, split_quads


@dataclass(frozen=True)
class Clutter:
    triangles: np.ndarray
    surfaces: np.ndarray  # of each triangle; indexes the arrays below
    materials: np.ndarray
    texture_axes: np.ndarray  # [surfaces, 2, 3]
    centres: np.ndarray  # [surfaces, 3]


def arrange_clutter(
    rng: np.random.Generator, shape: tuple[int, int], span: float, textures: int
) -> Clutter:
    """A room or street whose disparities run from about 0 to `span`."""
    room = _Room(rng, shape, span)
    parts = room.walls()
    wall_count = len(parts)
    makers = [room.slab, room.box, room.bars, room.wheel, room.plant]
    for choice in rng.choice(5, rng.integers(5, 26), p=[0.5, 0.2, 0.15, 0.05, 0.1]):
        parts += makers[choice]()
    level, spread = log_uniform(rng, 0.2, 0.5), log_uniform(rng, 0.15, 0.8)
    plainness = rng.uniform(0.05, 0.5)
    materials = [
        _material(rng, min(level * math.exp(rng.normal(0, spread)), 0.85), plainness, textures)
        for _ in parts
    ]
    angles = rng.uniform(0, 2 * math.pi, len(parts)) * (rng.random(len(parts)) < 0.6)
    axes = np.zeros((len(parts), 2, 3))
    axes[:, 0, 0] = axes[:, 1, 1] = np.cos(angles)
    axes[:, 0, 1], axes[:, 1, 0] = np.sin(angles), -np.sin(angles)
    axes[:, :, :2] *= rng.uniform(0.6, 1, (len(parts), 1, 2))
    axes[1:wall_count, :, 0] *= 0.6  # floors are foreshortened
    return Clutter(
        np.concatenate(parts),
        np.arange(len(parts), dtype=np.int32).repeat([len(part) for part in parts]),
        material_table(materials),
        axes,
        np.array([part.mean((0, 1)) for part in parts]),
    )


def _material(rng: np.random.Generator, albedo: float, plainness: float, textures: int) -> Material:
    plain = rng.random() < plainness
    material = Material(
        red=albedo,
        green=albedo,
        blue=albedo,
        grain=log_uniform(rng, 0.002, 0.02) if plain else log_uniform(rng, 0.03, 0.5),
        grain_size=log_uniform(rng, 0.6, 2.2),
        grain_texture=int(rng.integers(1, textures)),
        stain=log_uniform(rng, 0.02, 0.25),
        stain_size=log_uniform(rng, 8, 30) if plain else log_uniform(rng, 2, 12),
        stain_texture=0 if plain else int(rng.integers(textures)),
    )
    if rng.random() > 0.22:
        return material
    return material._replace(
        pattern=rng.uniform(-1.2, 0.6),
        period_u=log_uniform(rng, 4, 60),
        period_v=log_uniform(rng, 4, 60),
        fill_u=rng.uniform(0.15, 0.92),
        fill_v=1.0 if rng.random() < 0.5 else rng.uniform(0.3, 0.92),
        patchwork=log_uniform(rng, 0.01, 0.4) * (rng.random() < 0.4),
    )


class _Room:
    """Each method returns the triangles of one thing, as one array per surface."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, int], span: float) -> None:
        self._rng, (self._rows, self._columns), self._span = rng, shape, span
        self._horizon = rng.uniform(0.25, 0.75) * self._rows
        steepest = min(span / (self._rows - self._horizon), 0.5)
        self._floor = steepest * rng.uniform(0.6, 1) if rng.random() < 0.7 else 0.0

    def walls(self) -> list[np.ndarray]:
        rng, span, rows, columns = self._rng, self._span, self._rows, self._columns
        tilt = rng.uniform(-0.2, 0.2, 2) * span
        middle = (columns / 2, rows / 2, np.abs(tilt).sum() / 2)
        walls = [self._plane(middle, tilt[0] / columns, tilt[1] / rows)]
        if self._floor:
            walls.append(
                self._plane((columns / 2, self._horizon, 0), rng.normal(0, 0.01), self._floor)
            )
        for edge, sign in ((0, -1), (columns, 1)):
            if rng.random() < 0.3:
                depth = rng.uniform(0.15, 0.45) * columns
                slope = min(rng.uniform(0.4, 0.9) * span / depth, 0.45)
                walls.append(self._plane((edge - sign * depth, 0, 0), sign * slope, 0))
        return walls

    def slab(self) -> list[np.ndarray]:
        """A polygon or a blob, flat or bulging, sometimes with a hole."""
        rng, radius = self._rng, self._radius()
        corners = rng.integers(3, 9) if rng.random() < 0.4 else 48
        turn = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * math.pi / corners
        orders = np.arange(2, 9)[:, None]
        waves = rng.normal(0, log_uniform(rng, 0.03, 0.5), (7, 1)) / orders
        reach = np.exp((waves * np.sin(orders * turn + rng.uniform(0, 7, (7, 1)))).sum(0))
        outline = radius * reach[:, None] * np.stack([np.cos(turn), np.sin(turn)], 1)
        outline = np.vstack([outline, outline[:1]]) * [1, log_uniform(rng, 0.35, 1.5)]
        hole = rng.uniform(0.3, 0.9) if rng.random() < 0.22 else 0.0
        rings = np.linspace(hole, 1, 9)[:, None, None]
        bulge = min(0.25 * radius, 0.15 * self._span) * rng.uniform(-0.3, 1) * (rng.random() < 0.55)
        relief = bulge * np.sqrt(1.05 - rings**2) * np.ones((1, corners + 1, 1))
        return self._placed([grid_triangles(np.concatenate([rings * outline, relief], -1))], radius)

    def box(self) -> list[np.ndarray]:
        """A front with a receding side and top."""
        rng, radius = self._rng, self._radius()
        size = [0, 0, 0, radius * rng.uniform(0.8, 2), radius * rng.uniform(0.8, 2)]
        front = outlines(np.array([size]), np.zeros(1))[0]
        shift = rng.uniform(0.15, 0.6, 2) * radius * [rng.choice([-1, 1]), -1]
        back = front + np.append(shift, -min(abs(shift[0]) * rng.uniform(0.1, 0.5), self._span / 6))
        edges = [(0, 1), (1, 2) if shift[0] > 0 else (3, 0)]
        sides = [np.array([front[a], front[b], back[b], back[a]]) for a, b in edges]
        return self._placed([split_quads(quad) for quad in (front, *sides)], radius)

    def bars(self) -> list[np.ndarray]:
        """A pole, a railing or a grid."""
        rng, radius = self._rng, 1.5 * self._radius()
        count = 1 if rng.random() < 0.45 else rng.integers(2, 10)
        spacing = max(2 * radius / count, 8)
        width = min(log_uniform(rng, 1.5, 14), spacing / 2)
        offsets = (np.arange(count) - (count - 1) / 2) * spacing
        bars = [(at, 0, 0, width, 3 * radius) for at in offsets]
        if count > 1 and rng.random() < 0.5:
            bars += [(0, at, 0, count * spacing, width) for at in offsets]
        return self._placed([_rectangles(bars)], radius)

    def wheel(self) -> list[np.ndarray]:
        rng, radius = self._rng, self._radius()
        spokes, width = rng.integers(2, 9), log_uniform(rng, 1.2, 5)
        bars: list[tuple] = [(0, 0, math.pi * i / spokes, 2 * radius, width) for i in range(spokes)]
        for turn in np.arange(24) * math.pi / 12:
            x, y = radius * math.cos(turn), radius * math.sin(turn)
            bars.append((x, y, turn, 3 * width, 0.29 * radius))
        return self._placed([_rectangles(bars)], radius)

    def plant(self) -> list[np.ndarray]:
        rng, radius = self._rng, self._radius()
        leaf = max(radius * log_uniform(rng, 0.05, 0.25), 2.5)
        leaves = crown(rng, np.full(3, radius), leaf, rng.uniform(0.1, 0.7))
        leaves[..., 2] *= min(0.12, 0.1 * self._span / radius)
        return self._placed([leaves[i::3] for i in range(min(3, len(leaves)))], radius)

    def _radius(self) -> float:
        return self._rows * log_uniform(self._rng, 0.05, 0.36)

    def _placed(self, parts: list[np.ndarray], radius: float) -> list[np.ndarray]:
        rng, span = self._rng, self._span
        x, y = rng.uniform(0, self._columns), rng.uniform(0, self._rows)
        disparity = rng.uniform(0.12, 0.85) * span
        if self._floor and rng.random() < 0.6:  # it stands on the floor
            y = min(self._horizon + disparity / self._floor, self._rows) - 0.7 * radius
        angle = rng.uniform(0, 7) if rng.random() < 0.45 else rng.normal(0, 0.04)
        slant = rng.uniform(-1, 1, 2) * min(0.12 * span / radius, 0.3) * rng.random()
        cos, sin = math.cos(angle), math.sin(angle)
        pose = np.array([[cos, sin, slant[0]], [-sin, cos, slant[1]], [0, 0, 1]])
        return [part @ pose + [x, y, disparity] for part in parts]

    def _plane(self, through: tuple[float, ...], per_column: float, per_row: float) -> np.ndarray:
        reach = 4 * (self._columns + self._rows)
        offsets = _rectangles([(0, 0, 0, reach, reach)])
        offsets[..., 2] = offsets[..., :2] @ [per_column, per_row]
        return offsets + through


def _rectangles(plots: list) -> np.ndarray:
    return split_quads(outlines(np.array(plots, float), np.zeros(len(plots))))
