"""A tile's whole way from image windows to gridded heights, on arrays alone and on one device."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.grid import Grid
from ..geometry.triangulation import cross_rays
from ..matching.layers import resampled
from ..matching.matcher import Matcher, Matches
from .fallback import with_fallback
from .gridding import grid_points
from .hysteresis import DOUBTFUL, SAME_SURFACE, hysteresis_threshold


@dataclass(frozen=True, eq=False)
class Side:
    """One image of a tile. All arrays are float32; the nodes lie on the rectified tile."""

    image: np.ndarray  # a window of the source with a rim of NaN, which is no data
    pixels: np.ndarray  # (2, node rows, node cols): col and row in that window
    rays: np.ndarray  # (4, node rows, node cols), for `cross_rays`


class Section(NamedTuple):
    """Some rows of a tile that are matched at once."""

    rows: slice
    core: slice  # the rows whose matches are kept; the others are context
    left: slice  # columns, as many in each image
    right: slice


@dataclass(frozen=True, eq=False)
class Tile:
    """Its x, y and z count from an origin nearby, so that float32 is enough."""

    left: Side
    right: Side
    shape: tuple[int, int]  # rectified
    step: int  # pixels between nodes
    disparities: tuple[int, int]
    cells: Grid  # north-up
    height_per_pixel: float  # of disparity
    subdivisions: int = 1  # points per pixel each way, so that small cells get one too
    colours: np.ndarray | None = None  # uint8 (3, ...) like `left.image`, if points are wanted
    has_fallback: bool = True  # whether its holes are matched again at a coarser scale
    floor: float = -math.inf  # lower points are not gridded
    sections: tuple[Section, ...] = ()  # without any, all of it is matched

    @property
    def matched_sections(self) -> tuple[Section, ...]:
        return self.sections or (Section(*(slice(0, self.shape[axis]) for axis in (0, 0, 1, 1))),)


@dataclass(frozen=True, eq=False)
class Measurement:
    heights: Tensor  # on the tile's cells
    confidence: Tensor
    points: Tensor | None  # (6, rows, cols): x, y, z, red, green, blue of each rectified pixel

    def cpu(self) -> Measurement:
        points = None if self.points is None else self.points.cpu()
        return Measurement(self.heights.cpu(), self.confidence.cpu(), points)


def measure(tile: Tile, matcher: Matcher) -> Measurement:
    left, right = rectify(tile, matcher.device)
    matches = match_sections(tile, left, right, matcher)
    matches = Matches(hysteresis_threshold(*matches), matches.confidence)
    if tile.has_fallback:
        matches = with_fallback(matches, torch.stack([left, right]), tile.disparities, matcher)
    return to_surface(tile, *matches)


def match_sections(tile: Tile, left: Tensor, right: Tensor, matcher: Matcher) -> Matches:
    """The matches of the rectified images, doubtful ones included."""
    disparity, confidence = torch.full_like(left, torch.nan), torch.zeros_like(left)
    for rows, core, left_cols, right_cols in tile.matched_sections:
        shift = left_cols.start - right_cols.start
        found = matcher.match(
            left[rows, left_cols],
            right[rows, right_cols],
            (tile.disparities[0] - shift, tile.disparities[1] - shift),
            threshold=DOUBTFUL,
        )
        kept = slice(core.start - rows.start, core.stop - rows.start)
        disparity[core, left_cols] = found.disparity[kept] + shift
        confidence[core, left_cols] = found.confidence[kept]
    return Matches(disparity, confidence)


def rectify(tile: Tile, device: torch.device) -> tuple[Tensor, Tensor]:
    left, right = (
        _resample(side.image[None], side.pixels, tile, device)[0]
        for side in (tile.left, tile.right)
    )
    return left, right


def to_surface(tile: Tile, disparity: Tensor, confidence: Tensor) -> Measurement:
    factor = tile.subdivisions
    parts = []
    for _, rows, cols, _ in tile.matched_sections:
        fine = disparity[rows, cols]
        if factor > 1:
            fine = resampled(fine[None, None], [factor * side for side in fine.shape])[0, 0]
        places = _triangulate(tile, fine, factor, (rows.start, cols.start))
        parts.append(torch.stack([*places, _repeat(confidence[rows, cols], factor)]).flatten(1))
    x, y, z, confidence = torch.cat(parts, dim=1)
    del parts
    west, cell, _, north, _, _ = tile.cells.transform
    heights, mean_confidence = grid_points(
        torch.stack([(x - west) / cell, (north - y) / cell]),
        z.where(z > tile.floor, torch.nan),
        confidence,
        tile.cells.shape,
        SAME_SURFACE * tile.height_per_pixel,
    )
    if tile.colours is None:
        return Measurement(heights, mean_confidence, None)
    places = _triangulate(tile, disparity, 1, (0, 0))
    colours = _resample(tile.colours, tile.left.pixels, tile, disparity.device)
    return Measurement(heights, mean_confidence, torch.stack([*places, *colours]))


def _resample(image: np.ndarray, nodes: np.ndarray, tile: Tile, device: torch.device) -> Tensor:
    """(band, row, col) of the source as the rectified tile. NaN spreads to all that it touches."""
    places = torch.as_tensor(nodes, device=device)[None]
    size = [(count - 1) * tile.step + 1 for count in nodes.shape[1:]]
    places = functional.interpolate(places, size, mode="bilinear", align_corners=True)
    cols, rows = places[0, :, : tile.shape[0], : tile.shape[1]]
    layers = torch.as_tensor(image, device=device).float()
    soft = _sample(layers, cols, rows)
    if device.type == "mps":  # Apple's GPUs lack the bicubic kernel
        return soft
    sharp = _sample(layers, cols, rows, "bicubic")
    return sharp.where(sharp == sharp, soft)  # the smaller kernel reaches a pixel nearer the edge


def _sample(layers: Tensor, cols: Tensor, rows: Tensor, mode: str = "bilinear") -> Tensor:
    """Places outside take the edge, and NaN places the first pixel."""
    height, width = layers.shape[1:]
    places = torch.stack([cols * (2 / (width - 1)), rows * (2 / (height - 1))], dim=-1)
    places = (places.nan_to_num_(0) - 1).clamp_(-1, 1)
    return functional.grid_sample(layers[None], places[None], mode, align_corners=True)[0]


def _triangulate(
    tile: Tile, disparity: Tensor, factor: int, corner: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor]:
    """x, y and z for disparities from `corner` (row, col) on, with `factor` per pixel each way."""
    device = disparity.device
    rows, cols = torch.meshgrid(
        [
            (torch.arange(count, device=device) + 0.5) / factor - 0.5 + start
            for count, start in zip(disparity.shape, corner, strict=True)
        ],
        indexing="ij",
    )
    left, right = (
        _sample(torch.as_tensor(side.rays, device=device), at / tile.step, rows / tile.step)
        for side, at in ((tile.left, cols), (tile.right, cols - disparity))
    )
    x, y, z = cross_rays(left.unbind(), right.unbind())
    return x, y, torch.where(disparity.isnan(), torch.nan, z)


def _repeat(values: Tensor, factor: int) -> Tensor:
    height, width = values.shape
    repeated = values[:, None, :, None].expand(height, factor, width, factor)
    return repeated.reshape(height * factor, width * factor)
