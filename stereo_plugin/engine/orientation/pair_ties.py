"""A few hundred tie points of a pair, which give its rough ground and its y-parallax."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..block.pairs import LEAST_BASE
from ..block.photos import Photo, Photos
from ..core.grid import Window
from ..core.statistics import NMAD_PER_MAD, spread_out
from ..geometry.rectification import LEFT, RIGHT, Rectification, window_around
from ..geometry.terrain import Terrain
from ..geometry.triangulation import parallax_rate, triangulate
from ..geometry.views import STEEPEST_SLOPE
from ..geometry.y_parallax import YParallax
from .tie_search import tie_points

_FEWEST_TIES = 8
_SPOTS = 6, 16  # the fewest and most windows that are matched at full size
_SPOT = 96  # pixels each way
_LARGEST_RESIDUAL_PX = 1.0  # of y-parallax, after its smooth part is removed
_LARGEST_TWIST = 0.03  # radians
_LARGEST_SWEEP = 4000  # pixels each way; beyond it the cameras look nearly level
_SWEEP_TIES = 600
WIDEST_REACH = 96  # pixels of a thumbnail
_NARROW_REACH = 10  # rows, that are all searched at once
_CLOSEST_TIES = 8  # pixels


@dataclass(frozen=True, eq=False)
class PairTies:
    start_height: float  # the guess at the ground from which they were sought
    ground: np.ndarray  # (n, 3): ties from the whole images, reduced
    seen: np.ndarray  # (2, n, 3): ties at full size, as a point on each of their rays
    gsd: float = math.nan
    y_parallax: YParallax | None = None
    error_px: float = math.nan  # y-parallax, as delivered
    residual_px: float = math.nan  # after its smooth part is removed
    fits: bool = False
    has_base: bool = True


def measure_ties(photos: Photos, height: float, downscale: int) -> PairTies:
    """`height` is a guess at the ground's, which may be far off."""
    views = photos[LEFT].view, photos[RIGHT].view
    limit, left_share = views[LEFT].pointing
    reduction = max(photo.thumbnail_reduction for photo in photos)
    seen = _sweep(photos, height, math.ceil(1.5 * limit * downscale / reduction) + 2)
    angles = np.linalg.norm(
        views[RIGHT].ray_slope(seen[RIGHT]) - views[LEFT].ray_slope(seen[LEFT]), axis=-1
    )
    ground, misses = triangulate(*views, seen[:, angles > LEAST_BASE / 2])
    in_front = np.isfinite(parallax_rate(*views, ground)).all(axis=-1)
    ground, misses = ground[in_front], misses[in_front]
    if len(ground) < _FEWEST_TIES:
        are_parallel = np.sum(angles <= LEAST_BASE / 2) >= _FEWEST_TIES
        return PairTies(height, ground[:0], seen[:, :0], has_base=not are_parallel)
    middle = np.median(ground, axis=0)
    gsd = downscale * max(view.gsd_at(middle) for view in views)
    room = np.prod(np.ptp(ground[:, :2], axis=0)) / (2 * _SPOT * gsd) ** 2
    spots = [
        _spot(photos, ground[index], misses[index] / gsd, gsd, reduction)
        for index in sorted(spread_out(ground[:, :2], int(np.clip(room, *_SPOTS))))
    ]
    seen = np.concatenate(spots, axis=1)
    if seen.shape[1] < 2 * _FEWEST_TIES:
        return PairTies(height, ground, seen[:, :0])
    points, misses = triangulate(*views, seen)
    y_parallax = replace(YParallax.fit(points, misses, gsd), left_share=left_share)
    modelled = y_parallax.at(points) / gsd
    residual = NMAD_PER_MAD * float(np.median(np.abs(misses / gsd - modelled)))
    error = float(np.sqrt(np.mean(modelled**2)))
    fits = (
        error <= limit and residual <= _LARGEST_RESIDUAL_PX and y_parallax.twist <= _LARGEST_TWIST
    )
    return PairTies(height, ground, seen, gsd, y_parallax, error, residual, fits)


def rough_ground(photos: Photos, height: float) -> np.ndarray:
    """Points (n, 3) of the ground, even where the cameras are degrees off."""
    seen = _sweep(photos, height, WIDEST_REACH)
    ground, _ = triangulate(photos[LEFT].view, photos[RIGHT].view, seen)
    return ground[np.isfinite(parallax_rate(photos[LEFT].view, photos[RIGHT].view, ground)).all(-1)]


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
    gsd = max(
        photo.thumbnail_reduction * photo.view.gsd_at(np.median(points, axis=0))
        for photo, points in zip(photos, shown, strict=True)
    )
    rectification = Rectification(views, origin, gsd, Terrain.level(height))
    left, right = (window_around(rectification.locate(side, shown[side])) for side in (LEFT, RIGHT))
    left = left.intersection(Window(left.col, right.row, left.width, right.height))
    if (
        left.is_empty
        or right.is_empty
        or max(left.width, left.height, right.width) > _LARGEST_SWEEP
    ):
        return nothing
    spacing = max(round(math.sqrt(left.width * left.height / _SWEEP_TIES)), 12)

    def search(spacing: int, down: int, reach: int) -> np.ndarray:
        rows = Window(right.col, left.row + down - reach, right.width, left.height + 2 * reach)
        return tie_points(photos, rectification, (left, rows), spacing, from_thumbnails=True)

    down = 0
    # A few ties tell in which of many rows to seek the rest.
    if reach > _NARROW_REACH:
        few = search(3 * spacing, 0, reach)
        if few.shape[1] >= 2 * _FEWEST_TIES:
            left_rows, right_rows = (rectification.locate(s, few[s])[:, 1] for s in (LEFT, RIGHT))
            misses = right_rows - left_rows
            down = round(np.median(misses))
            reach = min(reach, math.ceil(2 * np.abs(misses - down).max()) + 2)
    seen = search(spacing, down, reach)
    if seen.shape[1] >= _FEWEST_TIES:
        return seen
    # The points are spread over the whole image, so a narrow overlap gets few of them.
    return search(max(spacing // 3, _CLOSEST_TIES), down, reach)


def _lattice(photo: Photo, height: float) -> np.ndarray:
    """Points (n, 3) that span an image, at one height."""
    shares = np.dstack(np.meshgrid(*[np.linspace(0, 2, 9)] * 2)).reshape(-1, 2)
    points = photo.view.pixel_to_world(shares * photo.middle, height)
    return points[np.linalg.norm(photo.view.ray_slope(points), axis=-1) < STEEPEST_SLOPE]


def _spot(
    photos: Photos, point: np.ndarray, miss_px: float, gsd: float, reduction: float
) -> np.ndarray:
    views = photos[LEFT].view, photos[RIGHT].view
    rectification = Rectification(views, point, gsd, Terrain.level(point[2]))
    left = Window(-_SPOT // 2, -_SPOT // 2, _SPOT, _SPOT)
    # Rows further off show the roofs that lean across a base with the wrong direction.
    along, down = 32 + 2 * round(reduction), 12 + round(reduction / 2)
    right = Window(
        left.col - along, left.row - down - round(miss_px), _SPOT + 2 * along, _SPOT + 2 * down
    )
    return tie_points(photos, rectification, (left, right), 20)
