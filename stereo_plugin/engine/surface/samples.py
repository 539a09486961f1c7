"""Rectified tile pairs from all over a project, to learn from."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...protocol.events import Progress
from ...protocol.messages import Message
from ..core.calls import Caller
from ..core.statistics import spread_out
from ..matching.matcher import Matcher
from ..orientation.placement import PlacedBlock
from .coarse_match import CoarseMatch
from .tile import measure, rectify

_LEAST_DATA = 0.3  # of a tile's pixels


class RectifiedPair(NamedTuple):
    left: Tensor  # grey, on the matcher's device; NaN is no data
    right: Tensor
    disparities: tuple[int, int]
    name: str  # of the two images
    place: tuple[float, float]  # on the map; different pairs may show the same ground


def sample_tiles(
    placed: PlacedBlock, matcher: Matcher, caller: Caller, count: int, size: int = 384
) -> Iterator[RectifiedPair]:
    """Up to `count` tiles of at most `size` pixels of ground plus context, always the same ones.

    They come in turns from each pair and spread over it, so any first few are a fair sample.
    """
    centres = np.array([pair.centre for pair in placed.pairs])
    queues = []
    chosen = [placed.pairs[index] for index in spread_out(centres, max(count // 4, 6))]
    for done, pair in enumerate(chosen):
        caller.report(Progress(Message("Finding heights"), done, len(chosen)))
        found = placed.with_ties([pair], caller).ties[pair.indices]
        if not found.fits:
            continue
        coarse = CoarseMatch.of(pair, found)
        if loaded := coarse.load():
            geometry, extents = coarse.divide(loaded, measure(loaded.tile, matcher), size)
            order = (
                spread_out(np.array([extent.bounds[:2] for extent in extents]), count)
                if extents
                else []
            )
            queues.append([(geometry, extents[index], coarse.lattice) for index in order])
    turns = (each for turn in zip_longest(*queues) for each in turn if each)
    for geometry, extent, lattice in turns:
        if count == 0:
            return
        if loaded := geometry.load(extent, lattice):
            left, right = rectify(loaded.tile, matcher.device)
            if min(image.isfinite().float().mean() for image in (left, right)) >= _LEAST_DATA:
                count -= 1
                x, y, _ = loaded.origin.tolist()
                name = "{left} + {right}".format(**geometry.pair.names)
                yield RectifiedPair(left, right, loaded.tile.disparities, name, (x, y))
