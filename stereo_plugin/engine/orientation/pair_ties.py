"""Measures a pair from a few hundred tie points: where its ground is, and how well its rows fit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..block.footprints import STEEPEST_SLOPE
from ..block.pairs import LEAST_BASE
from ..block.photos import Photo, Photos
from ..core.grid import Window
from ..core.statistics import NMAD_PER_MAD, spread_out
from ..geometry.rectification import LEFT, RIGHT, Rectification, nodes_of, window_around
from ..geometry.terrain import Terrain
from ..geometry.ties import find_ties
from ..geometry.triangulation import parallax_rate, triangulate
from ..geometry.y_parallax import RowError

# Pixels across the row that are removed. A satellite's pointing error is a harmless shift, but an
# aircraft's larger errors come with as much along the row, where they falsify the heights.
LARGEST_ERROR, LARGEST_POINTING_ERROR = 6.0, 40.0

_FEWEST_TIES = 8
_SPOTS = 6, 16  # the fewest and most windows that are matched at full size
_SPOT = 96  # pixels each way
_STEP = 8


@dataclass(frozen=True, eq=False)
class Probe:
    ground: np.ndarray  # (n, 3): ties from the whole images, reduced
    seen: np.ndarray  # (2, n, 3): ties at full size, as a point on each of their rays
    pixel_size: float = math.nan
    row_error: RowError | None = None
    error_px: float = math.nan  # across the row, as delivered
    residual_px: float = math.nan  # after the row error is removed
    fits: bool = False
    has_base: bool = True


def probe(photos: Photos, height: float, downscale: int) -> Probe:
    """`height` is a guess at the ground's, which may be far off."""
    views = photos[LEFT].view, photos[RIGHT].view
    is_satellite = photos[LEFT].centre is None
    limit = LARGEST_POINTING_ERROR if is_satellite else LARGEST_ERROR
    coarseness = max(photo.thumbnail_reduction for photo in photos)
    seen = _sweep(photos, height, math.ceil(1.5 * limit * downscale / coarseness) + 2)
    angles = np.linalg.norm(
        views[RIGHT].ray_slope(seen[RIGHT]) - views[LEFT].ray_slope(seen[LEFT]), axis=-1
    )
    ground, misses = triangulate(*views, seen[:, angles > LEAST_BASE / 2])
    in_front = np.isfinite(parallax_rate(*views, ground)).all(axis=-1)
    ground, misses = ground[in_front], misses[in_front]
    if len(ground) < _FEWEST_TIES:
        are_parallel = np.sum(angles <= LEAST_BASE / 2) >= _FEWEST_TIES
        return Probe(ground[:0], seen[:, :0], has_base=not are_parallel)
    middle = np.median(ground, axis=0)
    pixel_size = downscale * max(view.pixel_size_at(middle) for view in views)
    room = np.prod(np.ptp(ground[:, :2], axis=0)) / (2 * _SPOT * pixel_size) ** 2
    spots = [
        _spot(photos, ground[index], misses[index] / pixel_size, pixel_size, coarseness)
        for index in sorted(spread_out(ground[:, :2], int(np.clip(room, *_SPOTS))))
    ]
    seen = np.concatenate(spots, axis=1)
    if seen.shape[1] < 2 * _FEWEST_TIES:
        return Probe(ground, seen[:, :0])
    points, misses = triangulate(*views, seen)
    row_error = RowError.fit(points, misses, pixel_size)
    if is_satellite:
        # Pointing errors are large, and the pairs of a triplet must stay together on the map.
        row_error = replace(row_error, left_share=0)
    modelled = row_error.at(points) / pixel_size
    residual = NMAD_PER_MAD * float(np.median(np.abs(misses / pixel_size - modelled)))
    error = float(np.sqrt(np.mean(modelled**2)))
    fits = error <= limit and residual <= 1 and row_error.twist <= 0.03
    return Probe(ground, seen, pixel_size, row_error, error, residual, fits)


