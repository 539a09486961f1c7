"""Cuts a pair's ground into tiles along its rows, and reads what one tile needs."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..block.pairs import Pair
from ..core.grid import Bounds, Grid, Window
from ..geometry.rectification import LEFT, RIGHT, Rectification, axes_at, nodes_of, window_around
from ..geometry.terrain import Terrain
from ..geometry.y_parallax import YParallax
from .tile import Side, Tile
from .trimming import trimmed

CONTEXT = 24  # pixels that the matcher sees beyond those that are kept
# Pixels of disparity beyond a tile's heights, for pits and masts that the coarse match missed.
_BELOW, _ABOVE = 12, 36
_POINTS_PER_CELL = 1.8  # each way: a turned lattice needs 1.42, and a back slope thins it out
_MOST_SUBDIVISIONS = 8
_SAMPLING = 16  # pixels round an extent, so that trimming cannot step over it
_CEILING = 0.5  # of the flying height; nothing is sought above it
_OBLIQUE = 1.0  # the slope of a ray, beyond which back slopes get too few points


@dataclass(frozen=True)
class TileExtent:
    """A tile's ground: a rectangle along the pair's axes, and heights from the seed surface."""

    bounds: Bounds
    lowest: float
    highest: float
    is_higher: bool = False  # it is searched for what rises above those heights


@dataclass(frozen=True, eq=False)
class LoadedTile:
    tile: Tile
    origin: np.ndarray  # of the tile's coordinates, on the map
    window: Window  # of its cells, in the lattice that it was loaded for


@dataclass(frozen=True, eq=False)
class PairGeometry:
    """A pair with all that is known of its geometry."""

    pair: Pair
    y_parallax: YParallax | None
    seed_surface: Terrain  # smooth; the ground on it has no disparity

    def to_axes(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the map to distances along and down the rows, from the pair's centre."""
        (ax, ay), (bx, by) = self._axes
        x, y = x - self.pair.centre[0], y - self.pair.centre[1]
        return x * ax + y * ay, x * bx + y * by

    def to_map(self, bounds: Bounds, count: int) -> np.ndarray:
        """A lattice (count, count, 2) over a rectangle along the axes."""
        left, bottom, right, top = bounds
        lattice = np.meshgrid(np.linspace(left, right, count), np.linspace(bottom, top, count))
        return np.dstack(lattice) @ self._axes + self.pair.centre[:2]

    @cached_property
    def _axes(self) -> np.ndarray:
        return axes_at(self.pair.views, self.pair.centre)

    @property
    def bounds(self) -> Bounds:
        """Of the pair's region, along the axes."""
        return Bounds.around(*self.to_axes(*np.concatenate(self.pair.region.rings()).T))

    def owns(self, extent: TileExtent, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each place belongs to one tile of a pair."""
        along, down = self.to_axes(x, y)
        left, bottom, right, top = extent.bounds
        return (left <= along) & (along < right) & (bottom <= down) & (down < top)

    def steeper_slope(self, points: np.ndarray) -> np.ndarray:
        """Of the two rays through each point (..., 3), the slope (..., 2) that leans more."""
        left, right = (view.ray_slope(points) for view in self.pair.views)
        return np.where((left**2 - right**2).sum(axis=-1, keepdims=True) > 0, left, right)

    def window(self, extent: TileExtent, lattice: Grid) -> Window:
        corners = self.to_map(extent.bounds, 2)
        return lattice.window_of(Bounds.around(*corners.T)).intersection(lattice.window)

    def squares(self, size: float) -> list[Bounds]:
        """Equal rectangles, no larger than `size`, that cover the region's bounds."""
        left, bottom, right, top = self.bounds
        cols, rows = (
            np.linspace(start, end, math.ceil((end - start) / size) + 1).tolist()
            for start, end in ((left, right), (bottom, top))
        )
        return [Bounds(a, c, b, d) for c, d in pairwise(rows) for a, b in pairwise(cols)]

    def load(
        self, extent: TileExtent, lattice: Grid, reduction: float = 1, colours: bool = False
    ) -> LoadedTile | None:
        """None if either image shows nothing there."""
        gsd = self.pair.gsd * reduction
        rim = min(0.71 * lattice.cell_size, 256 * gsd)  # the cells that straddle the edge
        ground = self.seed_surface.drape(self.to_map(extent.bounds.padded(rim), 25))
        origin = ground[12, 12]
        rectification = Rectification(
            self.pair.views, origin, gsd, self.seed_surface, self.y_parallax
        )
        search = self._search(rectification, ground, extent)
        if search is None:
            return None
        windows, disparities = search
        step = min(photo.node_step(gsd) for photo in self.pair.photos)
        sides, colour = [], None
        for side, photo in enumerate(self.pair.photos):
            nodes = rectification.to_ground(nodes_of(windows[side], step))
            pixels = photo.project(rectification.corrected(side, nodes), step * gsd)
            source = photo.window_for(pixels, step)
            grey = photo.read(source)
            if np.isnan(grey).all():
                return None
            sides.append(
                Side(grey, source.nodes, rectification.rays(side, nodes).astype(np.float32))
            )
            if colours and side == LEFT:
                colour = photo.image.read_colour(source.window, source.reduction)
        window = self.window(extent, lattice)
        is_oblique = reduction == 1 and (np.hypot(*self.steeper_slope(ground).T) > _OBLIQUE).any()
        tile = Tile(
            sides[LEFT],
            sides[RIGHT],
            windows[LEFT].shape,
            step,
            disparities,
            lattice.subgrid(window).shifted(-origin[0], -origin[1]),
            rectification.height_per_pixel,
            max(subdivisions(gsd, lattice.cell_size), 2 if is_oblique else 1),
            colour,
            has_fallback=reduction == 1 and not extent.is_higher,
            # Ground that the matcher fills in beneath a tower would outvote its top.
            floor=float(ground[..., 2].min() - origin[2] + extent.highest)
            if extent.is_higher
            else -math.inf,
        )
        wanted = replace(extent, bounds=extent.bounds.padded(rim + _SAMPLING * gsd))
        shown = trimmed(tile, lambda x, y: self.owns(wanted, x + origin[0], y + origin[1]))
        return LoadedTile(shown, origin, window) if shown else None

    def _search(
        self, rectification: Rectification, ground: np.ndarray, extent: TileExtent
    ) -> tuple[list[Window], tuple[int, int]] | None:
        """Equal windows that show the whole extent in each image, and their disparities."""
        camera_height = np.fmin.reduce([math.inf, *(view.position[2] for view in self.pair.views)])
        ceiling = _CEILING * (camera_height - ground[..., 2].max())
        is_higher = extent.is_higher
        heights = extent.lowest, 0 if is_higher else min(extent.highest, ceiling)
        points = ground + np.outer(heights, [0, 0, 1])[:, None, None]
        seen = [rectification.locate(side, points) for side in (LEFT, RIGHT)]
        left, right = (
            self._within_image(rectification, side, window_around(seen[side], CONTEXT))
            for side in (LEFT, RIGHT)
        )
        disparities = seen[LEFT][..., 0] - seen[RIGHT][..., 0] - (left.col - right.col)
        if left.is_empty or right.is_empty or np.isnan(disparities).all():
            return None
        left = replace(left, width=max(left.width, right.width))
        above = min(left.width, ceiling / rectification.height_per_pixel) if is_higher else _ABOVE
        search = (
            math.floor(np.nanmin(disparities)) - _BELOW,
            math.ceil(np.nanmax(disparities) + above),
        )
        return [left, replace(left, col=right.col)], search

    def _within_image(self, rectification: Rectification, side: int, window: Window) -> Window:
        """Under a low camera, the greatest heights sought appear far outside the frame."""
        photo, nodes = self.pair.photos[side], nodes_of(window, CONTEXT)
        pixels = photo.view.world_to_pixel(rectification.to_ground(nodes))
        is_inside = (np.abs(pixels - photo.middle) <= photo.middle).all(axis=-1)
        return window.intersection(window_around(nodes[is_inside], 2 * CONTEXT))


def subdivisions(gsd: float, cell_size: float) -> int:
    return min(math.ceil(_POINTS_PER_CELL * gsd / cell_size), _MOST_SUBDIVISIONS)
