"""Signs that images are not the orthophotos they are said to be."""

import math

import numpy as np

from ...protocol.messages import UserError
from ..block.block import Block, Indices
from ..block.photos import Photos
from ..geometry.triangulation import parallax_rate, triangulate
from ..geometry.views import STEEPEST_SLOPE
from .frame_faults import wrong_crs
from .pair_ties import PairTies

_LARGEST_MARGIN = 0.005  # of a raw frame's pixels, that are empty
_LEAST_RELIEF_PX = 3  # of parallax, for a DEM's relief to be recognised
_LARGEST_REMAINDER = 0.4  # of the parallax, once that relief is taken from it
_LEAST_LEAN_PX = 1.5
_FEWEST_LEANING, _LEAST_LEANING_SHARE = 8, 0.05


def positions(block: Block) -> UserError | None:
    for photo in block.photos:
        if photo.view.position[2] <= photo.place[2]:
            return UserError(
                "cameras_too_low",
                "{file} puts the camera of {image} below the orthophotos' surface. Check the "
                "heights of both, and their units.",
                file=block.options.cameras,
                image=photo.image.source,
            )
        if not np.linalg.norm(photo.view.ray_slope(photo.place)) < STEEPEST_SLOPE:
            return wrong_crs(block, photo)
    return None


def hidden(block: Block, indices: Indices, found: PairTies) -> UserError | None:
    photos = block.both(indices)
    return (
        turned_like_frames(block, indices, found)
        or _relief_twice(block, photos, found)
        or _wrong_direction(photos, found)
    )


def turned_like_frames(block: Block, indices: Indices, found: PairTies) -> UserError | None:
    """Frames fill their rectangles, and each lies at its own angle on the map."""
    photos = block.both(indices)
    grids = [photo.image.grid for photo in photos if photo.image.grid]
    first, second = (math.atan2(grid.transform[4], grid.transform[1]) for grid in grids)
    if 0 in (first, second) or first == second:
        return None
    if any(np.isnan(photo.thumbnail()).mean() > _LARGEST_MARGIN for photo in photos):
        return None
    return UserError(
        "not_orthophotos",
        "{image} looks like a raw frame with a rough georeference, not like an orthophoto. Give "
        "--frames in place of --ortho-dem or --ortho-height.",
        image=photos[0].image.source,
    )


def _relief_twice(block: Block, photos: Photos, found: PairTies) -> UserError | None:
    """Images that were never projected on the DEM still hold its relief, which counts twice."""
    base = np.linalg.norm(parallax_rate(photos[0].view, photos[1].view, found.ground[0]))
    assert block.projection_surface is not None  # nosec B101
    expected = block.projection_surface.height_at(found.ground)
    surplus = found.ground[:, 2] - expected
    if _spread(expected) * base < _LEAST_RELIEF_PX * found.gsd:
        return None
    if _spread(surplus - expected) > _LARGEST_REMAINDER * _spread(surplus):
        return None
    return UserError(
        "not_orthophotos",
        "{image} was not projected on {dem}: it still shows all of that relief as parallax. Give "
        "--frames for raw frames, or --ortho-height for orthophotos on a level plane.",
        image=photos[0].image.source,
        dem=block.options.ortho_dem,
    )


def _wrong_direction(photos: Photos, found: PairTies) -> UserError | None:
    """The ground matches whatever the cameras are, but what stands on it leans along their base."""
    assert found.y_parallax is not None  # nosec B101
    views = photos[0].view, photos[1].view
    points, misses = triangulate(*views, found.seen)
    sideways = np.abs(misses - found.y_parallax.at(points))
    base = np.linalg.norm(parallax_rate(*views, points), axis=-1)
    raised = points[:, 2] - found.seen[0, :, 2]
    lean = np.hypot(sideways, base * raised)
    leaning = lean > _LEAST_LEAN_PX * found.gsd
    if (
        leaning.sum() < max(_FEWEST_LEANING, _LEAST_LEANING_SHARE * len(lean))
        or np.median(sideways[leaning] / lean[leaning]) < 0.5
    ):
        return None
    return UserError(
        "wrong_crs",
        "The parallax between {first} and {second} does not run along the line between their "
        "cameras. Check that the cameras are theirs, and their CRS.",
        first=photos[0].image.source,
        second=photos[1].image.source,
    )


def _spread(values: np.ndarray) -> float:
    return float(np.median(np.abs(values - np.median(values))))
