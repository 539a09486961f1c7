"""A first guess at a pair's cameras, by trying every way in which its buildings might lean.

A point with parallax p stands at `middle + p (C - middle) / B`, where `middle` lies between the
places where the images show it, C is the middle of the base and B its length. The flying height
does not enter, so only three numbers are searched: those that make the reference's heights at
these places correlate best with the parallaxes. The ratio of the two then gives the height.
"""

import numpy as np

from .blocks import Patches
from .evidence import Evidence

_SAMPLE = 800
_LEANS = np.linspace(-4, 4, 21)  # C from the overlap's centre, in bases
_SPREADS = np.array([0.15, 0.6, 1.2, 2.0])  # the overlap's radius, in bases
_LEAST_SPREAD = 0.02
_ZOOMS = 3
BASE_TO_HEIGHT = 0.03, 1.5  # what an aerial survey can have


def guess_centres(pair: Evidence, patches: Patches) -> np.ndarray:
    """The pair's two camera centres (2, 3)."""
    pair = pair.where(np.random.default_rng(0).permutation(len(pair.sites))[:_SAMPLE])
    middles, parallax = pair.matches.mean(axis=0), pair.parallax
    centre = middles.mean(axis=0)
    radius = max(float(np.hypot(*(middles - centre).T[:2]).max()), patches.board.block)
    outwards = (middles - centre)[:, :2] / radius
    patches = patches.blurred(1)

    def rises(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reference's height above the projection surface, and where it is known."""
        leans = trials[:, None, :2] - trials[:, None, 2:] * outwards
        places = middles[:, :2] + parallax[:, None] * leans
        heights = patches.sample(patches.heights, pair.sites, places)
        return heights - middles[:, 2], patches.sample(patches.known, pair.sites, places)

    def best(*axes: np.ndarray) -> np.ndarray:
        trials = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        trials = trials[np.abs(trials[:, 2]) > _LEAST_SPREAD]
        parts = np.array_split(trials, len(trials) // 256 + 1)
        scores = np.concatenate([_correlation(parallax, *rises(part)) for part in parts])
        return trials[(scores * np.sign(trials[:, 2])).argmax()]

    # The sign of B says which camera is at which end of the axis.
    trial = best(_LEANS, _LEANS, np.append(_SPREADS, -_SPREADS))
    for zoom in range(_ZOOMS):
        steps = np.linspace(-1, 1, 5) * (_LEANS[1] - _LEANS[0]) / 2**zoom
        trial = best(*(value + steps for value in trial))

    base = radius / trial[2]
    (rise,), (known,) = rises(trial[None])
    telling = known & pair.is_raised & (rise * parallax * base > 0)
    ratios = np.abs(parallax[telling] / rise[telling])
    ratio = np.clip(np.median(ratios) if len(ratios) else 0, *BASE_TO_HEIGHT)
    places = centre[:2] + base * (trial[:2] + np.outer([-0.5, 0.5], pair.axis))
    return np.column_stack([places, np.full(2, centre[2] + abs(base) / ratio)])


def _correlation(parallax: np.ndarray, rises: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each row of `rises`, over its known values; less where these are few."""
    counts = known.sum(axis=1, keepdims=True)
    one, other = (
        known * (values - (values * known).sum(axis=1, keepdims=True) / counts.clip(1))
        for values in (parallax, rises)
    )
    spread = np.sqrt((one**2).sum(axis=1) * (other**2).sum(axis=1))
    return (one * other).sum(axis=1) / (spread + 1e-9) * counts[:, 0] / (counts[:, 0] + 10)
