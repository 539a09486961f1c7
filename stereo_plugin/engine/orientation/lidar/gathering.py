"""Collects what a fit needs: the reference at a few sites, and the images' matches there."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from ....protocol.events import Progress, Report
from ....protocol.messages import Message, UserError
from ...core.grid import Bounds, Grid
from ...core.statistics import spread_out
from ...formats.crs import metres_per_unit
from ...formats.references import Reference
from ...geometry.terrain import Terrain
from ...matching.matcher import Matcher
from ..parallax import Direction, OrthoPair, Orthophoto, no_overlap
from . import refusals
from .blocks import Board, Patches, Site
from .direction import chip
from .observations import Evidence
from .quality import FEWEST_RAISED

Pairs = dict[tuple[int, int], OrthoPair]
Surface = Callable[[Bounds], Terrain]  # what the orthophotos lie on, piece by piece

SMALLEST_OVERLAP = 100**2  # pixels
_PARTNERS = 2
_MOST_SITES = 16  # per pair
_TIE_ROWS = 5


def choose_pairs(orthophotos: Sequence[Orthophoto], pixel: float) -> Pairs:
    """Each image with the partners that it overlaps most."""
    candidates = {
        (i, j): OrthoPair(first, second, pixel)
        for (i, first), (j, second) in combinations(enumerate(orthophotos), 2)
    }
    areas = {images: pair.overlap.area for images, pair in candidates.items()}
    chosen = []
    for index, orthophoto in enumerate(orthophotos):
        own = [key for key in areas if index in key and areas[key] > SMALLEST_OVERLAP * pixel**2]
        if not own:
            raise no_overlap(orthophoto)
        chosen += sorted(own, key=areas.__getitem__)[-_PARTNERS:]
    return {images: candidates[images] for images in sorted(chosen)}


def bounds_of(pairs: Pairs) -> Bounds:
    return reduce(Bounds.union, (pair.overlap.bounds for pair in pairs.values()))


def points_of(reference: Reference, bounds: Bounds, report: Report) -> Iterator[np.ndarray]:
    """Chunks of (x, y, z) rows, all in map units."""
    for points in reference.chunks(bounds, report):
        yield np.column_stack([points.x, points.y, points.z / metres_per_unit(reference.crs)])


@dataclass(frozen=True)
class Sites:
    """Where each pair meets the reference."""

    patches: Patches
    of_pair: dict[tuple[int, int], list[int]]
    are_all: bool  # no site with a reference was passed over

    @classmethod
    def choose(cls, pairs: Pairs, reference: Reference, report: Report) -> "Sites":
        area = float(np.median([pair.overlap.area for pair in pairs.values()]))
        board = Board.for_overlap(area, next(iter(pairs.values())).pixel)
        scanned: set[Site] = set()
        for points in points_of(reference, bounds_of(pairs), report):
            scanned |= board.sites_of(points)
        chosen = {images: _sites(pair, board, scanned) for images, pair in pairs.items()}
        sites = sorted({site for own in chosen.values() for site in own})
        if not sites:
            raise UserError(
                "calibration_no_reference",
                "{reference} has too few points where the images overlap. Choose the tiles that "
                "cover them.",
                reference=reference.name,
            )
        bounds = Bounds.around(*np.transpose([board.centre(site) for site in sites]))
        chunks = points_of(reference, bounds.padded(board.site / 2), report)
        of_pair = {images: list(map(sites.index, own)) for images, own in chosen.items() if own}
        are_all = all(len(own) < _MOST_SITES for own in chosen.values())
        return cls(Patches.gather(board, sites, chunks), of_pair, are_all)


def _sites(pair: OrthoPair, board: Board, scanned: set[Site]) -> list[Site]:
    """A few far apart, among those that have reference points and lie well in the overlap."""
    grid = Grid.covering(pair.overlap.bounds, board.block)
    inside = board.sites_of(np.dstack(grid.centres())[pair.overlap.mask(grid)], fewest=2)
    sites = sorted(inside & scanned)
    if not sites:
        return []
    centres = np.array([board.centre(site) for site in sites])
    return [sites[i] for i in spread_out(centres, _MOST_SITES, pair.places.mean(axis=0))]


def gather_evidence(
    pairs: Pairs, sites: Sites, surface: Surface, matcher: Matcher, report: Report
) -> list[Evidence]:
    """Of the pairs that show relief where there is a reference. Every image must be in one."""
    evidence = []
    for done, (images, own) in enumerate(sites.of_pair.items()):
        pair, found = pairs[images], []
        if not (direction := pair.direction()):
            continue
        for count, index in enumerate(own):
            share = done + count / len(own)
            report(Progress(Message("Matching for calibration"), share, len(sites.of_pair)))
            found.append(_at_site(pair, direction, sites.patches, index, surface, matcher))
        matches, ties = (np.concatenate(each, axis=1) for each in zip(*found, strict=True))
        at = np.repeat(own, [dense.shape[1] for dense, _ in found])
        title = Message(
            "{left} and {right}", left=pair.first.image.name, right=pair.second.image.name
        )
        whole = Evidence(title, images, pair.pixel, direction.axis, pair.places, matches, at, ties)
        if whole.is_raised.sum() >= FEWEST_RAISED:
            evidence.append(whole.thinned())
    for images, pair in pairs.items():
        for index, orthophoto in zip(images, (pair.first, pair.second), strict=True):
            if not any(index in each.images for each in evidence):
                raise refusals.flat(orthophoto.image.name)
    return evidence


def _at_site(
    pair: OrthoPair,
    direction: Direction,
    patches: Patches,
    index: int,
    surface: Surface,
    matcher: Matcher,
) -> tuple[np.ndarray, np.ndarray]:
    """Dense matches in the site's black blocks, and sparse ties, each as [2, n, 3]."""
    board, site = patches.board, tuple(patches.sites[index])
    side = round(board.site / pair.pixel)
    shape = side + 32, side + 2 * direction.margin
    grid = chip(board.centre(site), direction.axis, pair.pixel, shape)
    parallax = pair.parallax(grid, matcher, direction.search)[::2, ::2]
    first = np.dstack(grid.centres())[::2, ::2][np.isfinite(parallax)]
    matches = np.stack([first, first - parallax[np.isfinite(parallax), None] * direction.axis])
    middles = matches.mean(axis=0)
    matches = matches[:, board.is_in(site, middles) & board.is_black(middles)]

    terrain = surface(grid.bounds.padded(4 * pair.pixel))
    if np.isnan(terrain.heights).all():
        return np.empty((2, 0, 3)), np.empty((2, 0, 3))
    dense, sparse = (
        terrain.drape(each[:, terrain.covers(each).all(axis=0)])
        for each in (matches, pair.ties(grid, _TIE_ROWS, 24))
    )
    return dense, sparse
