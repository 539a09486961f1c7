"""Which pairs of images measure which ground."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...protocol.messages import UserError
from ..formats.polygons import Polygons
from ..geometry.terrain import Terrain
from ..geometry.triangulation import parallax_rate
from ..geometry.views import View
from .block import Block, Indices
from .footprints import Footprints, polygons_from, trace
from .overlaps import Overlaps
from .photos import Photo, Photos

LEAST_BASE = 0.02  # to height; below it a pixel of parallax is over 50 pixels of height

_BEST_BASE = 0.3  # longer bases measure more finely, but hide more and match worse
_LONGEST_BASE = 1.0  # beyond it a pair is used only where there is no other
_LEAST_NEW_SHARE = 0.2  # of its overlap, that a pair must add to where others measure already


@dataclass(frozen=True, eq=False)
class Pair:
    indices: Indices
    photos: Photos
    region: Polygons  # the ground that it measures
    centre: np.ndarray  # of the region
    overlap: float  # the share of the smaller footprint
    base_to_height: float
    gsd: float  # the ground sample distance of the coarser image, after downscaling

    @property
    def views(self) -> tuple[View, View]:
        return self.photos[0].view, self.photos[1].view

    @property
    def height_per_pixel(self) -> float:
        return self.gsd / self.base_to_height

    @property
    def names(self) -> dict[str, str]:
        return {"left": self.photos[0].image.name, "right": self.photos[1].image.name}


class _Candidate(NamedTuple):
    merit: float
    indices: Indices
    base_to_height: float


def choose_pairs(block: Block, placed: Footprints) -> list[Pair]:
    """The best pairs first, each where fewer than `max_pairs` measure already."""
    photos, footprints, ground = block.photos, placed.areas, placed.ground
    max_pairs, downscale = block.options.max_pairs, block.options.downscale
    overlaps = Overlaps(footprints)
    candidates = sorted(_candidates(photos, overlaps, ground), reverse=True)
    _refuse_without_stereo(photos, candidates)
    coverage = np.zeros(overlaps.grid.shape, np.uint8)
    pairs = []
    for _, (first, second), base in candidates:
        window, common = overlaps.common(first, second)
        counts = coverage[window.slices]
        needed = common & (counts < (max_pairs if base <= _LONGEST_BASE else 1))
        is_worth_it = needed.sum() >= _LEAST_NEW_SHARE * common.sum() or (counts[common] == 0).any()
        if base < LEAST_BASE or not is_worth_it:
            continue
        counts += needed
        region = overlap = footprints[first].intersection(footprints[second])
        if needed.sum() < common.sum():
            grid = overlaps.grid.subgrid(window.padded(2))
            grown = ndimage.maximum_filter(np.pad(needed, 2), 5)
            region = region.intersection(polygons_from(trace(grown, grid), region.crs))
        region = block.area.part_of(region)
        if region.is_empty:
            continue
        centre = ground.drape(np.concatenate(region.rings()).mean(axis=0))
        both = photos[first], photos[second]
        share = overlap.area / min(footprints[first].area, footprints[second].area)
        gsd = downscale * max(photo.view.gsd_at(centre) for photo in both)
        pairs.append(Pair((first, second), both, region, centre, share, base, gsd))
    if not pairs:
        raise UserError(
            "no_overlap",
            "No two images overlap in the chosen area. Check the area and its CRS.",
        )
    return sorted(pairs, key=lambda pair: pair.indices)


def _candidates(
    photos: Sequence[Photo], overlaps: Overlaps, ground: Terrain
) -> Iterator[_Candidate]:
    for (first, second), share in overlaps.shares().items():
        window, common = overlaps.common(first, second)
        rows, cols = np.nonzero(common)
        middle = overlaps.grid.subgrid(window).pixel_to_world(cols.mean(), rows.mean())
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
