"""Recognises mosaics and true orthophotos, which hold no parallax."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np
from scipy import ndimage

from ...protocol.messages import UserError
from ..core.grid import Grid, Window
from ..formats.crs import transform_bounds, transform_xy
from ..formats.images import Image
from ..geometry.rectification import window_around
from ..geometry.ties import Ties, find_ties

_PAIRS_COMPARED = 4
_REACH = 8  # pixels of parallax that each level of the comparison looks for, down the image
_LEAST_PARALLAX = 0.4  # pixels
_FEWEST_TIES = 20  # for a comparison to count
_LEAST_MATCHED = 0.3  # of the points tried, in two copies of one picture
_OVERVIEW, _SAMPLE = 640, 160  # pixels along the longer side of what is compared
_MOST_SEARCHED = 500  # images, for overlapping ones


def refuse_mosaics(images: Sequence[Image]) -> None:
    """Raises if, wherever the images overlap on the map, they show everything at the same place."""
    compared = []
    for first, second, window in islice(_overlaps(images), _PAIRS_COMPARED):
        levels = []
        for ties in _comparisons(first, second, window):
            if _shows_parallax(ties):
                return
            levels.append(ties)
        if sum(len(ties.left) for ties in levels) >= _FEWEST_TIES:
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
    for pair in combinations(range(min(len(images), _MOST_SEARCHED)), 2):
        common = bounds[pair[0]].intersection(bounds[pair[1]])
        if not common.is_empty:
            first, second = (images[index] for index in sorted(pair, key=lambda i: -sizes[i]))
            grid = _grid(first)
            window = grid.window_of(transform_bounds(crs, grid.crs, common))
            yield first, second, window.intersection(grid.window)


def _comparisons(first: Image, second: Image, window: Window) -> Iterator[Ties]:
    """Samples at full size show small parallax, and the whole overlap, reduced, rare or large."""
    longest = max(window.width, window.height)
    if longest > _OVERVIEW:
        corners = np.meshgrid(
            np.linspace(window.col, window.col + window.width - _SAMPLE, 5, dtype=int)[1:-1],
            np.linspace(window.row, window.row + window.height - _SAMPLE, 5, dtype=int)[1:-1],
        )
        for col, row in np.reshape(corners, (2, -1)).T.tolist():
            yield _compare(first, second, Window(col, row, _SAMPLE, _SAMPLE), 1)
    for size in (_OVERVIEW, _SAMPLE):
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
    if ties.tried >= _FEWEST_TIES and len(ties.left) < _LEAST_MATCHED * ties.tried:
        return True  # whatever these are, they are not the same picture
    moved = np.linalg.norm(ties.right - ties.left, axis=1) > _LEAST_PARALLAX
    # Wrong ties move too, but not together.
    together = Ties(ties.left[moved], ties.right[moved], ties.tried).agreeing()
    return len(together.left) > max(2, 0.01 * len(ties.left))
