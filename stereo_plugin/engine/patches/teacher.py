"""Labels a block's pairs with the surface of all of them, or with a reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...protocol.events import Report
from ...protocol.messages import UserError
from ..block.fingerprint import fingerprint
from ..formats.polygons import Polygons
from ..formats.references import Reference
from ..learning.multi_view import Surface, labelled
from ..learning.teachers import LabelledTiles
from ..learning.validation import ValidationTile
from ..matching.matcher import Matcher
from ..orientation.placement import PlacedBlock
from ..orientation.selection import PairSelection
from .layout import Lattice, ranked, squares_over
from .reconstruction import Patch, PatchReconstruction
from .reference import ReferencePatch, black_squares, reference_patches

_HELD_OUT = range(1, 13, 3)  # of the patches
_PIXELS_PER_PATCH = 90_000
_FEWEST_PATCHES, _MOST_PATCHES = 3, 18  # the latter bounds the memory
_VALIDATED_PAIRS = 3  # of a held-out patch, from the longest base to the shortest


@dataclass(frozen=True)
class BlockTeacher:
    reconstruction: PatchReconstruction
    outlines: Sequence[Polygons]
    references: Sequence[ReferencePatch] = ()  # one for each outline, if they are to teach

    @classmethod
    def of_block(cls, placed: PlacedBlock, pixels: float, folder: Path) -> BlockTeacher | None:
        """On about `pixels` of ground. None if too little of it lies in two pairs that fit."""
        placed = replace(placed, pairs=PairSelection.of(placed).pairs)
        lattice = Lattice.over(placed)
        squares = ranked(lattice, squares_over(lattice, placed), placed, 2)[: _count(pixels)]
        if len(squares) < _FEWEST_PATCHES:
            return None
        return cls(PatchReconstruction(placed, folder), list(map(lattice.outline, squares)))

    @classmethod
    def of_reference(
        cls, placed: PlacedBlock, reference: Reference, pixels: float, folder: Path, report: Report
    ) -> BlockTeacher:
        lattice = Lattice.over(placed)
        squares = black_squares(reference, lattice, placed.overlap.bounds, report)
        squares = ranked(lattice, squares, placed, 1)[: _count(pixels)]
        if len(squares) <= _HELD_OUT.start:
            raise UserError(
                "reference_misses",
                "{reference} covers too little of the stereo overlap to learn from, or is too "
                "sparse. Give more tiles, or learn without it.",
                reference=reference.name,
            )
        references = reference_patches(reference, lattice, squares, report)
        outlines = list(map(lattice.outline, squares))
        return cls(PatchReconstruction(placed, folder), outlines, references)

    @property
    def kind(self) -> str:
        return "reference" if self.references else "block"

    def digest(self) -> str:
        block = self.reconstruction.placed.block
        heights = [float(each.points.z.sum()) for each in self.references]
        return fingerprint(block, block.options, self.outlines, heights)

    def __len__(self) -> int:
        return len(self.outlines)

    def label(self, matcher: Matcher, index: int) -> LabelledTiles:
        found = LabelledTiles([], [], [])
        patch = self.reconstruction.of(self.outlines[index], matcher)
        surface = patch and self._surface(patch, index)
        if not (patch and surface):
            return found
        is_held_out = index in _HELD_OUT
        for number in _validated(patch) if is_held_out else range(len(patch.tasks)):
            own = patch.surface(without=number) if is_held_out and not self.references else surface
            pair = patch.pair(number)
            if both := pair and labelled(pair, own):
                if is_held_out:
                    found.validation.append(ValidationTile.of(*both, is_for_dsm=True))
                else:
                    found.tiles.append(both[0])
                    found.labels.append(both[1])
        return found

    def _surface(self, patch: Patch, index: int) -> Surface | None:
        if self.references:
            return self.references[index].laid_on(patch.surface(), patch.grid, patch.base)
        return patch.surface() if len(patch.tasks) > 1 else None


def _count(pixels: float) -> int:
    return min(max(int(pixels / _PIXELS_PER_PATCH), _FEWEST_PATCHES), _MOST_PATCHES)


def _validated(patch: Patch) -> list[int]:
    by_base = np.argsort([pair.height_per_pixel for pair in patch.selection.pairs])
    places = np.linspace(0, len(by_base) - 1, min(_VALIDATED_PAIRS, len(by_base)))
    return by_base[places.astype(int)].tolist()
