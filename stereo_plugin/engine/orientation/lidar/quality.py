"""How well a fit is determined, and whether it can be used."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry.frame import slope_towards
from ...geometry.terrain import along_ray
from ...geometry.views import at_height
from . import refusals
from .chequerboard import ReferenceSites
from .fit import fit_centres
from .observations import Observations, group_medians
from .search import BASE_TO_HEIGHT

FEWEST_RAISED = 200  # matches, of every fourth pixel in the black blocks
_FEWEST_BLOCKS, _FEWEST_PER_BLOCK = 4, 20
_ASLANT = 1.43  # a ray 55 degrees from the vertical
_LEAST_AGREEMENT = 50  # per cent
# These limits are in pixels: of parallax for heights, on the ground for positions.
WORST_OFFSET = 1.0
_AGREES = 1.5
_WORST_HEIGHT, _WORST_POSITION = 1.0, 4.0
_WORST_LEAN = 0.03  # of a roof's height, on top of that


@dataclass(frozen=True)
class Quality:
    """Of one pair. Lengths are in map units."""

    base_to_height: float
    agreement_percent: float  # of the raised matches on smooth surfaces, those on the reference
    block_offset: float  # two blocks in three have a median misfit below this
    relief: float  # the height of the tall things, at which the next two are stated
    height_uncertainty: float
    position_uncertainty: float


def fit_and_assess(
    pairs: Sequence[Observations], reference: ReferenceSites
) -> tuple[np.ndarray, list[Quality]]:
    """The images' camera centres and each pair's quality, or a refusal."""
    for pair in pairs:
        # On so little, a fit can run off to any cameras, and their misfit would mislead.
        middles = pair.matches.mean(axis=0)
        known = middles[reference.sample(reference.known, pair.sites, middles)]
        if len(np.unique(reference.board.blocks_at(known), axis=0)) < _FEWEST_BLOCKS:
            raise refusals.weak(pair.title)
    centres = fit_centres(pairs, reference)
    agreements = [_agreement(pair, reference, centres) for pair in pairs]
    # Two fits that share no block differ by about twice the error of the fit to all blocks.
    parts = zip(*(_halves(pair, reference) for pair in pairs), strict=True)
    halves = [fit_centres(part, reference) for part in parts]
    qualities = []
    for pair, agreement in zip(pairs, agreements, strict=True):
        quality = Quality(*agreement, *_uncertainty(pair, centres, halves))
        if not (
            quality.height_uncertainty * quality.base_to_height < _WORST_HEIGHT * pair.gsd
            and quality.position_uncertainty
            < _WORST_POSITION * pair.gsd + _WORST_LEAN * quality.relief
        ):
            raise refusals.weak(pair.title)
        qualities.append(quality)
    return centres, qualities


def plausible_base(pair: Observations, centres: np.ndarray) -> float:
    """The base-to-height ratio. A fit to the wrong surface runs off to cameras no survey has."""
    ratio = pair.base_to_height(centres)
    slopes = slope_towards(centres[list(pair.images)], pair.matches.mean(axis=(0, 1)))
    if not (BASE_TO_HEIGHT[0] < ratio < BASE_TO_HEIGHT[1] and np.hypot(*slopes.T).max() < _ASLANT):
        raise refusals.other_surface(pair.title)
    return ratio


def _agreement(
    pair: Observations, reference: ReferenceSites, centres: np.ndarray
) -> tuple[float, float, float]:
    ratio = plausible_base(pair, centres)
    step = pair.gsd / ratio
    pair, points, misfits = pair.on_smooth_ground(reference, centres)
    medians = group_medians(misfits, reference.board.blocks_at(points), _FEWEST_PER_BLOCK)
    if not len(medians) or pair.is_raised.sum() < _FEWEST_PER_BLOCK:
        raise refusals.weak(pair.title)
    agreement = 100 * float(np.mean(np.abs(misfits[pair.is_raised]) < _AGREES * step))
    offset = float(np.quantile(np.abs(medians), 2 / 3))
    if agreement < _LEAST_AGREEMENT or offset > WORST_OFFSET * step:
        raise refusals.other_surface(pair.title)
    return ratio, agreement, offset


def _halves(pair: Observations, reference: ReferenceSites) -> list[Observations]:
    """The matches in the even, and in the odd rows of blocks."""
    rows = reference.board.blocks_at(pair.matches.mean(axis=0))[:, 1]
    halves = [pair.where(rows % 2 == half) for half in (0, 1)]
    if min(half.is_raised.sum() for half in halves) < _FEWEST_PER_BLOCK:
        raise refusals.weak(pair.title)
    return halves


def _uncertainty(
    pair: Observations, centres: np.ndarray, halves: Sequence[np.ndarray]
) -> tuple[float, float, float]:
    """For a tall roof anywhere in the overlap, also where there is no reference."""
    rises = np.abs(pair.parallax[pair.is_raised]) / pair.base_to_height(centres)
    relief = float(np.quantile(rises, 0.9))
    roofs = at_height(pair.overlap, pair.matches[..., 2].mean() + relief)
    shown = along_ray(roofs, slope_towards(centres[list(pair.images), None], roofs), -relief)
    errors = (pair.triangulate(halves[0], shown) - pair.triangulate(halves[1], shown)) / 2
    east, north, up = np.mean(errors**2, axis=0).tolist()
    return relief, up**0.5, (east + north) ** 0.5
