"""Mistakes in the orientation of raw frames, found by trying what else it could have meant."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import Message, UserError
from ..block.opening import Survey
from ..block.pairs import Indices
from ..block.photos import Photo, Photos
from ..core.cameras import RADIANS_PER
from ..formats.crs import transform_xy
from ..geometry.frame import FrameView, rotation_from
from ..geometry.triangulation import across, parallax_rate, triangulate
from .pair_ties import Probe, probe


def better_convention(
    job: SurveyJob, survey: Survey, indices: Indices, found: Probe, height: float
) -> UserError | None:
    """For a pair that does not fit: the reading of its orientation under which it would."""
    for photos, error in (*_other_units(job, survey, indices), *_other_axes(job, survey, indices)):
        trial = probe(photos, height, job.downscale)
        if trial.fits and trial.error_px < 3 and len(trial.ground) > 1.5 * len(found.ground):
            return error
        if trial.fits and trial.error_px < found.error_px / 3:
            return error
    return None


def better_unit(job: SurveyJob, survey: Survey, indices: Indices, found: Probe) -> UserError | None:
    """Small angles in the wrong unit pass for an orientation error, but are no such thing."""
    if survey.cameras is None or found.error_px < 0.5:
        return None
    pixels = _tie_pixels(survey.both(indices), found)
    for photos, error in _other_units(job, survey, indices):
        seen = [
            photo.view.pixel_to_world(own, points[:, 2])
            for photo, own, points in zip(photos, pixels, found.seen, strict=True)
        ]
        _, misses = triangulate(photos[0].view, photos[1].view, np.stack(seen))
        # An unstated unit has no benefit of the doubt.
        margin = 8 if survey.cameras.angle_unit_stated else 3
        if np.median(np.abs(misses)) / found.pixel_size < found.error_px / margin:
            return error
    return None


def georeference(survey: Survey, photos: Photos, found: Probe) -> UserError | None:
    """A frame's rough georeference agrees roughly with its camera; an orthophoto's does not."""
    placed = []
    for photo, pixels in zip(photos, _tie_pixels(photos, found), strict=True):
        if not (grid := photo.image.grid):
            return None
        xy = transform_xy(grid.crs, survey.crs, *grid.pixel_to_world(*pixels.T))
        placed.append(np.column_stack(xy))
    views = photos[0].view, photos[1].view
    points, _ = triangulate(*views, found.seen)
    normals = across(parallax_rate(*views, points))
    map_error = (
        np.median(np.abs(((placed[1] - placed[0]) * normals).sum(axis=1))) / found.pixel_size
    )
    # As complex numbers, the ratio holds the turn and the scale from georeference to camera.
    by_map, by_camera = placed[0] @ (1, 1j), points[:, :2] @ (1, 1j)
    spread = by_map - by_map.mean()
    mismatch = abs(np.vdot(spread, by_camera - by_camera.mean()) / np.vdot(spread, spread) - 1)
    map_fits_better = map_error < found.error_px / 3 - 0.1 or (map_error < 0.5 and mismatch > 0.05)
    if map_fits_better and all(map(is_north_up, photos)):
        return orthophotos(photos)
    grid, off = photos[0].image.grid, float(np.median(np.abs(by_map - by_camera)))
    size = np.hypot(*photos[0].middle) * views[0].pixel_size_at(np.median(points, axis=0))
    if grid and grid.crs and not off < size / 2:
        return UserError(
            "wrong_crs",
            "{image} is georeferenced {distance:.0f} map units from where its camera looks. If it "
            "is an orthophoto, give --ortho-dem or --ortho-height; if not, check the cameras' CRS.",
            image=photos[0].image.source,
            distance=off,
        )
    return None


def is_north_up(photo: Photo) -> bool:
    grid = photo.image.grid
    return grid is not None and grid.transform[2] == grid.transform[4] == 0 > grid.transform[5]


def orthophotos(photos: Photos) -> UserError:
    return UserError(
        "not_frames",
        "{first} and {second} do not fit their cameras as raw images, and look like orthophotos. "
        "Give --ortho-dem or --ortho-height in place of --frames.",
        first=photos[0].image.source,
        second=photos[1].image.source,
    )


def _tie_pixels(photos: Photos, found: Probe) -> list[np.ndarray]:
    return [photo.view.world_to_pixel(seen) for photo, seen in zip(photos, found.seen, strict=True)]


def _changed(photo: Photo, change: Callable[[FrameView], FrameView]) -> Photo:
    assert isinstance(photo.view, FrameView)  # nosec B101
    return replace(photo, view=change(photo.view))


def _other_units(
    job: SurveyJob, survey: Survey, indices: Indices
) -> Iterator[tuple[Photos, UserError]]:
    cameras = survey.cameras
    assert cameras is not None  # nosec B101

    def read_in(unit: str, index: int) -> Photo:
        rotation = rotation_from(*np.array(cameras.records[index].angles) * RADIANS_PER[unit])
        return _changed(survey.photos[index], lambda view: replace(view, rotation=rotation))

    for unit in [unit for unit in RADIANS_PER if unit != cameras.angle_unit]:
        error = UserError(
            "angle_unit",
            "The angles in {file} fit the images in {unit}, not in {used}. Give "
            "--angle-unit {unit}.",
            file=job.cameras,
            unit=unit,
            used=cameras.angle_unit,
        )
        yield (read_in(unit, indices[0]), read_in(unit, indices[1])), error


def _other_axes(
    job: SurveyJob, survey: Survey, indices: Indices
) -> Iterator[tuple[Photos, UserError]]:
    def turned(matrix: np.ndarray) -> Callable[[FrameView], FrameView]:
        return lambda view: replace(view, rotation=view.rotation @ matrix)

    changes = [
        (
            turned(rotation_from(0, 0, np.radians(degrees))),
            Message("{degrees} degrees are added to kappa", degrees=degrees),
        )
        for degrees in (90, 180, 270)
    ]
    changes += [
        (turned(np.diag([1, -1, 1])), Message("the images are flipped top to bottom")),
        (
            lambda view: replace(view, rotation=view.rotation.T),
            Message("the angles turn map axes into camera axes, and not the reverse"),
        ),
        (
            lambda view: replace(view, centre=view.centre[[1, 0, 2]]),
            Message("x and y are swapped"),
        ),
    ]
    first, second = survey.both(indices)
    for change, condition in changes:
        error = UserError(
            "angle_convention",
            "The cameras in {file} fit the images only if {condition}. Export the orientation "
            "again as omega, phi, kappa, for the images as they are.",
            file=job.cameras,
            condition=condition,
        )
        yield (_changed(first, change), _changed(second, change)), error
