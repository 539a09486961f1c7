"""Collects what a fit needs: the reference at a few sites, and the images' matches there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ....protocol.events import Progress, Report
from ....protocol.messages import Message
from ...core.grid import Bounds, Grid
from ...core.statistics import spread_out
from ...formats.references import Reference
from ...geometry.parallax_axis import chip
from ...geometry.terrain import Terrain
from ...matching.matcher import Matcher
from ..parallax import Direction, OrthoPair
from . import refusals
from .chequerboard import Chequerboard, ReferenceSites, Site
from .control import points_of
from .observations import Observations
from .quality import FEWEST_RAISED

Pairs = dict[tuple[int, int], OrthoPair]
Surface = Callable[[Bounds], Terrain]  # what the orthophotos lie on, piece by piece

_MOST_SITES = 16  # per pair
_TIE_ROWS = 5


def bounds_of(pairs: Pairs) -> Bounds:
    return reduce(Bounds.union, (pair.overlap.bounds for pair in pairs.values()))


@dataclass(frozen=True)
class PairSites:
    """Where each pair meets the reference."""

    reference: ReferenceSites
    of_pair: dict[tuple[int, int], list[int]]
    are_all: bool  # no site with a reference was passed over

    @classmethod
    def choose(cls, pairs: Pairs, reference: Reference, report: Report) -> "PairSites":
        area = float(np.median([pair.overlap.area for pair in pairs.values()]))
        board = Chequerboard.for_overlap(area, next(iter(pairs.values())).gsd)
        scanned: set[Site] = set()
        for points in points_of(reference, bounds_of(pairs), report):
            scanned |= board.sites_of(points)
        chosen = {images: _sites(pair, board, scanned) for images, pair in pairs.items()}
        sites = sorted({site for own in chosen.values() for site in own})
        if not sites:
            raise refusals.no_reference(reference.name)
        bounds = Bounds.around(*np.transpose([board.centre(site) for site in sites]))
        chunks = points_of(reference, bounds.padded(board.site / 2), report)
        of_pair = {images: list(map(sites.index, own)) for images, own in chosen.items() if own}
        are_all = all(len(own) < _MOST_SITES for own in chosen.values())
        return cls(ReferenceSites.gather(board, sites, chunks), of_pair, are_all)


def _sites(pair: OrthoPair, board: Chequerboard, scanned: set[Site]) -> list[Site]:
    """A few far apart, among those that have reference points and lie well in the overlap."""
    grid = Grid.covering(pair.overlap.bounds, board.block)
    inside = board.sites_of(np.dstack(grid.centres())[pair.overlap.mask(grid)], fewest=2)
    sites = sorted(inside & scanned)
    if not sites:
        return []
    centres = np.array([board.centre(site) for site in sites])
    return [sites[i] for i in spread_out(centres, _MOST_SITES, pair.places.mean(axis=0))]


def gather_observations(
    pairs: Pairs, sites: PairSites, surface: Surface, matcher: Matcher, report: Report
) -> list[Observations]:
    """Of the pairs that show relief where there is a reference. Every image must be in one."""
    observations = []
    for done, (images, own) in enumerate(sites.of_pair.items()):
        pair, found = pairs[images], []
        if not (direction := pair.direction()):
            continue
        for count, index in enumerate(own):
            share = done + count / len(own)
            report(Progress(Message("Matching for calibration"), share, len(sites.of_pair)))
            found.append(_at_site(pair, direction, sites.reference, index, surface, matcher))
        matches, ties = (np.concatenate(each, axis=1) for each in zip(*found, strict=True))
        at = np.repeat(own, [dense.shape[1] for dense, _ in found])
        title = Message(
            "{left} and {right}", left=pair.photos[0].image.name, right=pair.photos[1].image.name
        )
        whole = Observations(
            title, images, pair.gsd, direction.axis, pair.places, matches, at, ties
        )
        if whole.is_raised.sum() >= FEWEST_RAISED:
            observations.append(whole.thinned())
    for images, pair in pairs.items():
        for index, photo in zip(images, pair.photos, strict=True):
            if not any(index in each.images for each in observations):
                raise refusals.flat(photo.image.name)
    return observations


def _at_site(
    pair: OrthoPair,
    direction: Direction,
    reference: ReferenceSites,
    index: int,
    surface: Surface,
    matcher: Matcher,
) -> tuple[np.ndarray, np.ndarray]:
    """Dense matches in the site's black blocks, and sparse ties, each as [2, n, 3]."""
    board, site = reference.board, tuple(reference.sites[index])
    side = round(board.site / pair.gsd)
    shape = side + 32, side + 2 * direction.margin
    grid = chip(board.centre(site), direction.axis, pair.gsd, shape)
    parallax = pair.parallax(grid, matcher, direction.search)[::2, ::2]
    first = np.dstack(grid.centres())[::2, ::2][np.isfinite(parallax)]
    matches = np.stack([first, first - parallax[np.isfinite(parallax), None] * direction.axis])
    middles = matches.mean(axis=0)
    matches = matches[:, board.is_in(site, middles) & board.is_black(middles)]

    terrain = surface(grid.bounds.padded(4 * pair.gsd))
    if np.isnan(terrain.heights).all():
        return np.empty((2, 0, 3)), np.empty((2, 0, 3))
    dense, sparse = (
        terrain.drape(each[:, terrain.covers(each).all(axis=0)])
        for each in (matches, pair.ties(grid, _TIE_ROWS, 24))
    )
    return dense, sparse
