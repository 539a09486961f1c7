"""One tile of an orthophoto: each cell from the image that looks most steeply down on it.

Each image has a cost for each cell, and those near the lowest are blended. A cost depends on the
cell's close surroundings alone, so tiles leave no seams.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...block.photos import Photo
from ...core.grid import Grid
from ...geometry.views import STEEPEST_SLOPE, at_height
from .exposure import terms_at
from .sampling import sample
from .surface import Surface
from .visibility import Horizon

# A cost is the tangent of the ray's angle from the vertical, plus these penalties.
_BLENDED = 0.02  # above the lowest cost
_AT_BORDER, _BORDER_SHARE = 0.5, 0.05  # of an image, along its sides
_BESIDE_HIDDEN, _DOUBTFUL_CELLS = 1.0, 3  # of the DSM, by which its walls may be misplaced
_MOST_TRIES = 3  # images, to find one that sees a cell clear of what is hidden
_WIDEST_DOUBT = 24  # pixels
_LONGEST_SHADOW = 1024  # cells of the DSM
_NODES = 17  # along a tile, at which rays are computed

Cells = tuple[np.ndarray, np.ndarray]  # rows and columns


class Source(NamedTuple):
    photo: Photo
    reduction: int
    penalty: float  # for pixels that are coarser than those of the other images
    gains: np.ndarray  # see `exposure`


class _Layer(NamedTuple):
    cells: Cells
    costs: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class _Rays:
    """Those of one image through a tile, from its nodes at the `floor`."""

    nodes: np.ndarray  # (row, col, 2): dx/dz and dy/dz
    floor: float
    convergence: float  # the inverse of the height above the floor at which they meet

    @classmethod
    def of(cls, photo: Photo, xy: np.ndarray, floor: float, step: float) -> "_Rays":
        low, high = (photo.view.ray_slope(at_height(xy, z)) for z in (floor, floor + step))
        ratio = np.linalg.norm(low) / np.linalg.norm(high) if high.any() else 1
        return cls(low, floor, float(1 - ratio) / step)

    def level_slopes(self, shape: tuple[int, int]) -> np.ndarray:
        """(2, row, col) at the floor."""
        down, across = map(_interpolation, shape)
        return down @ np.moveaxis(self.nodes, -1, 0).astype(np.float32) @ across.T

    def stretch(self, heights: np.ndarray) -> np.ndarray:
        """Of those slopes, at `heights`; NaN at and above the camera."""
        depth = 1 - self.convergence * (heights - self.floor)
        return 1 / np.where(depth > 0, depth, np.float32("nan"))


def render(grid: Grid, surface: Surface, sources: list[Source]) -> np.ndarray | None:
    """(band, row, col), NaN where no image sees the surface; None if that is all of it."""
    cell = surface.raster.grid.cell_size
    doubt = min(math.ceil(_DOUBTFUL_CELLS * max(cell / grid.cell_size, 1)), _WIDEST_DOUBT)
    outer = grid.subgrid(grid.window.padded(doubt))
    heights = surface.heights_on(outer)
    if np.isnan(heights).all():
        return None
    if not (views := _views_of(outer, heights, sources)):
        return None
    tile = _Tile(
        outer, heights, doubt, *_horizon(outer, heights, surface, [rays for _, rays in views])
    )
    for source, rays in views:
        tile.add(source, rays)
    return tile.blend()[:, doubt:-doubt, doubt:-doubt] if tile.layers else None


class _Tile:
    def __init__(
        self, grid: Grid, heights: np.ndarray, doubt: int, dsm: Grid, horizon: Horizon
    ) -> None:
        self._grid, self._heights, self._doubt = grid, heights, doubt
        self._dsm, self._horizon = dsm, horizon
        self.layers: list[_Layer] = []
        self._lowest = np.full(grid.shape, np.inf, np.float32)
        self._lowest_doubtful = self._lowest.copy()  # without the penalty beside hidden cells
        self._tries = np.zeros(grid.shape, np.int32)

    def add(self, source: Source, rays: _Rays) -> None:
        """Reads the image where it may be among the best."""
        slopes = rays.level_slopes(self._grid.shape) * rays.stretch(self._heights)
        costs = np.sqrt(slopes[0] ** 2 + slopes[1] ** 2)
        is_usable = costs < STEEPEST_SLOPE
        costs += source.penalty
        to_beat = np.where(self._tries < _MOST_TRIES, self._lowest, self._lowest_doubtful)
        if not (needed := is_usable & (costs < to_beat + _BLENDED)).any():
            return
        rows, cols = np.nonzero(self._widened(needed) & is_usable)
        points = np.column_stack(
            [*self._grid.pixel_to_world(cols, rows), self._heights[rows, cols]]
        )
        on_dsm = [*self._dsm.world_to_pixel(*points.T[:2]), points[:, 2] / self._dsm.cell_size]
        seen = self._horizon.sees(np.column_stack(on_dsm), slopes[:, rows, cols].T * (1, -1))
        if not (seen & needed[rows, cols]).any():
            return
        pixels = source.photo.project(points[seen], self._grid.cell_size)
        values = sample(source.photo.image, pixels, source.reduction)
        is_shown = np.isfinite(values[:, 0])
        if is_shown.any():
            cells = rows[seen][is_shown], cols[seen][is_shown]
            terms = terms_at(source.photo.image, pixels[is_shown])
            balanced = values[is_shown] * np.exp(terms @ source.gains, dtype=np.float32)
            inset = (1 - np.maximum(np.abs(terms[:, 1]), np.abs(terms[:, 2]))) / 2
            border = _AT_BORDER * np.clip(1 - inset / _BORDER_SHARE, 0, 1) ** 2
            self._keep(cells, costs[cells] + border, balanced, needed[cells])

    def blend(self) -> np.ndarray:
        total = np.zeros((self.layers[0].values.shape[1], *self._grid.shape), np.float32)
        weight = np.zeros(self._grid.shape, np.float32)
        for cells, costs, values in self.layers:
            share = np.clip(1 - (costs - self._lowest[cells]) / _BLENDED, 0, 1)
            total[(slice(None), *cells)] += share * values.T
            weight[cells] += share
        return total / np.where(weight > 0, weight, np.float32("nan"))

    def _widened(self, cells: np.ndarray) -> np.ndarray:
        return ndimage.maximum_filter(cells, 2 * self._doubt + 1)

    def _keep(
        self, cells: Cells, costs: np.ndarray, values: np.ndarray, needed: np.ndarray
    ) -> None:
        shown = np.isnan(self._heights)
        shown[cells] = True
        clearance = ndimage.distance_transform_cdt(np.pad(shown, 1))[1:-1, 1:-1][cells][needed]
        cells, costs = (cells[0][needed], cells[1][needed]), costs[needed]
        self._lowest_doubtful[cells] = np.minimum(self._lowest_doubtful[cells], costs)
        costs = costs + _BESIDE_HIDDEN * np.clip(1 - clearance / self._doubt, 0, 1)
        self._lowest[cells] = np.minimum(self._lowest[cells], costs)
        self._tries[cells] += 1
        kept = costs < self._lowest[cells] + _BLENDED
        self.layers.append(
            _Layer((cells[0][kept], cells[1][kept]), costs[kept], values[needed][kept])
        )


def _views_of(grid: Grid, heights: np.ndarray, sources: list[Source]) -> list[tuple[Source, _Rays]]:
    """The images that may show some of the tile, the cheapest first."""
    rows, cols = (np.linspace(0, side - 1, _NODES) for side in grid.shape)
    xy = np.dstack(grid.pixel_to_world(cols, rows[:, None]))
    floor, top, views = float(np.nanmin(heights)), float(np.nanmax(heights)), []
    for source in sources:
        photo = source.photo
        pixels = np.array([photo.view.world_to_pixel(at_height(xy, z)) for z in (floor, top)])
        pixels = pixels[np.isfinite(pixels).all(axis=-1)]
        size = photo.image.width, photo.image.height
        if (pixels > 0).any(axis=0).all() and (pixels < size).any(axis=0).all():
            views.append((source, _Rays.of(photo, xy, floor, grid.cell_size)))
    views = [(source, rays) for source, rays in views if np.isfinite(rays.nodes).all()]
    return sorted(views, key=lambda view: np.hypot(*view[1].nodes.T).mean() + view[0].penalty)


def _horizon(
    grid: Grid, heights: np.ndarray, surface: Surface, rays: list[_Rays]
) -> tuple[Grid, Horizon]:
    """Of the part of the surface that may stand between the tile and a camera."""
    own = surface.raster.grid
    window = own.window_of(grid.bounds)
    rise = max(surface.ceiling(window) - np.nanmin(heights), 0) / own.cell_size
    slope = min(max(np.abs(each.nodes).max() for each in rays), STEEPEST_SLOPE)
    window = window.padded(min(math.ceil(rise * slope), _LONGEST_SHADOW)).intersection(own.window)
    return own.subgrid(window), Horizon(surface.raster.read(window) / own.cell_size)


def _interpolation(count: int) -> np.ndarray:
    """(count, nodes): linear weights."""
    places = np.linspace(0, _NODES - 1, count)
    return np.clip(1 - np.abs(places[:, None] - np.arange(_NODES)), 0, 1).astype(np.float32)
