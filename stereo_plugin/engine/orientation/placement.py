"""A block on the ground: its footprints, its pairs, and the tie points that test its cameras."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...protocol.messages import Message
from ..block.block import Block, Indices
from ..block.footprints import Footprints, footprints_on, without_margins
from ..block.pairs import Pair, choose_pairs
from ..core.calls import Caller
from ..core.statistics import spread_out
from ..formats.polygons import Polygons
from ..geometry.terrain import Terrain
from .neighbours import first_trials
from .pair_ties import PairTies, measure_ties

_QUICK_PIXELS = 300e6  # what a check may read whole, beyond the pairs that it samples
_QUICK_IMAGES = 12
_SAMPLED_PAIRS = 6
_GROUND_CELLS_PER_PAIR, _MOST_GROUND_CELLS = 48, 1024  # each way


@dataclass(frozen=True, eq=False)
class PlacedBlock:
    block: Block
    footprints: Footprints
    pairs: list[Pair]
    ties: Mapping[Indices, PairTies]  # of the pairs that have been measured
    sample: tuple[Indices, ...] = ()  # those of them that stand for the block in a diagnosis

    @cached_property
    def overlap(self) -> Polygons:
        """The area of interest that two images show, whether or not it can be matched."""
        return Polygons.union_of([pair.region for pair in self.pairs], self.block.crs)

    def with_ties(self, pairs: Iterable[Pair], caller: Caller) -> PlacedBlock:
        """With tie points for those of `pairs` that have none yet."""
        downscale = self.block.options.downscale
        calls = {
            pair.indices: partial(measure_ties, pair.photos, pair.centre[2], downscale)
            for pair in pairs
            if pair.indices not in self.ties
        }
        return replace(
            self, ties={**self.ties, **caller.each(Message("Measuring tie points"), calls)}
        )


def place(block: Block, caller: Caller) -> PlacedBlock:
    """Finds the rough ground and the pairs, and measures a sample of them.

    If no raw images fit their cameras, the ground is a guess and there are no pairs.
    """
    ground, ties = block.projection_surface, {}
    if ground is None:
        ties = _first_ties(block, caller)
        if not any(each.fits for each in ties.values()):
            guess = Terrain.level(min(each.start_height for each in ties.values()))
            return PlacedBlock(block, footprints_on(block, guess, {}), [], ties, tuple(ties))
        # The others get a second chance, now that the ground is known.
        ties = {indices: each for indices, each in ties.items() if each.fits}
        ground = ground_of(ties)
    footprints = without_margins(block, footprints_on(block, ground, {}), caller, _QUICK_PIXELS)
    pairs = choose_pairs(block, footprints)
    widest = max(pair.overlap for pair in pairs)
    wide = [pair for pair in pairs if pair.overlap >= widest / 2]
    sample = [wide[i] for i in spread_out(np.array([p.centre for p in wide]), _SAMPLED_PAIRS)]
    placed = PlacedBlock(block, footprints, pairs, ties, tuple(pair.indices for pair in sample))
    return placed.with_ties(sample, caller)


def is_small(block: Block) -> bool:
    """Whether all of it can be read in seconds."""
    return sum(image.width * image.height for image in block.images) <= _QUICK_PIXELS


def is_quickly_measured(block: Block) -> bool:
    """Whether all its pairs can be measured and adjusted in seconds."""
    return len(block.images) <= _QUICK_IMAGES and is_small(block)


def ground_of(ties: Mapping[Indices, PairTies]) -> Terrain:
    """A rough surface through the tie points of the pairs that fit."""
    points = [ties[indices].ground for indices in sorted(ties) if ties[indices].fits]
    cells = min(round(_GROUND_CELLS_PER_PAIR * math.sqrt(len(points))), _MOST_GROUND_CELLS)
    return Terrain.through(np.concatenate(points), cells)


def _first_ties(block: Block, caller: Caller) -> dict[Indices, PairTies]:
    """Raw images have no footprints until some neighbours have been matched."""
    ties: dict[Indices, PairTies] = {}
    for trials in first_trials(block, _SAMPLED_PAIRS):
        for indices, height in trials:
            if not (indices in ties and ties[indices].fits):
                call = partial(measure_ties, block.both(indices), height, block.options.downscale)
                (found,) = caller.call([call])
                ties[indices] = found if found.fits else ties.get(indices, found)
            if ties[indices].fits:
                break
    return ties
