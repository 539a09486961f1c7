"""Which raw images to match first, while nothing is known of the ground."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ..block.block import Block, Indices
from ..block.pairs import no_base
from ..core.statistics import spread_out

_PARTNERS = 3
_NEAREST = 4  # images to start from, round an area of interest that holds no camera
_LEAST_BASE = 0.01  # map units
_LEAST_SHARE = 0.02  # of the distance to the twelfth nearest image
_TURN_PENALTY = 10  # distances count this much more between cameras at right angles

Trial = tuple[Indices, float]  # two images, and a guess at their ground's height


def first_trials(block: Block, count: int) -> Iterator[list[Trial]]:
    """For up to `count` images spread over the area of interest, what to try until one fits."""
    photos, inside = block.photos, block.area.inside
    places = np.array([photo.place for photo in photos])
    near = np.arange(len(photos))
    if inside and not inside.is_empty:
        bounds, xy = inside.bounds, places[:, :2]
        gaps = np.linalg.norm(xy - xy.clip(bounds[:2], bounds[2:]), axis=1)
        near = near[gaps <= np.sort(gaps)[:_NEAREST].max()]
    for first in near[spread_out(places[near], count)].tolist():
        partners = list(islice(_partners(block, places, first), _PARTNERS))
        if not partners:
            raise no_base(photos[0], photos[1])
        yield [
            ((min(first, second), max(first, second)), height)
            for second in partners
            for height in photos[first].view.ground_guesses(photos[second].view)
        ]


def _partners(block: Block, places: np.ndarray, first: int) -> Iterator[int]:
    """The likeliest to overlap first: those nearby that look the same way."""
    views = [photo.view for photo in block.photos]
    distances = np.linalg.norm(places[:, :2] - places[first, :2], axis=1)
    axes = np.array([view.optical_axis for view in views])
    order = (distances * (1 + _TURN_PENALTY * (1 - axes @ axes[first]))).argsort()
    # The heads of one oblique camera are neighbours too, but have no base.
    least = max(_LEAST_SHARE * np.sort(distances)[:12].max(), _LEAST_BASE)
    return (index for index in order.tolist() if views[first].has_base_with(views[index], least))
