"""What kind of images a job has, and whether they hold any parallax."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import UserError
from ..core.grid import Grid, Window
from ..formats.crs import transform_bounds, transform_xy
from ..formats.images import Image, list_images, open_image
from ..geometry.rectification import window_around
from ..geometry.ties import Ties, find_ties
from .opening import Kind, absolute

MOST_IMAGES = 20_000

_FEWEST_PIXELS = 64  # each way, after downscaling
_PAIRS_COMPARED = 4
_REACH = 8  # pixels of parallax that each level of the comparison looks for, down the image
_LEAST_PARALLAX = 0.4  # pixels


def open_images(job: SurveyJob) -> list[Image]:
    """In the order of their names, so that the order in which they were given does not matter."""
    sources = {absolute(source) for source in list_images(job.images)}
    if job.ortho_dem:
        sources.discard(absolute(job.ortho_dem))  # it may lie in the images' folder
    if not 2 <= len(sources) <= MOST_IMAGES:
        raise UserError(
            "image_count",
            "Stereo takes from 2 to {most} different images, and here are {count}. Choose images "
            "that overlap.",
            most=MOST_IMAGES,
            count=len(sources),
        )
    images = [open_image(source) for source in sorted(sources, key=lambda s: (Path(s).name, s))]
    most = max(1, *(min(image.width, image.height) // _FEWEST_PIXELS for image in images))
    if job.downscale > most:
        raise UserError(
            "bad_option",
            "Reduced {factor} times, these images are too small to match. Give --downscale "
            "{most} at most.",
            factor=job.downscale,
            most=most,
        )
    return images


def kind_of(job: SurveyJob, images: Sequence[Image]) -> Kind:
    claims = [bool(job.ortho_dem), job.ortho_height is not None, job.frames]
    if sum(claims) > 1:
        raise UserError("bad_option", "Give only one of --ortho-dem, --ortho-height and --frames.")
    placed = [image for image in images if image.grid]
    has_rpcs = all(image.rpc for image in images)
    if len(placed) == len(images) and not job.frames:
        refuse_mosaics(images)
    if not (job.cameras or has_rpcs) and any(image.rpc for image in images):
        raise UserError(
            "mixed_images",
            "{image} has no RPCs, unlike other images here. Leave it out, or copy its RPC file.",
            image=next(image.source for image in images if not image.rpc),
        )
    if not (job.cameras or has_rpcs):
        raise UserError(
            "no_cameras",
            "Parallax becomes height only through the places that the images were taken from. "
            "Give the orientation file with --cameras.",
        )
    if claims[0] or claims[1]:
        if len(placed) < len(images):
            raise UserError(
                "not_orthophotos",
                "{image} has no place on the map, so it is no orthophoto. For raw images, leave "
                "out --ortho-dem and --ortho-height.",
                image=next(image.source for image in images if not image.grid),
            )
        return Kind.ORTHOPHOTOS
    if placed and not job.frames:
        raise UserError(
            "kind_unclear",
            "{image} is georeferenced. If it is an orthophoto, give the surface it was projected "
            "on with --ortho-dem or --ortho-height; if it is a raw image, give --frames.",
            image=placed[0].source,
        )
    return Kind.FRAMES if job.cameras else Kind.SATELLITE


def refuse_mosaics(images: Sequence[Image]) -> None:
    """Raises if, wherever the images overlap on the map, they show everything at the same place."""
    compared = []
    for first, second, window in islice(_overlaps(images), _PAIRS_COMPARED):
        levels = []
        for ties in _comparisons(first, second, window):
            if _shows_parallax(ties):
                return
            levels.append(ties)
        if sum(len(ties.left) for ties in levels) >= 20:
            compared.append((first, second))
    if compared:
        raise UserError(
            "mosaic",
            "{first} and {second} show everything at the same place, as parts of a mosaic or true "
            "orthophotos do, so they hold no heights. Ask the supplier for one orthophoto per "
            "frame, or for the raw frames.",
            first=compared[0][0].source,
            second=compared[0][1].source,
        )


def _grid(image: Image) -> Grid:
    assert image.grid is not None  # nosec B101
    return image.grid


def _overlaps(images: Sequence[Image]) -> Iterator[tuple[Image, Image, Window]]:
    """Two images, the coarser first, and the window of that one in which they overlap."""
    crs = _grid(images[0]).crs
    bounds = [transform_bounds(_grid(image).crs, crs, _grid(image).bounds) for image in images]
    sizes = [(b.right - b.left) / image.width for b, image in zip(bounds, images, strict=True)]
    for pair in combinations(range(min(len(images), 500)), 2):
        common = bounds[pair[0]].intersection(bounds[pair[1]])
        if not common.is_empty:
            first, second = (images[index] for index in sorted(pair, key=lambda i: -sizes[i]))
            grid = _grid(first)
            window = grid.window_of(transform_bounds(crs, grid.crs, common))
            yield first, second, window.intersection(grid.window)


def _comparisons(first: Image, second: Image, window: Window) -> Iterator[Ties]:
    """Samples at full size show small parallax, and the whole overlap, reduced, rare or large."""
    longest = max(window.width, window.height)
    if longest > 640:
        corners = np.meshgrid(
            np.linspace(window.col, window.col + window.width - 160, 5, dtype=int)[1:-1],
            np.linspace(window.row, window.row + window.height - 160, 5, dtype=int)[1:-1],
        )
        for col, row in np.reshape(corners, (2, -1)).T.tolist():
            yield _compare(first, second, Window(col, row, 160, 160), 1)
    for size in (640, 160):
        factor = math.ceil(longest / size)
        reduced = (side // factor for side in (window.col, window.row, window.width, window.height))
        yield _compare(first, second, Window(*reduced), factor)


def _compare(first: Image, second: Image, window: Window, factor: int) -> Ties:
    """Ties from a reduced window of `first` to `second`, both in that window's pixels."""
    tall = Window(window.col, window.row - _REACH, window.width, window.height + 2 * _REACH)
    grid, other = _grid(first).downscaled(factor).subgrid(tall), _grid(second)
    pixels = np.dstack(other.world_to_pixel(*transform_xy(grid.crs, other.crs, *grid.centres())))
    stride = np.linalg.norm(pixels[1, 0] - pixels[0, 0])
    reduction = max(int(np.nan_to_num(stride) + 0.35), 1)
    pixels = (pixels + 0.5) / reduction - 0.5
    needed = window_around(pixels, 1)
    places = np.nan_to_num(pixels - (needed.col, needed.row)).T[::-1].swapaxes(1, 2)
    partner = ndimage.map_coordinates(second.read_grey(needed, reduction), places, order=1)
    ties = find_ties(first.read_grey(window, factor), partner, 16 if window.width < 200 else 24)
    return Ties(ties.left, ties.right - (0, _REACH), ties.tried)


def _shows_parallax(ties: Ties) -> bool:
    if ties.tried >= 20 and len(ties.left) < 0.3 * ties.tried:
        return True  # whatever these are, they are not the same picture
    moved = np.linalg.norm(ties.right - ties.left, axis=1) > _LEAST_PARALLAX
    # Wrong ties move too, but not together.
    together = Ties(ties.left[moved], ties.right[moved], ties.tried).agreeing()
    return len(together.left) > max(2, 0.01 * len(ties.left))
