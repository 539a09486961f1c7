"""Which pairs of images measure which ground."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...protocol.messages import UserError
from ..core.grid import Window
from ..formats.polygons import Polygons
from ..geometry.terrain import Terrain
from ..geometry.triangulation import parallax_rate
from ..geometry.views import View
from .block import Block, Indices
from .coverage import Candidate, Coverage
from .footprints import Footprints, polygons_from, trace
from .overlaps import Overlaps
from .photos import Photo, Photos

LEAST_BASE = 0.02  # to height; below it a pixel of parallax is over 50 pixels of height

_LONGEST_BASE = 1.0  # beyond it a pair is used only where there is no other
_NEARLY_BEST = 0.05  # of the best merit; insisting on the very best takes long in a large block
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


def choose_pairs(block: Block, placed: Footprints) -> list[Pair]:
    """The best pairs first, each where fewer than `max_pairs` measure already."""
    photos, footprints, ground = block.photos, placed.areas, placed.ground
    overlaps = Overlaps(footprints)
    candidates = list(_candidates(photos, overlaps, ground))
    _refuse_without_stereo(photos, candidates)
    pairs = []
    for chosen, window, needed in best_first(candidates, overlaps, block.options.max_pairs):
        (first, second), base = chosen.indices, chosen.base_to_height
        region = overlap = footprints[first].intersection(footprints[second])
        if needed.sum() < overlaps.common(first, second)[1].sum():
            grid = overlaps.grid.subgrid(window.padded(2))
            grown = ndimage.maximum_filter(np.pad(needed, 2), 5)
            region = region.intersection(polygons_from(trace(grown, grid), region.crs))
        region = block.area.part_of(region)
        if region.is_empty:
            continue
        centre = ground.drape(np.concatenate(region.rings()).mean(axis=0))
        both = photos[first], photos[second]
        share = overlap.area / min(footprints[first].area, footprints[second].area)
        gsd = block.options.downscale * max(photo.view.gsd_at(centre) for photo in both)
        pairs.append(Pair((first, second), both, region, centre, share, base, gsd))
    if not pairs:
        raise UserError(
            "no_overlap",
            "No two images overlap in the chosen area. Check the area and its CRS.",
        )
    return sorted(pairs, key=lambda pair: pair.indices)


def best_first(
    candidates: Sequence[Candidate], overlaps: Overlaps, max_pairs: int
) -> Iterator[tuple[Candidate, Window, np.ndarray]]:
    """Again and again the pair that adds most, with the cells of the overlaps that it measures."""
    coverage = Coverage(overlaps)
    # Merits only fall, so one that is still the best when renewed is the best of all.
    queue = sorted((-math.inf, each) for each in candidates if each.base_to_height >= LEAST_BASE)
    while queue:
        _, pair = heapq.heappop(queue)
        window, common = overlaps.common(*pair.indices)
        counts = coverage.counts[window.slices]
        needed = common & (counts < (max_pairs if pair.base_to_height <= _LONGEST_BASE else 1))
        if needed.sum() < _LEAST_NEW_SHARE * common.sum() and counts[common].all():
            continue
        # Rounded, so that equal pairs come in the same order on every machine.
        rank = -round(math.log(coverage.merit(pair, window, common)), 4)
        if queue and rank > queue[0][0] + _NEARLY_BEST:
            heapq.heappush(queue, (rank, pair))
        else:
            coverage.add(pair, window, needed)
            yield pair, window, needed


def _candidates(
    photos: Sequence[Photo], overlaps: Overlaps, ground: Terrain
) -> Iterator[Candidate]:
    for (first, second), share in overlaps.shares().items():
        window, common = overlaps.common(first, second)
        rows, cols = np.nonzero(common)
        middle = overlaps.grid.subgrid(window).pixel_to_world(cols.mean(), rows.mean())
        rate = parallax_rate(
            photos[first].view, photos[second].view, ground.drape(np.array(middle))
        )
        east, north = np.nan_to_num(rate).tolist()
        one, other = photos[first].image.taken, photos[second].image.taken
        days = abs(one - other).days if one and other else 0
        base = math.hypot(east, north), math.atan2(north, east)
        yield Candidate((first, second), share, *base, days)


def _refuse_without_stereo(photos: Sequence[Photo], candidates: list[Candidate]) -> None:
    if not candidates:
        raise UserError(
            "no_overlap",
            "{image} overlaps no other image, and neither do the rest. Choose images that show "
            "the same ground, and check their CRS.",
            image=photos[0].image.source,
        )
    if all(candidate.base_to_height < LEAST_BASE for candidate in candidates):
        widest = max(candidates, key=lambda candidate: candidate.share)
        raise no_base(*(photos[index] for index in widest.indices))


def no_base(first: Photo, second: Photo) -> UserError:
    return UserError(
        "no_base",
        "{first} and {second} were taken from almost the same place, so they show no heights. "
        "Check their cameras, or choose images that lie further apart.",
        first=first.image.source,
        second=second.image.source,
    )
