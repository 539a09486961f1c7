"""Lays out a random town: terrain, streets, and what each block is used for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .builder import FeatureBuilder
from .materials import log_uniform, material_table, texture_bank
from .palette import Palette
from .shapes import Plot
from .town import Town


@dataclass(frozen=True)
class Relief:
    slope: float  # the rise per metre of the plane under the town
    hills: float  # the typical slope of the waves on that plane


def plan_town(
    seed: int,
    size: float,
    pixel: float,
    relief: Relief,
    photographs: Sequence[np.ndarray] = (),
) -> Town:
    """A town that fills a square of `size` metres, with detail for a ground pixel of `pixel`."""
    rng = np.random.default_rng(seed)
    textures = texture_bank(rng, photographs)
    terrain = RandomTerrain(rng, relief)
    palette = Palette(rng, pixel, len(textures))
    palette.asphalt()  # the terrain's own material: streets are what no block covers
    builder = FeatureBuilder(rng, palette, terrain.height, pixel)
    planner = _Planner(rng, palette, builder)
    site = Plot(0, 0, rng.uniform(0, 2 * math.pi), size, size)
    columns, rows = list(_strips(rng, size)), list(_strips(rng, size))
    for along, length, street_along in columns:
        for across, width, street_across in rows:
            block = site.part(along, across, length, width)
            if max(abs(block.x), abs(block.y)) < (size + math.hypot(length, width)) / 2:
                planner.block(block, (street_across, street_along))
    table = material_table(palette.materials)
    grid = terrain.grid(size)
    return Town(grid, planner.markings, builder.features, table, textures, site.angle, pixel)


def _strips(rng: np.random.Generator, size: float) -> Iterator[tuple[float, float, float]]:
    """The middle and size of each row of blocks, and the width of the street after it."""
    start = -0.71 * size - rng.uniform(0, 50)
    while start < 0.71 * size:
        block, street = rng.uniform(30, 62), log_uniform(rng, 3, 14)
        yield start + block / 2, block, street
        start += block + street


class RandomTerrain:
    def __init__(self, rng: np.random.Generator, relief: Relief) -> None:
        uphill = rng.uniform(0, 2 * math.pi)
        self._gradient = relief.slope * math.cos(uphill), relief.slope * math.sin(uphill)
        lengths, angles = np.geomspace(25, 400, 8), rng.uniform(0, 2 * math.pi, 8)
        self._waves = 2 * math.pi / lengths * np.array([np.cos(angles), np.sin(angles)])
        self._amplitudes = relief.hills * lengths / (4 * math.pi)
        self._phases = rng.uniform(0, 2 * math.pi, 8)

    def height(self, x: float, y: float) -> float:
        return float(self._heights(np.array([x, y])))

    def grid(self, size: float) -> np.ndarray:
        """Points over the town, in a level apron so wide that no camera looks past it."""
        steps = np.linspace(-0.5, 0.5, min(max(round(size / 2), 48), 200)) * (size + 60)
        heights = self._heights(np.stack(np.meshgrid(steps, steps), -1))
        steps = np.pad(steps, 1, constant_values=(-size - 400, size + 400))
        return np.stack([*np.meshgrid(steps, steps), np.pad(heights, 1, "edge")], -1)

    def _heights(self, xy: np.ndarray) -> np.ndarray:
        return xy @ self._gradient + np.sin(xy @ self._waves + self._phases) @ self._amplitudes


class _Planner:
    def __init__(self, rng: np.random.Generator, palette: Palette, builder: FeatureBuilder) -> None:
        self.markings: list[tuple[Plot, int]] = []
        self._rng, self._palette, self._build = rng, palette, builder
        self._paint = palette.road_paint()
        self._flat_share = rng.uniform(0.15, 0.7)
        self._uses = [
            self._terraces,
            self._villas,
            self._offices,
            self._park,
            self._car_park,
            self._pond,
        ]
        self._shares = rng.dirichlet([8, 5, 5, 2.2, 0.8, 0.6])

    def block(self, block: Plot, streets: tuple[float, float]) -> None:
        self.markings.append((block, self._palette.paving()))
        for side, width in zip((block, block.turned(-1)), streets, strict=True):
            self._street(side.part(0, (side.width + width) / 2, side.length, width))
        use = self._uses[self._rng.choice(len(self._uses), p=self._shares)]
        use(block.inset(self._rng.uniform(0.8, 2.5)))

    def _street(self, street: Plot) -> None:
        rng = self._rng
        for _ in range(rng.integers(3)):
            repair = street.somewhere(rng, log_uniform(rng, 0.6, 15), rng.uniform(0.5, 2.5))
            self.markings.append((repair, self._palette.asphalt()))
        if street.width < 5:
            return
        for dash in _row(street, rng.uniform(3, 9)):
            self.markings.append((dash.part(0, 0, dash.length / 2, 0.14), self._paint))
        if rng.random() < 0.5:
            crossing = street.part(street.length / 2 - 2, 0, 3, street.width).turned()
            self.markings += [(s.part(0, 0, 0.5, 3), self._paint) for s in _row(crossing, 1)]
        for side in (street, street.turned(2)):
            if rng.random() < 0.5:
                line = side.part(0, side.width / 2 - 0.3, side.length, 0.12)
                self.markings.append((line, self._paint))
            taken = rng.uniform(0, 0.6)
            for spot in _row(side.part(0, side.width / 2 - 1.1, side.length, 2), 5.8):
                kerb = spot.part(0, 1.5, 0.2, 0.2)
                if rng.random() < taken:
                    self._build.car(spot, moving=rng.random() < 0.25)
                if rng.random() < 0.08:
                    self._build.fixture(kerb, rng.uniform(3, 8))
                elif rng.random() < 0.08:
                    self._trees(kerb, 1, 3.5)

    def _terraces(self, block: Plot) -> None:
        rng = self._rng
        depth, height = rng.uniform(7, 12), log_uniform(rng, 5, 18)
        for side in map(block.turned, range(4)):
            front = side.part(depth / 2, (side.width - depth) / 2, side.length - depth, depth)
            for lot in _row(front, rng.uniform(6, 16)):
                if rng.random() < 0.93:
                    extra = rng.uniform(-1, 2.5)
                    house = lot.part(0, -extra / 2, lot.length, depth + extra)
                    flat = rng.random() < self._flat_share
                    self._build.building(house, height * rng.uniform(0.7, 1.25), flat)
        yard = block.inset(depth)
        self.markings.append((yard, self._palette.grass() if rng.random() < 0.4 else 0))
        for _ in range(rng.poisson(yard.length * yard.width / 120)):
            annex = yard.somewhere(rng, rng.uniform(3, 10), rng.uniform(3, 8))
            self._build.building(annex, rng.uniform(2.5, 0.8 * height), rng.random() < 0.6)
        self._trees(yard, rng.integers(3), 4)
        self._litter(yard, 6)

    def _villas(self, block: Plot) -> None:
        rng = self._rng
        for strip in _row(block, 19):
            for lot in _row(strip.turned(), 19):
                self.markings.append((lot, self._palette.grass()))
                self.markings.append((lot.somewhere(rng, lot.length, 2.5), self._palette.paving()))
                house = lot.inset(2).somewhere(rng, rng.uniform(8, 13), rng.uniform(6, 10))
                house = house._replace(angle=house.angle + rng.normal(0, 0.12))
                self._build.building(house, rng.uniform(3, 8), rng.random() < 0.15)
                fence = lot.part(0, lot.width / 2, lot.length, rng.uniform(0.15, 0.8))
                self._build.fixture(fence, rng.uniform(0.8, 2))
                self._trees(lot.part(lot.length / 2, 0, 2, lot.width), rng.integers(4), 4)
                self._litter(lot, 2)

    def _offices(self, block: Plot) -> None:
        rng = self._rng
        for _ in range(rng.integers(1, 5)):
            plot = block.somewhere(rng, *(np.array(block[3:]) * rng.uniform(0.3, 0.95, 2)))
            self._build.building(plot, log_uniform(rng, 4, 22), rng.random() < 0.7)
        if rng.random() < 0.3:
            tower = block.somewhere(rng, *[log_uniform(rng, 2.5, 12)] * 2)
            self._build.building(tower, rng.uniform(18, 36), rng.random() < 0.5)
        self._litter(block, 8)

    def _park(self, block: Plot) -> None:
        rng = self._rng
        self.markings.append((block, self._palette.grass()))
        for _ in range(rng.integers(4)):
            path = block.somewhere(rng, 0.7 * block.width, rng.uniform(1, 3))
            self.markings.append((path._replace(angle=rng.uniform(0, 7)), self._palette.paving()))
        self._trees(block, rng.integers(4, 22), 6)

    def _car_park(self, block: Plot) -> None:
        rng = self._rng
        self.markings.append((block, self._palette.asphalt()))
        taken = rng.uniform(0.1, 0.6)
        for aisle in _row(block, 11):
            for bay in _row(aisle.turned(), 2.5):
                self.markings.append((bay.part(bay.length / 2, 0, 0.12, 5), self._paint))
                if rng.random() < taken:
                    self._build.car(bay.turned(), moving=rng.random() < 0.15)

    def _pond(self, block: Plot) -> None:
        self.markings += [(block, self._palette.grass()), (block.inset(3), self._palette.water())]
        self._trees(block.part(0, block.width / 2, block.length, 1), self._rng.integers(6), 4)

    def _trees(self, area: Plot, count: int | np.integer, largest_radius: float) -> None:
        for _ in range(count):
            across = 2 * largest_radius * self._rng.uniform(0.35, 1)
            self._build.tree(area.somewhere(self._rng, 0, 0).part(0, 0, across, across))

    def _litter(self, area: Plot, count: int) -> None:
        rng = self._rng
        for _ in range(count):
            plot = area.somewhere(rng, log_uniform(rng, 0.4, 3), log_uniform(rng, 0.4, 2))
            self._build.fixture(plot._replace(angle=rng.uniform(0, 7)), rng.uniform(0.4, 2))


def _row(plot: Plot, spacing: float) -> list[Plot]:
    """The plot cut along its length into equal parts of about `spacing`."""
    count = max(round(plot.length / spacing), 1)
    step = plot.length / count
    return [plot.part((i - (count - 1) / 2) * step, 0, step, plot.width) for i in range(count)]
