"""Matches chained into tracks, and thinned to as many as an orientation needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .cells import cell_of, rank_within
from .features import Features
from .lenses import WorkingLens
from .matches import PairMatches

_CELLS_PER_SIDE = 10
_TRACKS_PER_CELL = 2
_TRACKS_PER_PAIR = 40


@dataclass(frozen=True, eq=False)
class ImagePoints:
    """Where images show points: one row for each image and point."""

    image: np.ndarray
    point: np.ndarray
    pixels: np.ndarray  # (n, 2), working pixels

    def __getitem__(self, rows: np.ndarray) -> ImagePoints:
        return ImagePoints(self.image[rows], self.point[rows], self.pixels[rows])

    def __add__(self, other: ImagePoints) -> ImagePoints:
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return ImagePoints(*map(np.concatenate, both))

    def __len__(self) -> int:
        return len(self.image)


def build_tracks(
    features: Sequence[Features], lenses: Sequence[WorkingLens], matches: PairMatches
) -> ImagePoints:
    """The longest tracks in each part of each image, and in each matched pair."""
    counts = [len(each.pixels) for each in features]
    starts, image = np.cumsum([0, *counts]), np.repeat(np.arange(len(features)), counts)
    links = [found + starts[list(pair)] for pair, found in matches.items()]
    ends = np.concatenate([np.zeros((0, 2), int), *links]).T
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(image),) * 2)
    _, track = connected_components(graph, directed=False)

    # A track that reaches two features of one image holds a wrong match.
    _, slot, per_slot = np.unique(
        track.astype(np.int64) * len(features) + image, return_inverse=True, return_counts=True
    )
    is_single = per_slot[slot] == 1
    length = np.bincount(track, is_single)[track] * is_single
    priority = np.random.default_rng(0).random(len(track))[track] - length

    pixels = np.concatenate([each.pixels for each in features])
    sizes = np.array([lens.size for lens in lenses])[image]
    cells = image * _CELLS_PER_SIDE**2 + cell_of(pixels, sizes, _CELLS_PER_SIDE)
    chosen = [track[rank_within(cells, priority) < _TRACKS_PER_CELL]]
    for link in links:
        best = np.argsort(priority[link].max(axis=1), kind="stable")[:_TRACKS_PER_PAIR]
        chosen.append(track[link[best, 0]])
    kept = np.isin(track, np.concatenate(chosen)) & (length >= 2)
    return ImagePoints(image[kept], np.unique(track[kept], return_inverse=True)[1], pixels[kept])
