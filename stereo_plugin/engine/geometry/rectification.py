"""True epipolar rows for any two views, sampled on a coarse grid of nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.grid import Window
from .terrain import Terrain, along_ray
from .triangulation import across, parallax_rate
from .views import View, at_height, times
from .y_parallax import YParallax

LEFT, RIGHT = 0, 1

_CONVERGENCE_REACH = (
    256  # pixels to either side of the origin, where the rows' convergence is measured
)
_NARROWEST = 0.3  # of the row spacing at the origin; nearer the epipole nothing is matched


@dataclass(frozen=True, eq=False)
class Rectification:
    """A plane of pixels (col, row), with (0, 0) at `origin`, that both images are resampled to.

    Its rows are epipolar lines, and ground on `seed_surface` has the same column in both images.
    """

    views: tuple[View, View]
    origin: np.ndarray
    gsd: float
    seed_surface: Terrain
    y_parallax: YParallax | None = None

    @cached_property
    def axes(self) -> np.ndarray:
        """The map directions (2, 2) in which columns and rows count up."""
        return axes_at(self.views, self.origin)

    @property
    def height_per_pixel(self) -> float:
        """The height that one pixel of disparity stands for."""
        return self.gsd / float(np.linalg.norm(parallax_rate(*self.views, self.origin)))

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        """The points (..., 3) of the seed surface that rectified pixels show."""
        along, down = np.moveaxis(pixels * self.gsd, -1, 0)
        offsets = times(np.stack([along, down * self._spacing(along)], axis=-1), self.axes)
        level = at_height(self.origin[:2] + offsets, self.origin[2])
        return level if self._is_flat else self.seed_surface.meet(level, self._upright(level))

    def locate(self, side: int, points: np.ndarray) -> np.ndarray:
        """Where points (..., 3) at any height appear in one rectified image."""
        ground = self.seed_surface.meet(points, self.views[side].ray_slope(points))
        level = along_ray(ground, self._upright(ground), self.origin[2] - ground[..., 2])
        along, down = np.moveaxis((level - self.origin)[..., :2] @ self.axes.T, -1, 0)
        return np.stack([along, down / self._spacing(along)], axis=-1) / self.gsd

    def corrected(self, side: int, ground: np.ndarray) -> np.ndarray:
        """Points of the seed surface, moved by one image's share of the y-parallax."""
        if self.y_parallax is None:
            return ground
        share = (side - self.y_parallax.left_share) * self.y_parallax.at(ground)
        return ground + share[..., None] * (*across(self.axes[0]), 0)

    def rays(self, side: int, ground: np.ndarray) -> np.ndarray:
        """One image's rays (4, ...) through points of the seed surface, counted from `origin`."""
        slopes = self.views[side].ray_slope(ground)
        local = ground - self.origin
        starts = local[..., :2] - slopes * local[..., 2:]
        return np.moveaxis(np.concatenate([starts, slopes], axis=-1), -1, 0)

    @property
    def _is_flat(self) -> bool:
        return self.seed_surface.is_level and self.seed_surface.heights.item() == self.origin[2]

    @cached_property
    def _convergence(self) -> float:
        """Rows meet where the base line meets the plane: at minus the inverse of this."""
        reach = _CONVERGENCE_REACH * self.gsd
        beside = self.origin + np.outer([reach, -reach], [*self.axes[1], 0])
        along, down = self.axes @ parallax_rate(*self.views, beside).T
        return float(np.subtract(*(down / along)) / (2 * reach))

    def _spacing(self, along: np.ndarray) -> np.ndarray:
        spacing = 1 + self._convergence * along
        return np.where(spacing > _NARROWEST, spacing, np.nan)

    def _upright(self, points: np.ndarray) -> np.ndarray:
        """The slope of the steepest line in each point's epipolar plane."""
        left, right = (view.ray_slope(points) for view in self.views)
        normal = across(right - left)
        return normal * (left * normal).sum(axis=-1, keepdims=True)


def axes_at(views: tuple[View, View], point: np.ndarray) -> np.ndarray:
    """Along the rows, so that disparity grows with height, and a quarter turn clockwise."""
    up = across(parallax_rate(*views, point))
    return np.array([-across(up), -up])


def nodes_of(window: Window, step: int) -> np.ndarray:
    """Every `step`th pixel (rows, cols, 2), from a window's first one to its last or beyond."""
    cols = window.col + np.arange(0, window.width + step - 1, step)
    rows = window.row + np.arange(0, window.height + step - 1, step)
    return np.dstack(np.meshgrid(cols, rows)).astype(np.float64)


def window_around(pixels: np.ndarray, margin: int = 0) -> Window:
    """The smallest window that holds pixels (..., 2); empty if all are NaN."""
    placed = pixels[np.isfinite(pixels).all(axis=-1)]
    if not len(placed):
        return Window(0, 0, 0, 0)
    first, last = np.floor(placed.min(axis=0)), np.ceil(placed.max(axis=0))
    return Window(*map(int, first), *map(int, last - first + 1)).padded(margin)
