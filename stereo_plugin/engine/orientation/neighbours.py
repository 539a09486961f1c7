"""Which raw images to match first, while nothing is known of the ground."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..block.footprints import Wanted
from ..block.pairs import Indices, no_base
from ..block.photos import Photo
from ..core.statistics import spread_out
from ..geometry.frame import FrameView

_PARTNERS = 3
_DEPTHS = (4, 1.7, 10)  # guesses at the flying height, in bases
_LEAST_BASE = 0.01  # map units

Trial = tuple[Indices, float]  # two images, and a guess at their ground's height


def first_trials(photos: Sequence[Photo], wanted: Wanted, count: int) -> Iterator[list[Trial]]:
    """For up to `count` images spread over the wanted area, what to try until something fits."""
    places = np.array([photo.place for photo in photos])
    near = np.arange(len(photos))
    if wanted.inside and not wanted.inside.is_empty:
        bounds, xy = wanted.inside.bounds, places[:, :2]
        gaps = np.linalg.norm(xy - xy.clip(bounds[:2], bounds[2:]), axis=1)
        near = near[gaps <= np.sort(gaps)[:4].max()]
    for first in near[spread_out(places[near], count)].tolist():
        partners = _partners(photos, places, first)
        if not partners:
            raise no_base(photos[0], photos[1])
        yield [
            ((min(first, second), max(first, second)), height)
            for second in partners[:_PARTNERS]
            for height in _heights(photos[first], places[first], places[second])
        ]


def _partners(photos: Sequence[Photo], places: np.ndarray, first: int) -> list[int]:
    """The likeliest to overlap first: those nearby that look the same way."""
    distances = np.linalg.norm(places[:, :2] - places[first, :2], axis=1)
    axes = np.array([p.view.rotation[:, 2] for p in photos if isinstance(p.view, FrameView)])
    if not len(axes):
        return [
            i
            for i in distances.argsort().tolist()
            if photos[i].image.rpc != photos[first].image.rpc
        ]
    # The heads of one oblique camera are neighbours too, but have no base.
    least = max(0.02 * np.sort(distances)[:12].max(), _LEAST_BASE)
    order = (distances * (1 + 10 * (1 - axes @ axes[first]))).argsort()
    return order[distances[order] > least].tolist()


def _heights(photo: Photo, first: np.ndarray, second: np.ndarray) -> list[float]:
    """Any guess will do for cameras at one height; otherwise a wrong one scales them unequally."""
    if photo.centre is None:
        return [float(first[2])]
    base = float(np.linalg.norm(first - second))
    is_level = abs(first[2] - second[2]) < 0.2 * base
    return [min(first[2], second[2]) - depth * base for depth in _DEPTHS[: 1 if is_level else None]]
