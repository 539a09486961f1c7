"""A first guess at a pair's cameras, by trying every way in which its buildings might lean.

A point with parallax p stands at `middle + p (C - middle) / B`, where `middle` lies between the
places where the images show it, C is the middle of the base and B its length. The flying height
does not enter, so only three numbers are searched: those for which most parallaxes are in one
ratio to the reference's heights at these places. That ratio then gives the flying height.
"""

import numpy as np

from .chequerboard import ReferenceSites
from .observations import Observations

_SAMPLE = 500
_LEANS = np.linspace(-4, 4, 21)  # C from the overlap's centre, in bases
_SPREADS = np.array([0.15, 0.6, 1.2, 2.0])  # the overlap's radius, in bases
_LEAST_SPREAD = 0.02
_ZOOMS = 3
_OFF_REFERENCE_PENALTY = (
    0.25  # so that a trial cannot win by moving nearly all matches off the reference
)
BASE_TO_HEIGHT = 0.03, 1.5  # what an aerial survey can have


def guess_centres(pair: Observations, reference: ReferenceSites) -> np.ndarray:
    """The pair's two camera centres (2, 3)."""
    pair = pair.where(
        np.random.default_rng(0).permutation(np.flatnonzero(pair.is_raised))[:_SAMPLE]
    )
    middles, parallax = pair.matches.mean(axis=0), pair.parallax
    centre = middles.mean(axis=0)
    radius = max(float(np.hypot(*(middles - centre).T[:2]).max()), reference.board.block)
    outwards = (middles - centre)[:, :2] / radius
    reference = reference.blurred(1)
    tolerance = pair.gsd + 0.01 * np.abs(parallax)

    def rate(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        leans = trials[:, None, :2] - trials[:, None, 2:] * outwards
        places = middles[:, :2] + parallax[:, None] * leans
        rises = reference.sample(reference.heights, pair.sites, places) - middles[:, 2]
        known = reference.sample(reference.known, pair.sites, places)
        return _consensus(parallax, rises * np.sign(trials[:, 2:]), known, tolerance)

    def best(*axes: np.ndarray) -> np.ndarray:
        trials = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        trials = trials[np.abs(trials[:, 2]) > _LEAST_SPREAD]
        parts = np.array_split(trials, len(trials) // 256 + 1)
        return trials[np.concatenate([rate(part)[0] for part in parts]).argmax()]

    # The sign of B says which camera is at which end of the axis.
    trial = best(_LEANS, _LEANS, np.append(_SPREADS, -_SPREADS))
    for zoom in range(_ZOOMS):
        steps = np.linspace(-1, 1, 5) * (_LEANS[1] - _LEANS[0]) / 2**zoom
        trial = best(*(value + steps for value in trial))

    base, ratio = radius / trial[2], rate(trial[None])[1][0]
    places = centre[:2] + base * (trial[:2] + np.outer([-0.5, 0.5], pair.axis))
    return np.column_stack([places, np.full(2, centre[2] + abs(base) / ratio)])


def _consensus(
    parallax: np.ndarray, rises: np.ndarray, known: np.ndarray, tolerance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `rises`, the share of known matches that agree on one ratio, and that ratio.

    Buildings that are newer than the reference give no plausible ratio, and so have no say in it.
    """
    ratios = parallax / np.where(rises == 0, np.inf, rises)
    plausible = known & (ratios > BASE_TO_HEIGHT[0]) & (ratios < BASE_TO_HEIGHT[1])
    ordered = np.sort(np.where(plausible, ratios, BASE_TO_HEIGHT[1]), axis=1)
    median = np.take_along_axis(ordered, plausible.sum(axis=1, keepdims=True) // 2, axis=1)
    agreement = known / (1 + ((parallax - median * rises) / tolerance) ** 2)
    return agreement.sum(axis=1) / (
        known.sum(axis=1) + _OFF_REFERENCE_PENALTY * len(parallax)
    ), median[:, 0]
