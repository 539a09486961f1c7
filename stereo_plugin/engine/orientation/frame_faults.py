"""Mistakes in the orientation of raw frames, found by trying what else it could have meant."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from ...protocol.messages import Message, UserError
from ..block.block import Block, Indices
from ..block.photos import Photo, Photos
from ..core.cameras import RADIANS_PER
from ..formats.crs import crs_name, is_in_region, transform_xy
from ..geometry.frame import FrameView, rotation_from
from ..geometry.triangulation import across, parallax_rate, triangulate
from .pair_ties import PairTies, measure_ties

_REGION_MARGIN = 5  # degrees beyond a CRS's stated area, in which it is still used
_WIDEST_DEGREES = 0.2  # a block this small in map units is in longitude and latitude
_GOOD_FIT_PX, _CLOSE_FIT_PX = 3, 0.5  # of y-parallax
_CLEAR_GAIN = 3  # times less y-parallax
_CLEAR_GAIN_IF_STATED = 8  # over an angle unit that the file or the analyst states
_MORE_TIES = 1.5
_LARGEST_MISMATCH = 0.05  # of turn and scale, between a frame's georeference and its camera


def positions(block: Block) -> UserError | None:
    centres = np.array([photo.view.position[:2] for photo in block.photos])
    spread = np.ptp(centres, axis=0).max()
    are_degrees = np.abs(centres).max() <= 180 and 0 < spread < _WIDEST_DEGREES
    x, y = np.median(centres, axis=0)
    if are_degrees or not is_in_region(block.crs, x, y, _REGION_MARGIN):
        return wrong_crs(block, block.photos[0])
    return None


def wrong_crs(block: Block, photo: Photo) -> UserError:
    return UserError(
        "wrong_crs",
        "In {crs}, {file} puts the camera of {image} at {x:.0f}, {y:.0f}, which cannot be right. "
        "Give the cameras' CRS with --crs, and check that x and y are not swapped.",
        crs=crs_name(block.crs),
        file=block.options.cameras,
        image=photo.image.source,
        x=float(photo.view.position[0]),
        y=float(photo.view.position[1]),
    )


def hidden(block: Block, indices: Indices, found: PairTies) -> UserError | None:
    return _better_unit(block, indices, found) or _georeference(block, block.both(indices), found)


def better_convention(block: Block, indices: Indices, found: PairTies) -> UserError | None:
    """For a pair that does not fit: the reading of its orientation under which it would."""
    if not found.has_base:
        return None
    for photos, error in (*_other_units(block, indices), *_other_axes(block, indices)):
        trial = measure_ties(photos, found.start_height, block.options.downscale)
        has_more = len(trial.ground) > _MORE_TIES * len(found.ground)
        is_good = trial.error_px < _GOOD_FIT_PX and has_more
        if trial.fits and (is_good or trial.error_px < found.error_px / _CLEAR_GAIN):
            return error
    return None


def _better_unit(block: Block, indices: Indices, found: PairTies) -> UserError | None:
    """Small angles in the wrong unit pass for an orientation error, but are no such thing."""
    if block.cameras is None or found.error_px < _CLOSE_FIT_PX:
        return None
    pixels = _tie_pixels(block.both(indices), found)
    for photos, error in _other_units(block, indices):
        seen = [
            photo.view.pixel_to_world(own, points[:, 2])
            for photo, own, points in zip(photos, pixels, found.seen, strict=True)
        ]
        _, misses = triangulate(photos[0].view, photos[1].view, np.stack(seen))
        margin = _CLEAR_GAIN_IF_STATED if block.cameras.angle_unit_stated else _CLEAR_GAIN
        if np.median(np.abs(misses)) / found.gsd < found.error_px / margin:
            return error
    return None


def _georeference(block: Block, photos: Photos, found: PairTies) -> UserError | None:
    """A frame's rough georeference agrees roughly with its camera; an orthophoto's does not."""
    placed = []
    for photo, pixels in zip(photos, _tie_pixels(photos, found), strict=True):
        if not (grid := photo.image.grid):
            return None
        xy = transform_xy(grid.crs, block.crs, *grid.pixel_to_world(*pixels.T))
        placed.append(np.column_stack(xy))
    views = photos[0].view, photos[1].view
    points, _ = triangulate(*views, found.seen)
    normals = across(parallax_rate(*views, points))
    map_error = np.median(np.abs(((placed[1] - placed[0]) * normals).sum(axis=1))) / found.gsd
    # As complex numbers, the ratio holds the turn and the scale from georeference to camera.
    by_map, by_camera = placed[0] @ (1, 1j), points[:, :2] @ (1, 1j)
    spread = by_map - by_map.mean()
    mismatch = abs(np.vdot(spread, by_camera - by_camera.mean()) / np.vdot(spread, spread) - 1)
    is_turned = map_error < _CLOSE_FIT_PX and mismatch > _LARGEST_MISMATCH
    map_fits_better = is_turned or map_error < found.error_px / _CLEAR_GAIN - 0.1
    if map_fits_better and all(map(is_north_up, photos)):
        return not_frames(photos)
    grid, off = photos[0].image.grid, float(np.median(np.abs(by_map - by_camera)))
    size = np.hypot(*photos[0].middle) * views[0].gsd_at(np.median(points, axis=0))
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


def not_frames(photos: Photos) -> UserError:
    return UserError(
        "not_frames",
        "{first} and {second} do not fit their cameras as raw images, and look like orthophotos. "
        "Give --ortho-dem or --ortho-height in place of --frames.",
        first=photos[0].image.source,
        second=photos[1].image.source,
    )


def _tie_pixels(photos: Photos, found: PairTies) -> list[np.ndarray]:
    return [photo.view.world_to_pixel(seen) for photo, seen in zip(photos, found.seen, strict=True)]


def _changed(photo: Photo, change: Callable[[FrameView], FrameView]) -> Photo:
    return replace(photo, view=change(cast(FrameView, photo.view)))


def _other_units(block: Block, indices: Indices) -> Iterator[tuple[Photos, UserError]]:
    cameras = block.cameras
    assert cameras is not None  # nosec B101

    def read_in(unit: str, index: int) -> Photo:
        rotation = rotation_from(*np.array(cameras.records[index].angles) * RADIANS_PER[unit])
        return _changed(block.photos[index], lambda view: replace(view, rotation=rotation))

    for unit in [unit for unit in RADIANS_PER if unit != cameras.angle_unit]:
        error = UserError(
            "angle_unit",
            "The angles in {file} fit the images in {unit}, not in {used}. Give "
            "--angle-unit {unit}.",
            file=block.options.cameras,
            unit=unit,
            used=cameras.angle_unit,
        )
        yield (read_in(unit, indices[0]), read_in(unit, indices[1])), error


def _other_axes(block: Block, indices: Indices) -> Iterator[tuple[Photos, UserError]]:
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
    first, second = block.both(indices)
    for change, condition in changes:
        error = UserError(
            "angle_convention",
            "The cameras in {file} fit the images only if {condition}. Export the orientation "
            "again as omega, phi, kappa, for the images as they are.",
            file=block.options.cameras,
            condition=condition,
        )
        yield (_changed(first, change), _changed(second, change)), error
