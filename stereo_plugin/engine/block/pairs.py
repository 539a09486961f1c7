"""Which pairs of images measure which ground."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...protocol.messages import UserError
from ..core.grid import Bounds, Grid, Window
from ..formats.polygons import Polygons
from ..geometry.terrain import Terrain
from ..geometry.triangulation import parallax_rate
from ..geometry.views import View
from .footprints import Wanted, polygons_from, trace
from .photos import Photo, Photos

LEAST_BASE = 0.02  # to height; below it a pixel of parallax is over 50 pixels of height

_BEST_BASE = 0.3  # longer bases measure more finely, but hide more and match worse
_LONGEST_BASE = 1.0  # beyond it a pair is used only where there is no other
_CELLS_PER_IMAGE = 48
_MOST_CELLS = 8192  # along the survey

Indices = tuple[int, int]  # of two images in their survey


@dataclass(frozen=True, eq=False)
class Pair:
    indices: Indices
    photos: Photos
    region: Polygons  # what it is to measure
    centre: np.ndarray  # of that, on the ground
    overlap: float  # the share of the smaller footprint
    base_to_height: float
    pixel_size: float  # of the coarser image, after downscaling

    @property
    def views(self) -> tuple[View, View]:
        return self.photos[0].view, self.photos[1].view

    @property
    def height_per_pixel(self) -> float:
        return self.pixel_size / self.base_to_height

    @property
    def names(self) -> dict[str, str]:
        return {"left": self.photos[0].image.name, "right": self.photos[1].image.name}


class _Candidate(NamedTuple):
    merit: float
    indices: Indices
    base_to_height: float


def choose_pairs(
    photos: Sequence[Photo],
    footprints: Sequence[Polygons],
    ground: Terrain,
    wanted: Wanted,
    max_pairs: int,
    downscale: int,
) -> list[Pair]:
    """The best pairs first, each where fewer than `max_pairs` measure already."""
    board = _Board(footprints)
    candidates = sorted(_candidates(photos, board, ground), reverse=True)
    _refuse_without_stereo(photos, candidates)
    coverage = np.zeros(board.grid.shape, np.uint8)
    pairs = []
    for _, (first, second), base in candidates:
        window, common = board.common(first, second)
        counts = coverage[window.slices]
        needed = common & (counts < (max_pairs if base <= _LONGEST_BASE else 1))
        is_worth_it = needed.sum() >= common.sum() / 5 or (counts[common] == 0).any()
        if base < LEAST_BASE or not is_worth_it:
            continue
        counts += needed
        region = overlap = footprints[first].intersection(footprints[second])
        if needed.sum() < common.sum():
            grid = board.grid.subgrid(window.padded(2))
            grown = ndimage.maximum_filter(np.pad(needed, 2), 5)
            region = region.intersection(polygons_from(trace(grown, grid), region.crs))
        region = wanted.part_of(region)
        if region.is_empty:
            continue
        centre = ground.drape(np.concatenate(region.rings()).mean(axis=0))
        both = photos[first], photos[second]
        share = overlap.area / min(footprints[first].area, footprints[second].area)
        pixel_size = downscale * max(photo.view.pixel_size_at(centre) for photo in both)
        pairs.append(Pair((first, second), both, region, centre, share, base, pixel_size))
    if not pairs:
        raise UserError(
            "no_overlap",
            "No two images overlap in the chosen area. Check the area and its CRS.",
        )
    return sorted(pairs, key=lambda pair: pair.indices)


class _Board:
    """The footprints as masks on one coarse grid, where overlaps cost next to nothing."""

    def __init__(self, footprints: Sequence[Polygons]) -> None:
        shown = {index: area for index, area in enumerate(footprints) if not area.is_empty}
        extents = [area.bounds for area in shown.values()] or [Bounds(0, 0, 1, 1)]
        left, bottom, right, top = bounds = reduce(Bounds.union, extents)
        typical = float(np.median([min(b.right - b.left, b.top - b.bottom) for b in extents]))
        cell_size = max(typical / _CELLS_PER_IMAGE, max(right - left, top - bottom) / _MOST_CELLS)
        self.grid = Grid.covering(bounds, cell_size)
        self.windows = {index: self.grid.window_of(area.bounds) for index, area in shown.items()}
        self.masks = {i: shown[i].mask(self.grid.subgrid(w)) for i, w in self.windows.items()}

    def neighbours(self) -> Iterator[tuple[int, int]]:
        indices = np.array(list(self.windows), int)
        starts = np.array([(w.col, w.row) for w in self.windows.values()])
        ends = starts + [(w.width, w.height) for w in self.windows.values()]
        for place, index in enumerate(indices.tolist()):
            meets = ((starts < ends[place]) & (ends > starts[place])).all(axis=1)
            yield from ((index, other) for other in indices[meets & (indices > index)].tolist())

    def common(self, first: int, second: int) -> tuple[Window, np.ndarray]:
        window = self.windows[first].intersection(self.windows[second])
        one, other = (
            self.masks[index][window.relative_to(self.windows[index]).slices]
            for index in (first, second)
        )
        return window, one & other


def _candidates(photos: Sequence[Photo], board: _Board, ground: Terrain) -> Iterator[_Candidate]:
    for first, second in board.neighbours():
        window, common = board.common(first, second)
        rows, cols = np.nonzero(common)
        share = len(rows) / max(min(board.masks[first].sum(), board.masks[second].sum()), 1)
        if share < 0.02:
            continue
        middle = board.grid.subgrid(window).pixel_to_world(cols.mean(), rows.mean())
        rate = parallax_rate(
            photos[first].view, photos[second].view, ground.drape(np.array(middle))
        )
        base = float(np.nan_to_num(np.linalg.norm(rate)))
        fitness = math.exp(-(math.log(max(base, 1e-6) / _BEST_BASE) ** 2))
        yield _Candidate(round(share * fitness, 6), (first, second), base)


def _refuse_without_stereo(photos: Sequence[Photo], candidates: list[_Candidate]) -> None:
    if not candidates:
        raise UserError(
            "no_overlap",
            "{image} overlaps no other image, and neither do the rest. Choose images that show "
            "the same ground, and check their CRS.",
            image=photos[0].image.source,
        )
    if all(candidate.base_to_height < LEAST_BASE for candidate in candidates):
        raise no_base(*(photos[index] for index in candidates[0].indices))


def no_base(first: Photo, second: Photo) -> UserError:
    return UserError(
        "no_base",
        "{first} and {second} were taken from almost the same place, so they show no heights. "
        "Check their cameras, or choose images that lie further apart.",
        first=first.image.source,
        second=second.image.source,
    )
