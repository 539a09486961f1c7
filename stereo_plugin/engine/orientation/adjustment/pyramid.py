"""Tie points from coarse to fine. Each level corrects the cameras that the next one searches by."""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ...block.block import Block
from ...block.footprints import footprints_on
from ...block.overlaps import Overlaps
from ...core.calls import Caller
from ...formats.crs import metres_per_unit
from ...formats.polygons import Polygons
from ...geometry.terrain import Terrain
from ..neighbours import first_trials
from ..pair_ties import WIDEST_REACH, rough_ground
from ..placement import PlacedBlock, is_small
from .bundle import BlockBundle
from .tracks import Search, TieTracks, images_at, measure_tracks

FEWEST_TIES = 12  # of an image
_COARSE_SITES, _FINE_SITES = 3.5, 6  # along the shorter side of an image
_COARSE_SIDES = 64, 160  # pixels
_FINE = Search(reduction=1, side=64, spacing=14, reaches=(14,))
_LEVEL_RATIO = 4
_COARSE_SCALES = (64, 32, 16, 8, 4, 2, 1, 1)  # pixels, for Cauchy's loss
_FINE_SCALES = (4, 2, 1, 0.5, 0.5)
_FEWEST_SITES = 4  # at which an image was sought, to say that it does not match
_GROUND_TRIALS = 4


@dataclass(frozen=True, eq=False)
class TiedBlock:
    bundle: BlockBundle  # with every camera free, and without outliers
    ground: Terrain  # smooth
    footprints: list[Polygons]
    untied: list[int]  # the wanted images that have too few tie points
    unmatched: list[int]  # those of them that overlap no other, or match none that they overlap


def tie_block(placed: PlacedBlock, caller: Caller) -> TiedBlock | None:
    """None if most images have no tie points."""
    block, areas = placed.block, placed.footprints.areas
    ground = block.projection_surface or _smooth(placed.footprints.ground)
    if not placed.pairs:
        if (level := _level_ground(block)) is None:
            return None
        ground, areas = level, footprints_on(block, level, {}).areas
    # A small block is adjusted whole, so that a preview of one corner gives the final heights.
    is_whole = is_small(block)
    is_wanted = np.array([is_whole or not block.area.part_of(area).is_empty for area in areas])
    wanted = [area for area in compress(areas, is_wanted) if not area.is_empty]
    if not wanted:
        return None
    side = float(np.median([min(np.ptp(area.bounds.corners(), axis=1)) for area in wanted]))
    gsd = float(np.nanmedian([_gsd(block, index, ground) for index in range(len(areas))]))
    reduction = max(photo.thumbnail_reduction for photo in block.photos)

    sites = ground.drape(_lattice(wanted, side / _COARSE_SITES))
    window = int(np.clip(side / _COARSE_SITES / gsd / reduction, *_COARSE_SIDES))
    search = Search(None, window, window // 6, (WIDEST_REACH // 4, WIDEST_REACH))
    tracks, tried = measure_tracks(
        block.photos, sites, images_at(sites, areas), ground, search, caller
    )
    views, metre = [photo.view for photo in block.photos], 1 / metres_per_unit(block.crs)
    bundle = BlockBundle.start(views, tracks, gsd, reduction, metre)
    scales: tuple[float, ...] = _COARSE_SCALES
    is_finest = False
    while True:
        if not _ties_most(bundle.tracks, tried):
            return None
        bundle = without_outliers(bundle, scales)
        if not _ties_most(bundle.tracks, tried):
            return None
        ground = block.projection_surface or _smooth(
            Terrain.through(bundle.tracks.points, _cells(tried))
        )
        corrected = block.with_views(bundle.views)
        areas = footprints_on(corrected, ground, placed.footprints.outlines).areas
        if is_finest:
            break
        reduction = max(math.ceil(reduction / _LEVEL_RATIO), block.options.downscale)
        sites = _best_points(bundle.tracks, side / _FINE_SITES)
        search = replace(_FINE, reduction=reduction)
        tracks, _ = measure_tracks(
            corrected.photos, sites, images_at(sites, areas), ground, search, caller
        )
        bundle = replace(bundle, tracks=tracks, pixel=reduction)
        scales, is_finest = _FINE_SCALES, reduction == block.options.downscale
    is_untied = bundle.tracks.counts(len(tried)) < FEWEST_TIES
    bundle = replace(bundle, tracks=bundle.tracks.where(~is_untied[bundle.tracks.image]))
    untied = np.flatnonzero(is_untied & is_wanted).tolist()
    overlapping = {index for pair in Overlaps(areas).shares() for index in pair}
    unmatched = [i for i in untied if tried[i] >= _FEWEST_SITES or i not in overlapping]
    return TiedBlock(bundle, ground, areas, untied, unmatched)


def without_outliers(
    bundle: BlockBundle, scales: tuple[float, ...], cameras_move: bool = True
) -> BlockBundle:
    """Adjusts all cameras and lenses, and drops the observations that still miss."""
    free = [*bundle.images, *bundle.lenses] if cameras_move else []
    bundle = bundle.adjusted((), (np.inf, scales[0])).adjusted(free, scales)
    return replace(bundle, tracks=bundle.tracks.where(bundle.within(bundle.outlier_limit)))


def _ties_most(tracks: TieTracks, tried: np.ndarray) -> bool:
    tied = np.count_nonzero(tracks.counts(len(tried)) >= FEWEST_TIES)
    return bool(tied >= 2 and 2 * tied > np.count_nonzero(tried))


def _level_ground(block: Block) -> Terrain | None:
    """For raw images of which no pair fits its cameras."""
    heights = []
    for trials in first_trials(block, _GROUND_TRIALS):
        found = (rough_ground(block.both(indices), height) for indices, height in trials)
        if (points := next((each for each in found if len(each) >= FEWEST_TIES), None)) is not None:
            heights.append(np.median(points[:, 2]))
    return Terrain.level(float(np.median(heights))) if heights else None


def _gsd(block: Block, index: int, ground: Terrain) -> float:
    photo = block.photos[index]
    return photo.view.gsd_at(photo.view.pixel_to_ground(photo.middle, ground))


def _smooth(ground: Terrain) -> Terrain:
    return ground.smoothed(3 * ground.grid.cell_size)


def _cells(tried: np.ndarray) -> int:
    return round(24 * math.sqrt(np.count_nonzero(tried)))


def _lattice(areas: list[Polygons], step: float) -> np.ndarray:
    """Points (n, 2) over the areas' bounds, square by square, to keep few images in use."""
    nodes = []
    for area in areas:
        left, bottom, right, top = np.floor(np.divide(area.bounds, step)).astype(int)
        nodes.append(np.mgrid[left : right + 1, bottom : top + 1].reshape(2, -1).T)
    return (_in_squares(np.unique(np.concatenate(nodes), axis=0))[0] + 0.5) * step


def _best_points(tracks: TieTracks, step: float) -> np.ndarray:
    """In each cell of a lattice, the point that most images show."""
    points = tracks.points[np.argsort(-np.bincount(tracks.point), kind="stable")]
    cells, first = np.unique(np.floor(points[:, :2] / step), axis=0, return_index=True)
    return points[first[_in_squares(cells)[1]]]


def _in_squares(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((-cells[:, 1], *(cells // 8).T))
    return cells[order], order
