"""Signs that images are not the orthophotos they are said to be."""

from __future__ import annotations

import math

import numpy as np

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import UserError
from ..block.photos import Photos
from ..geometry.terrain import Terrain
from ..geometry.triangulation import parallax_rate, triangulate
from .pair_ties import Probe


def turned_like_frames(photos: Photos) -> UserError | None:
    """Frames fill their rectangles, and each lies at its own angle on the map."""
    grids = [photo.image.grid for photo in photos if photo.image.grid]
    first, second = (math.atan2(grid.transform[4], grid.transform[1]) for grid in grids)
    if 0 in (first, second) or first == second:
        return None
    if any(np.isnan(photo.thumbnail()).mean() > 0.005 for photo in photos):
        return None
    return UserError(
        "not_orthophotos",
        "{image} looks like a raw frame with a rough georeference, not like an orthophoto. Give "
        "--frames in place of --ortho-dem or --ortho-height.",
        image=photos[0].image.source,
    )


def relief_twice(job: SurveyJob, photos: Photos, found: Probe, dem: Terrain) -> UserError | None:
    """Images that were never projected on the DEM still hold its relief, which counts twice."""
    base = np.linalg.norm(parallax_rate(photos[0].view, photos[1].view, found.ground[0]))
    expected = dem.height_at(found.ground)
    surplus = found.ground[:, 2] - expected
    if _spread(expected) * base < 3 * found.pixel_size:
        return None
    if _spread(surplus - expected) > 0.4 * _spread(surplus):
        return None
    return UserError(
        "not_orthophotos",
        "{image} was not projected on {dem}: it still shows all of that relief as parallax. Give "
        "--frames for raw frames, or --ortho-height for orthophotos on a level plane.",
        image=photos[0].image.source,
        dem=job.ortho_dem,
    )


def wrong_direction(photos: Photos, found: Probe) -> UserError | None:
    """The ground matches whatever the cameras are, but what stands on it leans along their base."""
    assert found.row_error is not None  # nosec B101
    views = photos[0].view, photos[1].view
    points, misses = triangulate(*views, found.seen)
    sideways = np.abs(misses - found.row_error.at(points))
    base = np.linalg.norm(parallax_rate(*views, points), axis=-1)
    raised = points[:, 2] - found.seen[0, :, 2]
    lean = np.hypot(sideways, base * raised)
    leaning = lean > 1.5 * found.pixel_size
    if (
        leaning.sum() < max(8, 0.05 * len(lean))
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
