"""Adds to a town what misleads a stereo matcher.

The cases lie side by side on a square whose length runs along the flight: a river and a road on
its right, towers in its middle, and a greenhouse and a cloud on its left. Vehicles, barges and the
cloud are only in the photographs, never in the truth.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates

from .materials import Material, material_table
from .palette import GREY, Palette
from .shapes import Plot, Solid
from .town import Feature, LasClass, Town
from .weather import Cloud, Waves

_LOW_TOWN = 15.0  # metres to the highest eaves around the towers
_BANK = 5.0  # metres; more than the diagonal of a terrain cell
_PANE = 1.2
_SECONDS_PER_IMAGE, _SECONDS_PER_STRIP = 2.0, 300.0


@dataclass(frozen=True)
class HardCases:
    """They need frames of about 100 m alone, or 150 m together, that overlap by 0.95."""

    water: bool = False  # a river whose waves and glint differ in each image
    vehicles: bool = False  # lorries that creep along a road, and a barge if there is water
    cloud: bool = False  # it drifts through the first strip's images
    greenhouse: bool = False  # with panes every 1.2 m
    towers: int = 0  # 3 to 8 m wide and 60 to 100 m tall
    seasons: bool = False  # sun and plants differ by strip, or by image if there is one strip


class HardScene:
    """`town` with the cases that stand still, and `outlines` of each case by its field's name."""

    def __init__(self, town: Town, cases: HardCases, square: Plot, seed: int) -> None:
        self.town = town
        self.outlines: dict[str, list[Plot]] = {}
        self._cases, self._square, self._seed = cases, square, seed
        self._rng = np.random.default_rng([seed, 1, 1])
        self._palette = Palette(self._rng, town.pixel, len(town.textures))
        self._palette.materials = [Material(*row) for row in town.materials.tolist()]
        side = square.length
        self._river = square.part(0, -0.4 * side, 3 * side, 0.32 * side)
        self._road = square.part(0, -0.24 * side + _BANK + 5, 3 * side, 9)
        self._water = self._palette.add((0.7, 1.05, 1.2), (0.06, 0.12), (0.001, 0.002))
        self._loads = [self._palette.add(GREY, (0.2, 0.8), (0.08, 0.15)) for _ in range(8)]
        if cases.water:
            self._add_river()
        if cases.vehicles:
            self._clear(self._road, self._palette.asphalt())
            self.outlines["vehicles"] = [self._road]
        if cases.greenhouse:
            self._add_greenhouse()
        if cases.towers:
            self._add_towers()
        if cases.cloud:
            self.outlines["cloud"] = [square.part(-0.25 * side, 0.27 * side, 28, 28)]
        self.town = replace(self.town, materials=material_table(self._palette.materials))

    def during(self, town: Town, strip: int, number: int) -> Town:
        """`town` with all that moves, as an image of a strip finds it."""
        rng = np.random.default_rng([self._seed, 2, strip])
        waves = cloud = None
        if self._cases.water:
            wind = np.random.default_rng([self._seed, 3, 1])
            heading, wavelength = self._square.angle + wind.normal(0, 0.3), wind.uniform(2.5, 5)
            seconds = _SECONDS_PER_IMAGE * number + _SECONDS_PER_STRIP * strip
            waves = Waves(self._seed, self._water, heading, wavelength, seconds)
        if self._cases.cloud and strip == 0:
            plot = self.outlines["cloud"][0]
            drifted = plot.part(_travelled(rng, number), 0, plot.length, plot.width)
            cloud = Cloud(self._seed, drifted, self._ground(plot) + 30)
        if self._cases.vehicles:
            town = self._with_traffic(town, rng, number)
        return replace(town, waves=waves, cloud=cloud)

    def _with_traffic(self, town: Town, rng: np.random.Generator, number: int) -> Town:
        side, traffic = self._square.length, []
        materials = [Material(*row) for row in town.materials.tolist()]
        starts = np.arange(-0.5 * side, 0.5 * side, 45)
        places = [
            self._road.part(start + rng.uniform(0, 20), lane, 16, 2.6)
            for start in starts
            for lane in (-2.2, 2.2)
        ]
        if self._cases.water:
            places.append(self._river.part(rng.uniform(-0.3, 0.3) * side, 0.05 * side, 38, 7))
        for place in places:
            plot = place.part(_travelled(rng, number), 0, place.length, place.width)
            ground, load = self._ground(plot), int(rng.choice(self._loads))
            # With a texture that stayed in place, it would match as if it were parked.
            materials.append(materials[load]._replace(moved_x=plot.x, moved_y=plot.y))
            own = len(materials) - 1
            body = Solid(plot, ground - 1, ground + rng.uniform(3, 4), own, own)
            traffic.append(Feature(LasClass.OTHER, plot, [body]))
        return replace(town, features=town.features + traffic, materials=material_table(materials))

    def _add_river(self) -> None:
        bed, terrain = self._river.inset(-_BANK), self.town.terrain.copy()
        inside = bed.holds(terrain[..., 0], terrain[..., 1])
        terrain[inside, 2] = terrain[inside, 2].min()
        self.town = replace(self.town, terrain=terrain)
        self._clear(bed, self._palette.grass())
        self._clear(self._river, self._water)
        self.outlines["water"] = [self._river]

    def _add_greenhouse(self) -> None:
        side = self._square.length
        plot = self._square.part(0.2 * side, 0.27 * side, 46, 30)
        plot = plot._replace(angle=plot.angle + self._rng.uniform(-0.3, 0.3))
        bars = {"pattern": 1.0, "period_u": _PANE, "fill_u": 0.25, "angle": plot.angle}
        glass = self._palette.add((0.9, 1.0, 1.1), (0.2, 0.3), (0.002, 0.004), **bars)
        self._clear(plot.inset(-2), self._palette.paving())
        self._build(plot, 5, glass, glass)
        self.outlines["greenhouse"] = [plot]

    def _add_towers(self) -> None:
        rng, count = self._rng, self._cases.towers
        low = [
            each
            for each in self.town.features
            if max(solid.eaves for solid in each.solids) - self._ground(each.plot) < _LOW_TOWN
        ]
        self.town = replace(self.town, features=low)
        self.outlines["towers"] = []
        for index in range(count):
            width = 3 + 5 * (index + rng.random()) / count
            along = 0.4 * self._square.length * ((index + 0.5) / count - 0.5)
            plot = self._square.part(along, rng.uniform(-3, 3), width, width)
            plot = plot._replace(angle=rng.uniform(0, math.pi))
            self._clear(plot.inset(-2), self._palette.paving())
            roof = self._palette.add(GREY, (0.2, 0.6), (0.06, 0.15))
            self._build(plot, rng.uniform(60, 100), self._palette.wall(), roof)
            self.outlines["towers"].append(plot)

    def _build(self, plot: Plot, height: float, wall: int, roof: int) -> None:
        ground = self._ground(plot)
        body = Solid(plot, ground - 10, ground + height, wall, roof)
        features = [*self.town.features, Feature(LasClass.BUILDING, plot, [body])]
        self.town = replace(self.town, features=features)

    def _clear(self, plot: Plot, material: int) -> None:
        """Removes what stands on a plot, and paints its ground."""
        kept = [each for each in self.town.features if not plot.overlaps(each.plot)]
        self.town = replace(
            self.town, features=kept, markings=[*self.town.markings, (plot, material)]
        )

    def _ground(self, plot: Plot) -> float:
        terrain = self.town.terrain
        steps = terrain[0, :, 0]
        place = np.interp([[plot.y], [plot.x]], steps, np.arange(len(steps)))
        return float(map_coordinates(terrain[..., 2], place, order=1)[0])


def _travelled(rng: np.random.Generator, number: int) -> float:
    """Metres along the flight by an image's time.

    The speed varies, since at a steady one all images of a strip agree on one false height.
    """
    steps = rng.spawn(1)[0].uniform(1, 5, number)
    return float(rng.choice([-1, 1]) * steps.sum())
