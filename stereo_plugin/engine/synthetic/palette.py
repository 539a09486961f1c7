"""Random materials for the surfaces of a town."""

from typing import Any

import numpy as np

from .materials import PROCEDURAL_TEXTURES, Material, log_uniform

Colour = tuple[float, float, float]
GREY: Colour = (1.0, 1.0, 1.0)
_GREEN: Colour = (0.85, 1.25, 0.55)
_EARTH: Colour = (1.2, 1.0, 0.75)
_ROOFS: list[Colour] = [(1.55, 0.8, 0.6), (1.3, 0.9, 0.75), (0.92, 1.0, 1.12), GREY]


class Palette:
    """Collects materials. Each method adds one and returns its index."""

    def __init__(self, rng: np.random.Generator, pixel: float, textures: int) -> None:
        self.materials: list[Material] = []
        self._rng, self._pixel, self._textures = rng, pixel, textures
        self._roughness = log_uniform(rng, 0.8, 2.0)

    def add(
        self,
        colour: Colour,
        albedo: tuple[float, float],
        grain: tuple[float, float],
        **details: Any,
    ) -> int:
        """A material whose albedo and strength of texture are drawn from the given ranges."""
        rng = self._rng
        red, green, blue = np.multiply(colour, log_uniform(rng, *albedo))
        material = Material(
            red,
            green,
            blue,
            grain=self._roughness * log_uniform(rng, *grain),
            grain_size=self._pixel * log_uniform(rng, 0.8, 2.0),
            grain_texture=2 + int(rng.random() * (self._textures - 2)),
            stain=log_uniform(rng, grain[0], grain[1]),
            stain_size=self._pixel * log_uniform(rng, 2, 9),
            stain_texture=int(rng.random() * PROCEDURAL_TEXTURES),
        )
        self.materials.append(material._replace(**details))
        return len(self.materials) - 1

    def grass(self) -> int:
        return self.add(_GREEN if self._rng.random() < 0.75 else _EARTH, (0.12, 0.3), (0.05, 0.2))

    def foliage(self) -> int:
        return self.add(_GREEN, (0.09, 0.26), (0.12, 0.3))

    def asphalt(self) -> int:
        return self.add(GREY, (0.13, 0.38), (0.02, 0.1))

    def paving(self) -> int:
        slabs = self._tiles(0.3, 1.5) if self._rng.random() < 0.5 else {}
        return self.add((1.06, 1.0, 0.92), (0.2, 0.5), (0.025, 0.12), **slabs)

    def water(self) -> int:
        ripple = log_uniform(self._rng, 0.01, 0.2)
        return self.add((0.7, 1.05, 1.2), (0.05, 0.16), (0.003, 0.02), ripple=ripple)

    def road_paint(self) -> int:
        return self.add(GREY, (0.5, 0.85), (0.04, 0.15))

    def car_paint(self) -> int:
        red, green, blue = np.exp(self._rng.normal(0, 0.2, 3))
        return self.add((red, green, blue), (0.05, 0.8), (0.01, 0.06))

    def trim(self) -> int:
        return self.add(GREY, (0.15, 0.85), (0.02, 0.12))

    def wall(self) -> int:
        rng = self._rng
        windows = {
            "pattern": rng.uniform(-1.8, -0.5) if rng.random() < 0.85 else 0.0,
            "period_u": rng.uniform(1.2, 4.0),
            "period_v": rng.uniform(2.7, 3.8),
            "fill_u": rng.uniform(0.3, 0.9),
            "fill_v": rng.uniform(0.35, 0.7),
            "patchwork": rng.uniform(0, 0.4),
        }
        return self.add(_EARTH if rng.random() < 0.5 else GREY, (0.2, 0.8), (0.02, 0.12), **windows)

    def roof(self, angle: float, flat: bool) -> int:
        rng = self._rng
        style, pattern = rng.random(), {}
        if style < 0.3:
            pattern = self._ribs()
        elif style < (0.45 if flat else 0.75):
            pattern = self._tiles(0.8, 5.0) if flat else self._tiles(0.2, 0.6)
        colour = _ROOFS[rng.integers(2 if flat else 0, len(_ROOFS))]
        albedo = (0.1, 0.75) if flat else (0.09, 0.4)
        return self.add(colour, albedo, (0.015, 0.16), angle=angle, **pattern)

    def solar_panels(self, angle: float) -> int:
        grid = self._tiles(1.0, 1.7) | {"pattern": -1.8, "patchwork": 0.03}
        return self.add((0.8, 0.95, 1.3), (0.3, 0.6), (0.01, 0.03), angle=angle, **grid)

    def _ribs(self) -> dict[str, float]:
        rng = self._rng
        return {
            "pattern": rng.uniform(-0.5, 0.4),
            "period_u": log_uniform(rng, 0.25, 2.0),
            "fill_u": rng.uniform(0.1, 0.5),
        }

    def _tiles(self, smallest: float, largest: float) -> dict[str, float]:
        rng = self._rng
        size = log_uniform(rng, smallest, largest)
        return {
            "pattern": rng.uniform(0.08, 0.4),
            "period_u": size,
            "period_v": size * rng.uniform(0.7, 1.6),
            "fill_u": rng.uniform(0.8, 0.97),
            "fill_v": rng.uniform(0.75, 0.95),
            "patchwork": log_uniform(rng, 0.01, 0.12) * (size > 2 * self._pixel),
        }
