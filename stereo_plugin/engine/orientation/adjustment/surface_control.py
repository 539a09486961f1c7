"""Ties an adjusted block to LiDAR, by laying dense tie points on its surface.

Only the black blocks of a chequerboard are used, so the others remain an honest test.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ....protocol.messages import Message, UserError
from ...block.block import Block
from ...core.calls import Caller
from ...core.grid import Bounds
from ...core.statistics import median_and_nmad, spread_out
from ...formats.crs import metres_per_unit
from ...formats.polygons import Polygons
from ...formats.references import Reference
from ..lidar.chequerboard import BLOCKS_PER_SIDE, FINEST_GSD_M, Chequerboard, ReferenceSites, Site
from ..lidar.control import points_of
from ..lidar.refusals import no_reference
from .bundle import BlockBundle, PointPriors
from .pyramid import TiedBlock, without_outliers
from .snooping import PRIOR_UNDER_CONTROL, all_corrected
from .tracks import Search, TieTracks, images_at, measure_tracks

_MOST_SITES = 16
_FEWEST_SITE_TIES = 3
_SPACING, _REACH = 12, 40  # pixels of the dense tie points
_SEARCH_STEP, _SEARCH_STEPS, _SEARCH_POINTS = 3, 32, 1500  # cells; to each side; tie points
_OFF_REFERENCE_PENALTY = 0.25  # so that no shift wins by moving nearly all points off the LiDAR
# The reference's blur in cells, and the misfit in pixels at which a point counts half.
_STAGES = (4, 8), (3, 4), (2, 2.5), (2, 2.5), (1, 1.5), (1, 1.5), (1, 1), (0.5, 1), (0.5, 0.7)
_SIGMA_PX = 1.0
_SMOOTH_PX, _AGREES_PX = 0.5, 1.5  # of parallax
_FEWEST_POINTS, _FEWEST_BLOCKS, _LEAST_AGREEMENT = 100, 4, 0.5


def fit_to_surface(
    block: Block, tied: TiedBlock, bundle: BlockBundle, reference: Reference, caller: Caller
) -> tuple[BlockBundle, dict[str, Any]]:
    """The bundle on the reference, and the record of that calibration."""
    metres = metres_per_unit(block.crs)
    gsd = max(bundle.gsd * bundle.pixel, FINEST_GSD_M / metres)
    sites = _reference_sites(bundle.tracks.points, reference, gsd, caller)
    dense = _dense_tracks(block.with_views(bundle.views), tied, bundle, sites, gsd, caller)
    bundle = replace(bundle, tracks=TieTracks.joined([bundle.tracks, dense]))
    bundle = without_outliers(bundle, (1,), cameras_move=False)
    step = gsd / _base_to_height(bundle)  # the height of a pixel of parallax

    bundle = bundle.moved(_best_shift(bundle.tracks.points, sites.blurred(1), step))
    for blur, tolerance in _STAGES:
        priors = _on_surface(bundle.tracks.points, sites.blurred(blur), gsd, step, tolerance)
        bundle = bundle.adjusted(
            bundle.images, (1,), priors, 1 if blur > 1 else PRIOR_UNDER_CONTROL
        )
    bundle = all_corrected(bundle, priors, PRIOR_UNDER_CONTROL)

    points, site = bundle.tracks.points, sites.site_at(bundle.tracks.points)
    is_smooth = sites.known & (sites.roughness() < _SMOOTH_PX * step)
    chosen = (site >= 0) & sites.sample(is_smooth, site, points)
    misfits = (points[:, 2] - sites.sample(sites.heights, site, points))[chosen]
    blocks = len(np.unique(sites.board.blocks_at(points[chosen]), axis=0))
    if len(misfits) < _FEWEST_POINTS or blocks < _FEWEST_BLOCKS:
        raise _no_fit(reference, Message("it shares too little open ground with the images"))
    agreement = float(np.mean(np.abs(misfits) < _AGREES_PX * step))
    if agreement < _LEAST_AGREEMENT:
        raise _no_fit(reference, Message("most tie points miss it, wherever the cameras are"))
    return bundle, {
        "blocks": Polygons.from_rings(sites.black_outlines()).wkt,
        "references": reference.files,
        "ground_from_reference": False,
        "tie_points": len(misfits),
        "agreement_percent": round(100 * agreement, 1),
        "nmad_m": round(median_and_nmad(misfits)[1] * metres, 3),
    }


def _reference_sites(
    points: np.ndarray, reference: Reference, gsd: float, caller: Caller
) -> ReferenceSites:
    """A few far apart, among those that hold both tie points and reference points."""
    left, bottom, right, top = bounds = Bounds.around(*points.T[:2])
    board = Chequerboard.for_overlap((right - left) * (top - bottom), gsd)
    scanned: set[Site] = set()
    for chunk in points_of(reference, bounds, caller.report):
        scanned |= board.sites_of(chunk)
    sites = sorted(scanned & board.sites_of(points, _FEWEST_SITE_TIES))
    if not sites:
        raise no_reference(reference.name)
    centres = np.array([board.centre(site) for site in sites])
    chosen = sorted(spread_out(centres, _MOST_SITES))
    around = Bounds.around(*centres[chosen].T).padded(board.site / 2)
    chunks = points_of(reference, around, caller.report)
    return ReferenceSites.gather(board, [sites[index] for index in chosen], chunks)


def _dense_tracks(
    block: Block,
    tied: TiedBlock,
    bundle: BlockBundle,
    sites: ReferenceSites,
    gsd: float,
    caller: Caller,
) -> TieTracks:
    """In every block of the sites, since the images may lie a block or more from the reference."""
    board = sites.board
    corners = sites.sites[:, None] * BLOCKS_PER_SIDE + list(np.ndindex(*[BLOCKS_PER_SIDE] * 2))
    centres = tied.ground.drape((corners.reshape(-1, 2) + 0.5) * board.block)
    reduction = max(round(gsd / bundle.gsd), 1)
    search = Search(reduction, round(board.block / gsd) + _SPACING, _SPACING, (_REACH,))
    shown = images_at(centres, tied.footprints)
    tracks, _ = measure_tracks(block.photos, centres, shown, tied.ground, search, caller)
    return tracks


def _base_to_height(bundle: BlockBundle) -> float:
    """The median, over the tie points, of the widest angle between their rays."""
    tracks = bundle.tracks
    slopes = np.empty((len(tracks.image), 2))
    for view, rows in zip(bundle.views, bundle.rows, strict=True):
        slopes[rows] = view.ray_slope(tracks.points[tracks.point[rows]])
    highest, lowest = np.full((2, len(tracks.points), 2), -np.inf)
    np.fmax.at(highest, tracks.point, slopes)
    np.fmax.at(lowest, tracks.point, -slopes)
    return float(np.median((highest + lowest).max(axis=1)))


def _best_shift(points: np.ndarray, sites: ReferenceSites, step: float) -> np.ndarray:
    """The shift (x, y, z) that lays most points on the reference. Of equals, the shortest."""
    points = points[sites.site_at(points) >= 0]
    points = points[:: len(points) // _SEARCH_POINTS + 1]
    stride = _SEARCH_STEP * sites.board.cell
    best, best_score = np.zeros(3), 0.0
    steps = np.mgrid[(slice(-_SEARCH_STEPS, _SEARCH_STEPS + 1),) * 2].reshape(2, -1).T
    for shift in stride * steps[np.hypot(*steps.T).argsort(kind="stable")]:
        xy = points[:, :2] + shift
        site = sites.site_at(xy)
        known = (site >= 0) & sites.sample(sites.known, site, xy)
        if known.any():
            gaps = sites.sample(sites.heights, site[known], xy[known]) - points[known, 2]
            lift = np.median(gaps)
            agreeing = (1 / (1 + ((gaps - lift) / (2 * step)) ** 2)).sum()
            score = agreeing / (len(gaps) + _OFF_REFERENCE_PENALTY * len(points) / 2)
            if score > best_score:
                best, best_score = np.append(shift, lift), score
    return best


def _on_surface(
    points: np.ndarray, sites: ReferenceSites, gsd: float, step: float, tolerance: float
) -> PointPriors:
    """Each point's distance from the plane that touches the reference below it, reweighted."""
    site = sites.site_at(points)
    chosen = np.flatnonzero((site >= 0) & sites.sample(sites.known, site, points))
    site, points = site[chosen], points[chosen]
    north, east = np.gradient(sites.heights, sites.board.cell, axis=(1, 2))
    heights, *slopes = (sites.sample(each, site, points) for each in (sites.heights, east, north))
    # At a wall, a point misses sideways; its error of height would overstate that.
    sigma = _SIGMA_PX * np.hypot(step, gsd * np.hypot(*slopes))
    weights = 1 / sigma / np.hypot(1, (points[:, 2] - heights) / (tolerance * sigma))
    normals = np.column_stack([-slopes[0], -slopes[1], np.ones(len(points))]) * weights[:, None]
    return PointPriors(chosen, normals[:, None], np.column_stack([points[:, :2], heights]))


def _no_fit(reference: Reference, cause: Message) -> UserError:
    return UserError(
        "calibration_weak",
        "The cameras cannot be calibrated on {reference}: {cause}. Check its CRS and its date, or "
        "give a reference that covers more of the overlap.",
        reference=reference.name,
        cause=cause,
    )
