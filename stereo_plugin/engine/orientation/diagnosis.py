"""Why cameras and images do not fit, in terms that the analyst can act on."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import UserError
from ..block.footprints import STEEPEST_SLOPE
from ..block.opening import Kind, Survey
from ..block.pairs import Indices, no_base
from ..block.photos import Photo
from ..formats import crs as systems
from ..geometry.terrain import Terrain
from . import frame_faults, ortho_faults
from .pair_ties import Probe

_REGION_MARGIN = 5  # degrees beyond a CRS's stated area, in which it is still used


def check_positions(job: SurveyJob, survey: Survey) -> None:
    """Refuses cameras that cannot have been where their file puts them."""
    placed = [(photo, photo.centre) for photo in survey.photos if photo.centre is not None]
    if survey.kind is Kind.FRAMES:
        centres = np.array([centre[:2] for _, centre in placed])
        are_degrees = np.abs(centres).max() <= 180 and 0 < np.ptp(centres, axis=0).max() < 0.2
        x, y = np.median(centres, axis=0)
        if are_degrees or not systems.is_in_region(survey.crs, x, y, _REGION_MARGIN):
            raise _wrong_crs(job, survey, *placed[0])
    elif survey.surface is not None:
        for photo, centre in placed:
            middle = photo.view.pixel_to_ground(photo.middle, survey.surface)
            if centre[2] <= middle[2]:
                raise UserError(
                    "cameras_too_low",
                    "{file} puts the camera of {image} below the orthophotos' surface. Check the "
                    "heights of both, and their units.",
                    file=job.cameras,
                    image=photo.image.source,
                )
            if not np.linalg.norm(photo.view.ray_slope(middle)) < STEEPEST_SLOPE:
                raise _wrong_crs(job, survey, photo, centre)


def shared_cause(
    job: SurveyJob, survey: Survey, indices: Indices, found: Probe, height: float
) -> UserError | None:
    """A mistake about the whole survey that would explain why this pair does not fit."""
    if survey.kind is Kind.FRAMES and found.has_base:
        return frame_faults.better_convention(job, survey, indices, found, height)
    if survey.kind is Kind.ORTHOPHOTOS:
        return ortho_faults.turned_like_frames(survey.both(indices))
    return None


def misfit(survey: Survey, indices: Indices, found: Probe) -> UserError:
    """What is wrong with this pair, if nothing is wrong with the whole survey."""
    photos = survey.both(indices)
    for photo in photos:
        grey = photo.thumbnail()
        if np.isnan(grey).all() or np.nanmin(grey) == np.nanmax(grey):
            return UserError(
                "blank_image", "{image} is blank. Leave it out.", image=photo.image.source
            )
    if not found.has_base:
        return no_base(*photos)
    if survey.kind is not Kind.ORTHOPHOTOS and all(map(frame_faults.is_north_up, photos)):
        return frame_faults.orthophotos(photos)
    first, second = (Path(photo.image.source).name for photo in photos)
    if found.row_error is None:
        return UserError(
            "no_overlap",
            "{first} and {second} have nothing in common where their cameras say they should. "
            "Check that they overlap, and that the cameras and the focal length are theirs.",
            first=first,
            second=second,
        )
    return UserError(
        "cameras_misfit",
        "The cameras of {first} and {second} miss each other by {error:.1f} px, too much to be "
        "removed. Check the orientation, its CRS, the focal length and the lens distortion.",
        first=first,
        second=second,
        error=float(np.hypot(found.error_px, found.residual_px)),
    )


def hidden_fault(
    job: SurveyJob, survey: Survey, indices: Indices, found: Probe, ground: Terrain
) -> UserError | None:
    """A mistake that leaves this pair's rows almost right, and its heights wrong."""
    photos = survey.both(indices)
    if survey.kind is Kind.ORTHOPHOTOS:
        return (
            ortho_faults.turned_like_frames(photos)
            or ortho_faults.relief_twice(job, photos, found, ground)
            or ortho_faults.wrong_direction(photos, found)
        )
    if survey.kind is Kind.FRAMES:
        return frame_faults.better_unit(job, survey, indices, found) or frame_faults.georeference(
            survey, photos, found
        )
    return None


def _wrong_crs(job: SurveyJob, survey: Survey, photo: Photo, centre: np.ndarray) -> UserError:
    return UserError(
        "wrong_crs",
        "In {crs}, {file} puts the camera of {image} at {x:.0f}, {y:.0f}, which cannot be right. "
        "Give the cameras' CRS with --crs, and check that x and y are not swapped.",
        crs=systems.crs_name(survey.crs),
        file=job.cameras,
        image=photo.image.source,
        x=float(centre[0]),
        y=float(centre[1]),
    )