def _sweep(photos: Photos, height: float, reach: int) -> np.ndarray:
    """Ties between thumbnails, sought along whole rows and `reach` rows to either side."""
    nothing = np.empty((2, 0, 3))
    views = photos[LEFT].view, photos[RIGHT].view
    shown = [_lattice(photo, height) for photo in photos]
    if not all(map(len, shown)):
        return nothing
    origin = np.mean([np.median(points, axis=0) for points in shown], axis=0)
    if not np.linalg.norm(parallax_rate(*views, origin)) > 1e-6:
        return nothing
    pixel_size = max(
        photo.thumbnail_reduction * photo.view.pixel_size_at(np.median(points, axis=0))
        for photo, points in zip(photos, shown, strict=True)
    )
    rectification = Rectification(views, origin, pixel_size, Terrain.level(height))
    left, right = (window_around(rectification.locate(side, shown[side])) for side in (LEFT, RIGHT))
    left = left.intersection(Window(left.col, right.row, left.width, right.height))
    if left.is_empty or right.is_empty or max(left.width, left.height, right.width) > 4000:
        return nothing
    right = Window(right.col, left.row - reach, right.width, left.height + 2 * reach)
    spacing = max(round(math.sqrt(left.width * left.height / 600)), 12)
    return _ties(photos, rectification, (left, right), spacing, from_thumbnails=True)


def _lattice(photo: Photo, height: float) -> np.ndarray:
    """Points (n, 3) that span an image, at one height."""
    shares = np.dstack(np.meshgrid(*[np.linspace(0, 2, 9)] * 2)).reshape(-1, 2)
    points = photo.view.pixel_to_world(shares * photo.middle, height)
    return points[np.linalg.norm(photo.view.ray_slope(points), axis=-1) < STEEPEST_SLOPE]


def _spot(
    photos: Photos, point: np.ndarray, miss_px: float, pixel_size: float, coarseness: float
) -> np.ndarray:
    views = photos[LEFT].view, photos[RIGHT].view
    rectification = Rectification(views, point, pixel_size, Terrain.level(point[2]))
    left = Window(-_SPOT // 2, -_SPOT // 2, _SPOT, _SPOT)
    # Rows further off show the roofs that lean across a base with the wrong direction.
    along, down = 32 + 2 * round(coarseness), 12 + round(coarseness / 2)
    right = Window(
        left.col - along, left.row - down - round(miss_px), _SPOT + 2 * along, _SPOT + 2 * down
    )
    return _ties(photos, rectification, (left, right), 20, from_thumbnails=False)


def _ties(
    photos: Photos,
    rectification: Rectification,
    windows: tuple[Window, Window],
    spacing: int,
    from_thumbnails: bool,
) -> np.ndarray:
    left, right = (
        _rectified(photo, rectification, window, from_thumbnails)
        for photo, window in zip(photos, windows, strict=True)
    )
    ties = find_ties(left, right, spacing).agreeing()
    corners = [[(window.col, window.row)] for window in windows]
    return rectification.to_ground(np.stack([ties.left, ties.right]) + corners)


def _rectified(
    photo: Photo, rectification: Rectification, window: Window, from_thumbnail: bool
) -> np.ndarray:
    ground = rectification.to_ground(nodes_of(window, _STEP))
    pixels = photo.project(ground, _STEP * rectification.pixel_size)
    if from_thumbnail:
        grey = photo.thumbnail()
        nodes = np.moveaxis((pixels + 0.5) / photo.thumbnail_reduction - 0.5, -1, 0)
    else:
        cut = photo.cut(pixels, _STEP)
        grey, nodes = photo.read(cut), cut.nodes
    for axis, size in enumerate(window.shape, 1):
        before, remainder = np.divmod(np.arange(size), _STEP)
        first, second = nodes.take(before, axis), nodes.take(before + (remainder > 0), axis)
        nodes = first + (second - first) * np.expand_dims(remainder / _STEP, 2 - axis)
    return ndimage.map_coordinates(grey, np.nan_to_num(nodes[::-1], nan=-9), order=1, cval=np.nan)
