"""One tile of an orthophoto: each cell from the image that looks most steeply down on it.

Each image has a cost for each cell, and those near the lowest are blended. A cost depends on the
cell's close surroundings alone, so tiles leave no seams.
"""

import math
from collections.abc import Iterator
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
_WIDEST_DOUBT = 24  # pixels
_LONGEST_SHADOW = 1024  # cells of the DSM
_NODES = 17  # along a tile, at which rays are computed


class Source(NamedTuple):
    photo: Photo
    reduction: int
    penalty: float  # for pixels that are coarser than those of the other images
    gains: np.ndarray  # see `exposure`


class _Layer(NamedTuple):
    cells: np.ndarray  # flat indices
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

    def slopes(self, heights: np.ndarray) -> np.ndarray:
        """(2, row, col); NaN at and above the camera."""
        down, across = (_interpolation(side) for side in heights.shape)
        level = np.array([down @ part @ across.T for part in np.moveaxis(self.nodes, -1, 0)])
        depth = 1 - self.convergence * (heights - self.floor)
        return (level / np.where(depth > 0, depth, np.nan)).astype(np.float32)


def render(grid: Grid, surface: Surface, sources: list[Source]) -> np.ndarray | None:
    """(band, row, col), NaN where no image sees the surface; None if that is all of it."""
    cell = surface.raster.grid.cell_size
    doubt = min(math.ceil(_DOUBTFUL_CELLS * max(cell / grid.cell_size, 1)), _WIDEST_DOUBT)
    outer = grid.subgrid(grid.window.padded(doubt))
    heights = surface.heights_on(outer)
    if np.isnan(heights).all():
        return None
    lowest = np.full(heights.size, np.inf, np.float32)
    layers = list(_layers(outer, heights, surface, sources, doubt, lowest))
    if not layers:
        return None
    total, weight = np.zeros((heights.size, layers[0].values.shape[1])), np.zeros(heights.size)
    for cells, costs, values in layers:
        share = np.clip(1 - (costs - lowest[cells]) / _BLENDED, 0, 1)
        total[cells] += share[:, None] * values
        weight[cells] += share
    blend = total.T / np.where(weight > 0, weight, np.nan)
    return blend.reshape(-1, *outer.shape)[:, doubt:-doubt, doubt:-doubt].astype(np.float32)


def _layers(
    grid: Grid,
    heights: np.ndarray,
    surface: Surface,
    sources: list[Source],
    doubt: int,
    lowest: np.ndarray,
) -> Iterator[_Layer]:
    """Each image where it may be among the best. `lowest` follows the costs found so far."""
    if not (views := _views_of(grid, heights, sources)):
        return
    part, horizon = _horizon(grid, heights, surface, [rays for _, rays in views])
    points = np.dstack([*grid.centres(), heights])
    on_dsm = np.dstack([*part.world_to_pixel(*grid.centres()), heights / part.cell_size])
    for source, rays in views:
        slopes = rays.slopes(heights)
        tilts = np.hypot(*slopes)
        costs = np.where(tilts < STEEPEST_SLOPE, tilts + source.penalty, np.inf)
        if not (needed := costs < lowest.reshape(grid.shape) + _BLENDED).any():
            continue
        seen = ndimage.maximum_filter(needed, 2 * doubt + 1) & np.isfinite(costs)
        seen[seen] = horizon.sees(on_dsm[seen], slopes[:, seen].T * (1, -1))
        if not seen.any():
            continue
        image, pixels = source.photo.image, source.photo.project(points[seen], grid.cell_size)
        values = sample(image, pixels, source.reduction)
        is_shown = np.isfinite(values[:, 0])
        seen[seen] = is_shown
        pixels, values = pixels[is_shown], values[is_shown]

        clearance = ndimage.distance_transform_cdt(np.pad(seen | np.isnan(heights), 1))[1:-1, 1:-1]
        terms = terms_at(image, pixels)
        inset = (1 - np.abs(terms[:, 1:3]).max(axis=1, initial=0)) / 2
        own = costs[seen] + _BESIDE_HIDDEN * np.clip(1 - clearance[seen] / doubt, 0, 1)
        own += _AT_BORDER * np.clip(1 - inset / _BORDER_SHARE, 0, 1) ** 2
        cells, own = np.flatnonzero(seen), own.astype(np.float32)
        lowest[cells] = np.minimum(lowest[cells], own)
        kept = own < lowest[cells] + _BLENDED
        yield _Layer(cells[kept], own[kept], values[kept] * np.exp(terms[kept] @ source.gains))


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
    return np.clip(1 - np.abs(places[:, None] - np.arange(_NODES)), 0, 1)
