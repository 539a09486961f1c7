"""What makes one photograph of a place unlike the next: waves, a cloud and the season."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from .materials import PROCEDURAL_TEXTURES
from .shapes import Plot

_GRAVITY = 9.81
_SIDE = 512  # samples across a random field
_WAVE_CELL = 0.2  # metres
_CLOUD_CELL = 0.25


@dataclass(frozen=True)
class Waves:
    """Wind waves on deep water, in which each wavelength travels at its own speed."""

    seed: int
    material: int
    heading: float  # in radians
    wavelength: float
    seconds: float

    def brightness(self, points: np.ndarray) -> np.ndarray:
        """The factor by which waves and their glint change the water's colour at `points`."""
        east, north = np.meshgrid(*[2 * math.pi * np.fft.fftfreq(_SIDE, _WAVE_CELL)] * 2)
        wavenumber, peak = np.hypot(east, north), 2 * math.pi / self.wavelength
        off_peak = np.hypot(
            east - peak * math.cos(self.heading), north - peak * math.sin(self.heading)
        )
        amplitudes = np.exp(-((off_peak / (0.35 * peak)) ** 2)) + 0.02 / (1 + wavenumber / peak)
        phases = np.random.default_rng(self.seed).uniform(0, 2 * math.pi, wavenumber.shape)
        phases -= np.sqrt(_GRAVITY * wavenumber) * self.seconds
        field = np.fft.ifft2(amplitudes * np.exp(1j * phases)).real
        slopes = _sampled(field / field.std(), points[:, :2] / _WAVE_CELL)
        glint = np.random.default_rng([self.seed, round(1000 * self.seconds)]).uniform(0, 3)
        return np.exp(0.15 * slopes) + glint * np.maximum(slopes - 1.8, 0)


@dataclass(frozen=True)
class Cloud:
    """A level, billowing sheet that is opaque in the middle of its plot."""

    seed: int
    plot: Plot
    height: float

    def along(self, points: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its opacity and brightness on the rays that rise from `points` in `directions`."""
        steps = (self.height - points[..., 2:]) / directions[..., 2:]
        places = points[..., :2] + steps * directions[..., :2] - self.plot[:2]
        distances = np.linalg.norm(places, axis=-1) / (self.plot.length / 2)
        billows, near = np.zeros(distances.shape), distances < 1.5
        frequency = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE))
        noise = np.fft.rfft2(np.random.default_rng(self.seed).normal(size=(_SIDE, _SIDE)))
        field = np.fft.irfft2(noise / (frequency + 0.02) ** 2.2)
        billows[near] = _sampled(field / field.std(), places[near] / _CLOUD_CELL)
        opacity = np.clip(3 * (1 - distances + 0.1 * billows), 0, 1) * (steps[..., 0] > 0)
        return opacity, 0.6 * np.exp(0.12 * billows)


def in_season(materials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The table of materials on another date: each plant has a new colour and texture."""
    materials = materials.copy()
    plants = materials["green"] > 2 * materials["blue"]
    count = int(plants.sum())
    withered, gain = rng.uniform(0.3, 1, count), np.exp(rng.normal(0, 0.3, count))
    materials["red"][plants] *= gain * (1 + 0.8 * withered)
    materials["green"][plants] *= gain * (1 - 0.25 * withered)
    materials["grain_texture"][plants] = rng.integers(2, PROCEDURAL_TEXTURES, count)
    return materials


def _sampled(field: np.ndarray, places: np.ndarray) -> np.ndarray:
    return map_coordinates(field, places.T[::-1], order=1, mode="grid-wrap")
