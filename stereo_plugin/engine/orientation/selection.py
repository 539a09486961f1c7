"""The stage that selects the pairs to match: those whose tie points show that they fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ...protocol.messages import Message
from ..block.footprints import footprints_on, without_margins
from ..block.pairs import Pair, choose_pairs
from ..core.calls import Caller
from .diagnosis import misfit
from .placement import PlacedBlock, ground_of


@dataclass(frozen=True, eq=False)
class PairSelection:
    placed: PlacedBlock
    pairs: list[Pair]  # that are matched
    left_out: list[tuple[Pair, Message]]  # each with the reason

    @classmethod
    def of(cls, placed: PlacedBlock) -> PairSelection:
        """Leaves out the pairs that have been measured and do not fit."""
        faults = {
            pair: misfit(placed.block, pair.indices, ties)
            for pair in placed.pairs
            if (ties := placed.ties.get(pair.indices)) and not ties.fits
        }
        if len(faults) == len(placed.pairs):
            raise faults[placed.pairs[0]]
        usable = [pair for pair in placed.pairs if pair not in faults]
        return cls(placed, usable, [(pair, fault.message) for pair, fault in faults.items()])

    @property
    def crs(self) -> str:
        return self.placed.block.crs

    @property
    def left_out_record(self) -> list[dict[str, Any]]:
        pairs = [{**pair.names, "reason": why} for pair, why in self.left_out]
        return [*self.placed.block.left_out_record, *pairs]

    @property
    def warnings(self) -> list[Message]:
        return [Message("A pair is left out. {why}", why=why) for _, why in self.left_out]


def select_pairs(placed: PlacedBlock, caller: Caller) -> PairSelection:
    """Measures every pair, and chooses the pairs again on the ground that all of them give."""
    block, placed = placed.block, placed.with_ties(placed.pairs, caller)
    ground = block.projection_surface or ground_of(placed.ties)
    footprints = footprints_on(block, ground, placed.footprints.outlines)
    footprints = without_margins(block, footprints, caller)
    placed = replace(placed, footprints=footprints, pairs=choose_pairs(block, footprints))
    return PairSelection.of(placed.with_ties(placed.pairs, caller))
