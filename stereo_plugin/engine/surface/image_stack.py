"""Reads the images that show one window of the DSM, each with where it shows the ground."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..block.pairs import Pair
from ..core.grid import Grid
from ..geometry.rectification import axes_at, nodes_of
from ..geometry.triangulation import across
from ..geometry.views import at_height
from ..geometry.y_parallax import YParallax
from .sampling import ImageStack

_NODE_STEP = 8  # cells
_LEVEL_STEP = 24  # cells of height between the lattice's levels, if there are no more than
_MOST_LEVELS = 16
_OWN_WEIGHT = 0.03  # of where a pair puts an image, against where it puts one relative to the other


@dataclass(frozen=True, eq=False)
class AlignedPair:
    pair: Pair
    y_parallax: YParallax | None
    shift: float  # that was added to its heights


def read_images(
    pairs: Sequence[AlignedPair], grid: Grid, lowest: float, highest: float
) -> ImageStack:
    """The images of `pairs`, for the cells of `grid` at any height between the two given."""
    photos = {
        index: photo
        for each in pairs
        for index, photo in zip(each.pair.indices, each.pair.photos, strict=True)
    }
    of_pair = np.array([[list(photos).index(i) for i in each.pair.indices] for each in pairs])
    cell = grid.cell_size
    rise = _LEVEL_STEP * cell
    rise *= math.ceil((highest - lowest + cell) / rise / _MOST_LEVELS)
    levels = rise * np.arange(math.floor(lowest / rise), math.floor(highest / rise) + 2)
    cols, rows = np.moveaxis(nodes_of(grid.window.padded(1), _NODE_STEP) + 1, -1, 0)
    nodes = np.dstack(grid.pixel_to_world(cols, rows))
    middle = at_height(nodes, (lowest + highest) / 2)
    slopes = np.stack([photo.view.ray_slope(middle) for photo in photos.values()])
    offsets = _offsets(pairs, of_pair, middle, slopes)

    # Pixels are reduced to those that were matched, or to half a cell if that is larger.
    pixel = max(min(each.pair.gsd for each in pairs), cell / 2)
    greys, lattices = [], []
    for photo, offset in zip(photos.values(), offsets, strict=True):
        points = np.stack([at_height(nodes + offset, level) for level in levels])
        pixels = photo.project(points, _NODE_STEP * cell)
        pixels[(np.abs(pixels - photo.middle) > 2 * photo.middle + 64).any(axis=-1)] = np.nan
        step = max(round(_NODE_STEP * cell / pixel), 1)
        source = photo.window_for(pixels.reshape(-1, *pixels.shape[2:]), step)
        greys.append(photo.read(source))
        lattices.append(np.moveaxis(source.nodes, 0, -1).reshape(pixels.shape))
    stack = np.full((len(greys), *np.max([grey.shape for grey in greys], axis=0)), np.nan, "f4")
    for layer, grey in zip(stack, greys, strict=True):
        layer[: grey.shape[0], : grey.shape[1]] = grey
    per_cell = (slopes * (1 / cell, -1 / cell)).astype(np.float32)
    return ImageStack(
        stack, np.stack(lattices), per_cell, of_pair, _NODE_STEP, float(levels[0]), float(rise)
    )


def _offsets(
    pairs: Sequence[AlignedPair], of_pair: np.ndarray, ground: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Map shifts (image, ..., 2) that best repeat the pairs' y-parallax and height corrections."""
    unit = np.eye(len(slopes))
    design, wanted = [], []
    for each, images in zip(pairs, of_pair, strict=True):
        own = np.nan_to_num(slopes[images]) * each.shift
        if each.y_parallax:
            down = across(axes_at(each.pair.views, each.pair.centre)[0])
            miss = each.y_parallax.at(ground)[..., None] * down
            own += np.multiply.outer(np.arange(2) - each.y_parallax.left_share, miss)
        design += [unit[images[1]] - unit[images[0]], *_OWN_WEIGHT * unit[images]]
        wanted += [own[1] - own[0], *_OWN_WEIGHT * own]
    return np.einsum("ie,e...->i...", np.linalg.pinv(design), wanted)
