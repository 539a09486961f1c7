"""Surfaces that rays are followed to: a DEM, a level plane, or a guess at the ground."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, spatial

from ..core.grid import Bounds, Grid

_ITERATIONS = 12
_TOLERANCE = 1e-3  # of a cell
_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Terrain:
    """Heights on a grid, bilinear between cell centres. The nearest one stands in for a void."""

    grid: Grid
    heights: np.ndarray

    @classmethod
    def level(cls, height: float) -> Terrain:
        return cls(Grid.of_pixels(1, 1), np.full((1, 1), height, np.float64))

    @classmethod
    def through(cls, points: np.ndarray, cells: int = 48) -> Terrain:
        """A surface through scattered (x, y, z) rows, some of which may be wrong."""
        bounds = Bounds.around(*points[:, :2].T)
        size = max(bounds.right - bounds.left, bounds.top - bounds.bottom, 1e-3)
        grid = Grid.covering(bounds, size / cells)
        count = min(_NEIGHBOURS, len(points))
        _, nearest = spatial.KDTree(points[:, :2]).query(np.dstack(grid.centres()), count)
        return cls(grid, np.median(points[nearest, 2].reshape(*grid.shape, count), axis=-1))

    @property
    def is_level(self) -> bool:
        return self.heights.size == 1

    def smoothed(self, radius: float) -> Terrain:
        """Without voids, spikes, or features smaller than `radius` (in map units)."""
        stride = max(int(radius / self.grid.cell_size / 3), 1)
        stride = min(stride, *self.grid.shape)
        grid = self.grid.downscaled(stride)
        blocks = self._filled[: grid.height * stride, : grid.width * stride]
        medians = np.median(blocks.reshape(grid.height, stride, grid.width, stride), axis=(1, 3))
        sigma = radius / grid.cell_size
        return Terrain(grid, ndimage.gaussian_filter(medians, sigma, mode="nearest"))

    def height_at(self, xy: np.ndarray) -> np.ndarray:
        if self.is_level:
            return np.full(xy.shape[:-1], self.heights.item())
        return self._sample(self._filled, xy, order=1)

    def drape(self, xy: np.ndarray) -> np.ndarray:
        """The points (..., 3) of the surface above `xy`."""
        return np.concatenate([xy[..., :2], self.height_at(xy)[..., None]], axis=-1)

    def covers(self, xy: np.ndarray) -> np.ndarray:
        """Whether there is a real height within a cell or two."""
        if self.is_level:
            return np.ones(xy.shape[:-1], bool)
        return self._sample(self._known, xy, order=0)

    def meet(self, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Where straight rays through `points` (..., 3) meet the surface, nearest first."""
        rise = self.height_at(points) - points[..., 2]
        if self.is_level:
            return along_ray(points, slopes, rise)
        # The secant method. Plain iteration would diverge on ground steeper than the ray.
        last_rise, last_gap = np.zeros_like(rise), rise
        for _ in range(_ITERATIONS):
            reached = along_ray(points, slopes, rise)
            gap = self.height_at(reached) - reached[..., 2]
            if not (np.abs(gap) > _TOLERANCE * self.grid.cell_size).any():
                break
            moved = rise - last_rise
            rate = np.divide(last_gap - gap, moved, out=np.ones_like(gap), where=moved != 0)
            last_rise, last_gap = rise, gap
            rise = rise + gap / rate.clip(0.25, 8)
        return along_ray(points, slopes, rise)

    @cached_property
    def _filled(self) -> np.ndarray:
        void = np.isnan(self.heights)
        if not void.any():
            return self.heights
        nearest = ndimage.distance_transform_edt(void, return_distances=False, return_indices=True)
        return self.heights[tuple(nearest)]

    @cached_property
    def _known(self) -> np.ndarray:
        return ndimage.maximum_filter(np.isfinite(self.heights), 5)

    def _sample(self, values: np.ndarray, xy: np.ndarray, order: int) -> np.ndarray:
        col, row = self.grid.world_to_pixel(xy[..., 0], xy[..., 1])
        places = np.nan_to_num([row.ravel(), col.ravel()])
        kind = np.float64 if order else bool
        return ndimage.map_coordinates(values, places, kind, order, "nearest").reshape(row.shape)


def along_ray(points: np.ndarray, slopes: np.ndarray, rise: np.ndarray | float) -> np.ndarray:
    """Points (..., 3) moved up by `rise`, on rays with slopes (..., 2) of dx/dz and dy/dz."""
    direction = np.concatenate([slopes, np.ones_like(slopes[..., :1])], axis=-1)
    return points + direction * np.asarray(rise)[..., None]
