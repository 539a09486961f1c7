"""Puts single buildings, trees and cars on a terrain."""

import math
from collections.abc import Callable

import numpy as np

from .materials import log_uniform
from .palette import GREY, Palette
from .shapes import Plot, Solid, crown
from .town import Feature, LasClass

_FOUNDATION = 12.0  # deep enough to meet the ground on any slope


class FeatureBuilder:
    def __init__(
        self,
        rng: np.random.Generator,
        palette: Palette,
        ground: Callable[[float, float], float],
        pixel: float,
    ) -> None:
        self.features: list[Feature] = []
        self._rng, self._palette, self._ground, self._pixel = rng, palette, ground, pixel
        self._trims = [palette.trim() for _ in range(8)]
        self._lacquers = [palette.car_paint() for _ in range(10)]
        self._glass = palette.add(GREY, (0.04, 0.1), (0.02, 0.1))

    def building(self, plot: Plot, height: float, flat: bool) -> None:
        ground = self._ground(plot.x, plot.y)
        wall, roof = self._palette.wall(), self._palette.roof(plot.angle, flat)
        body = Solid(plot, ground - _FOUNDATION, ground + height, wall, roof)
        solids = self._flat_roofed(body) if flat else self._pitched(body)
        self.features.append(Feature(LasClass.BUILDING, plot, solids))

    def tree(self, plot: Plot) -> None:
        rng, radius = self._rng, plot.length / 2
        radii = radius * np.array([1, 1, rng.uniform(0.7, 1.5)])
        ground = self._ground(plot.x, plot.y)
        middle = ground + radii[2] * rng.uniform(0.7, 1.4)
        bare = rng.random() < 0.1
        leaf = max(rng.uniform(0.12, 0.3), self._pixel * rng.uniform(1.5, 3))
        # Leaves draw from their own generator, so that the town is the same at any pixel size.
        leaves = crown(rng.spawn(1)[0], radii, leaf, 0.12 if bare else rng.uniform(0.7, 1.2))
        foliage = self._palette.foliage()
        solids = [Solid(plot.part(0, 0, 0.3, 0.3), ground - 1, middle, foliage, foliage)]
        if not bare:  # a core, so that few leaves are needed to hide the ground
            core = plot.part(0, 0, 0.9 * radius, 0.9 * radius)
            solids.append(Solid(core, middle, middle, foliage, foliage, 0.6 * radii[2], 0.4, 0.4))
        leaves += [plot.x, plot.y, middle]
        self.features.append(Feature(LasClass.TREE, plot, solids, leaves, foliage))

    def car(self, spot: Plot, moving: bool) -> None:
        rng, ground = self._rng, self._ground(spot.x, spot.y)
        plot = spot.part(0, 0, rng.uniform(3.8, 4.9), 1.75)
        paint = self._lacquers[rng.integers(len(self._lacquers))]
        cabin, waist = plot.part(-0.3, 0, 0.62 * plot.length, 1.6), ground + 0.9
        lid = cabin.part(0, 0, 0.6 * cabin.length, 1.3)
        solids = [
            Solid(plot, ground, waist - 0.2, paint, paint, 0.2, 0.93, 0.9),
            Solid(cabin, waist, waist, self._glass, self._glass, 0.5, 0.6, 0.8),
            Solid(lid, waist, waist + 0.53, paint, paint),
        ]
        parity = int(rng.integers(2)) if moving else -1
        self.features.append(Feature(LasClass.OTHER, plot, solids, parity=parity))

    def fixture(self, plot: Plot, height: float) -> None:
        """A garden wall, a bin, a pole: any plain box on the ground."""
        ground = self._ground(plot.x, plot.y)
        self.features.append(
            Feature(LasClass.OTHER, plot, [self._box(plot, ground - 3, height + 3)])
        )

    def _box(self, plot: Plot, base: float, height: float) -> Solid:
        trim = self._trims[int(self._rng.random() * len(self._trims))]
        return Solid(plot, base, base + height, trim, trim)

    def _flat_roofed(self, body: Solid) -> list[Solid]:
        rng, plot, solids = self._rng, body.plot, [body]
        if rng.random() < 0.75:
            thickness = rng.uniform(0.2, 0.6)
            parapet = self._box(plot, body.eaves, rng.uniform(0.15, 1.1))
            for side in map(plot.turned, range(4)):
                edge = side.part(0, (side.width - thickness) / 2, side.length, thickness)
                solids.append(parapet._replace(plot=edge))
        if min(plot.length, plot.width) < 5:
            return solids
        inner = plot.inset(0.8)
        for _ in range(min(rng.poisson(plot.length * plot.width * rng.uniform(0, 0.06)), 25)):
            unit = inner.somewhere(rng, log_uniform(rng, 0.3, 3), log_uniform(rng, 0.3, 3))
            solids.append(self._box(unit, body.eaves, log_uniform(rng, 0.15, 2)))
        if rng.random() < 0.25:
            duct = inner.somewhere(rng, inner.length * rng.uniform(0.3, 0.9), rng.uniform(0.2, 0.7))
            solids.append(self._box(duct, body.eaves + 0.3, 0.4))
        extra = inner.somewhere(rng, *(np.array(inner[3:]) * rng.uniform(0.25, 0.8, 2)))
        choice = rng.random()
        if choice < 0.12:
            panels = self._palette.solar_panels(plot.angle)
            solids.append(Solid(extra, body.eaves, body.eaves + 0.3, panels, panels))
        elif choice < 0.45:
            roof, eaves = self._palette.roof(plot.angle, True), body.eaves + rng.uniform(1.5, 4)
            solids += self._flat_roofed(Solid(extra, body.eaves, eaves, body.wall, roof))
        return solids

    def _pitched(self, body: Solid) -> list[Solid]:
        rng, plot = self._rng, body.plot
        slope = math.tan(math.radians(rng.uniform(15, 62)))
        if plot.width > 14:  # a wide roof is a row of narrow ones
            count = math.ceil(plot.width / rng.uniform(5, 14))
            width = plot.width / count
            offsets = (np.arange(count) - (count - 1) / 2) * width
            bay = body._replace(rise=min(slope, 0.8) * width / 2, top_width=0)
            return [bay._replace(plot=plot.part(0, at, plot.length, width)) for at in offsets]
        style = rng.random()
        top_length = 1.0 if style < 0.55 else max(1 - plot.width / plot.length, 0)
        top_width = 0.0
        if style > 0.88:  # a mansard
            top_length, top_width, slope = 0.75, 0.7, rng.uniform(1.2, 3)
        rise = slope * plot.width * (1 - top_width) / 2
        solids = [body._replace(rise=rise, top_length=top_length, top_width=top_width)]
        if not top_width and rng.random() < 0.6:
            ridge = plot.part(0, 0, max(plot.length * top_length, 0.3), 0.25)
            solids.append(self._box(ridge, body.eaves + rise - 0.15, 0.2))
        for _ in range(rng.integers(3)):
            chimney = plot.somewhere(rng, rng.uniform(0.4, 0.9), rng.uniform(0.5, 2))
            solids.append(self._box(chimney, body.eaves, rise + rng.uniform(0, 1.2)))
        for _ in range(rng.integers(4) if rise > 2 else 0):
            along, side = rng.uniform(-0.3, 0.3) * plot.length, rng.integers(2) - 0.5
            dormer = plot.part(along, 0.42 * side * plot.width, rng.uniform(1, 3), 0.4 * plot.width)
            window = self._box(dormer.turned(), body.eaves, 0.6 * rise)
            gabled = window._replace(roof=body.roof, rise=0.2 * rise, top_width=0)
            solids.append(gabled if rng.random() < 0.5 else window)
        if rng.random() < 0.35:
            wing = plot.part(0, 0.3 * plot.width, 0.45 * plot.length, 0.8 * plot.width).turned()
            solids.append(body._replace(plot=wing, rise=0.8 * rise, top_width=0))
        return solids
