"""What every kind of image has in common: a ray for each pixel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ..core.cameras import CameraRecord
from .terrain import Terrain

Mapping = Callable[[np.ndarray], np.ndarray]

STEEPEST_SLOPE = 2.75  # of a ray that is still of use: 70 degrees from the vertical
_NEWTON_STEPS = 20
_FLYING_HEIGHTS = (4, 1.7, 10)  # usual ones, in bases
_LEVEL_FLIGHT = 0.2  # the greatest climb between two exposures, in bases


class Pointing(NamedTuple):
    """How the y-parallax of a sensor's pairs is treated."""

    largest_y_parallax_px: float  # that is removed; a pair with more is not matched
    left_share: float  # of it, that is removed from the left image


class Sensor(ABC):
    """The rays of one exposure, whatever its pixels look like."""

    @property
    def pointing(self) -> Pointing:
        """An aircraft's larger errors come with as much x-parallax, which falsifies heights."""
        return Pointing(largest_y_parallax_px=6.0, left_share=0.5)

    @property
    def position(self) -> np.ndarray:
        """The projection centre (x, y, z); NaN for a sensor that has no single one."""
        return np.full(3, np.nan)

    @abstractmethod
    def ray_slope(self, points: np.ndarray) -> np.ndarray:
        """dx/dz and dy/dz (..., 2) of the rays through points (..., 3)."""

    def priors(self, metre: float) -> np.ndarray:
        """The usual size of each correction that a block adjustment may make to this sensor.

        `metre` is in map units.
        """
        return np.empty(0)

    def corrected(self, corrections: np.ndarray) -> Sensor:
        return self

    def camera_record(self, name: str, metre: float) -> CameraRecord:
        """What a camera file must hold to give this sensor. Angles are in degrees."""
        return CameraRecord(name, None)


class View(Sensor):
    """An image's geometry. Pixels are (..., 2) as (col, row); NaN marks what cannot be seen."""

    @abstractmethod
    def world_to_pixel(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def pixel_to_world(self, pixels: np.ndarray, height: np.ndarray | float) -> np.ndarray:
        """The points (..., 3) where the pixels' rays pass the given height."""

    def looks_down(self, pixels: np.ndarray) -> np.ndarray:
        """Which pixels have rays that are steep enough to be of use."""
        return np.ones(pixels.shape[:-1], bool)

    def place(self, middle: np.ndarray) -> np.ndarray:
        """A point (x, y, z) that locates the image before its ground is known."""
        return self.position

    @abstractmethod
    def corrected(self, corrections: np.ndarray) -> View: ...

    @property
    def lens(self) -> Hashable:
        """Equal for the images that share `lens_priors`."""
        return None

    @property
    def lens_priors(self) -> np.ndarray:
        """As `priors`, for the corrections that follow those."""
        return np.empty(0)

    @property
    def optical_axis(self) -> np.ndarray:
        """The unit vector against the viewing direction."""
        return np.array([0.0, 0.0, 1.0])

    def has_base_with(self, other: View, least: float) -> bool:
        """Whether the two exposures lie more than `least` map units apart, horizontally."""
        return bool(np.linalg.norm((self.position - other.position)[:2]) > least)

    def ground_guesses(self, other: View) -> list[float]:
        """Heights at which to try a first match with a neighbour, the likeliest first."""
        first, second = self.position, other.position
        base = float(np.linalg.norm(first - second))
        # Any guess will do for cameras at one height; otherwise a wrong one scales them unequally.
        is_level = abs(first[2] - second[2]) < _LEVEL_FLIGHT * base
        depths = _FLYING_HEIGHTS[: 1 if is_level else None]
        return [min(first[2], second[2]) - depth * base for depth in depths]

    def pixel_to_ground(self, pixels: np.ndarray, ground: Terrain) -> np.ndarray:
        level = self.pixel_to_world(pixels, float(np.nanmedian(ground.heights)))
        return ground.meet(level, self.ray_slope(level))

    def gsd_at(self, point: np.ndarray) -> float:
        """The ground sample distance (GSD) at `point`, in map units."""
        by_x, by_y = derivatives(self.world_to_pixel, point, 2, 1.0)
        return float(abs(by_x[0] * by_y[1] - by_x[1] * by_y[0]) ** -0.5)


def at_height(xy: np.ndarray, height: np.ndarray | float) -> np.ndarray:
    return np.concatenate([xy, np.broadcast_to(height, xy.shape[:-1])[..., None]], axis=-1)


def times(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As `@`, without BLAS, whose threads would take the cores from a running matcher."""
    return np.einsum("...i,ij->...j", vectors, matrix)


def derivatives(mapping: Mapping, at: np.ndarray, count: int, step: float) -> list[np.ndarray]:
    """Of a mapping to (..., 2), by each of its first `count` coordinates."""
    offsets = np.eye(at.shape[-1])[:count] * (step / 2)
    offsets = np.expand_dims(offsets, tuple(range(1, at.ndim)))
    # In one call, as most are for a few points.
    after, before = mapping(np.stack([at + offsets, at - offsets]))
    return list((after - before) / step)


def slope_of(projection: Mapping, points: np.ndarray) -> np.ndarray:
    """`ray_slope` for any projection: the direction in which its result stays the same."""
    by_x, by_y, by_z = derivatives(projection, points, 3, 1.0)
    return _solve(by_x, by_y, -by_z)


def invert(mapping: Mapping, target: np.ndarray, start: np.ndarray, tolerance: float) -> np.ndarray:
    """Newton's method on the first two coordinates of `start`, to `tolerance` in those."""
    guess = np.array(start, np.float64)
    for _ in range(_NEWTON_STEPS):
        by_x, by_y = derivatives(mapping, guess, 2, 1000 * tolerance)
        change = _solve(by_x, by_y, target - mapping(guess))
        guess[..., :2] += change
        unsettled = (np.abs(change) > tolerance).any(axis=-1)
        if not unsettled.any():
            break
    return np.where(unsettled[..., None], np.nan, guess)


def _solve(first: np.ndarray, second: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The a and b (..., 2) with a * first + b * second = total."""

    def area(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]

    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            np.stack([area(total, second), area(first, total)], -1) / area(first, second)[..., None]
        )
