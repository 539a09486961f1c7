"""Where pseudo-labels and the validation's reference come from, a piece of ground at a time."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor

from ..matching.matcher import Matcher
from .pseudo_labels import PseudoLabels, validation_labels
from .tiles import TrainingTile
from .validation import ValidationTile

_CONTEXT = 16  # rows that the matcher sees on each side of the held-out ones

Labeller = Callable[[Matcher, Tensor, tuple[int, int]], PseudoLabels]


class LabelledTiles(NamedTuple):
    tiles: list[TrainingTile]
    labels: list[PseudoLabels]  # one for each tile, or none if the method needs none
    validation: list[ValidationTile]

    def joined(self, more: LabelledTiles) -> LabelledTiles:
        return LabelledTiles(
            self.tiles + more.tiles, self.labels + more.labels, self.validation + more.validation
        )


class Teacher(Protocol):
    @property
    def kind(self) -> str:
        """pair, block or reference."""

    def digest(self) -> str:
        """Of all that its labels depend on, but for the model."""

    def __len__(self) -> int:
        """How many pieces it has. Any first few are a fair sample."""

    def label(self, matcher: Matcher, index: int) -> LabelledTiles:
        """One piece, with the help of the best model so far."""


@dataclass(frozen=True)
class PairTeacher:
    """Knows nothing but each tile's own two images."""

    tiles: Sequence[TrainingTile]
    labeller: Labeller | None
    is_for_dsm: bool
    stand_in: Matcher | None = None  # makes the validation's reference if the model cannot yet

    kind = "pair"

    def digest(self) -> str:
        digest = hashlib.sha256(repr([tile[1:] for tile in self.tiles]).encode())
        for tile in self.tiles:
            digest.update(tile.images.nan_to_num(0).numpy().tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.tiles)

    def label(self, matcher: Matcher, index: int) -> LabelledTiles:
        tile = self.tiles[index]
        labels = [self.labeller(matcher, tile.images, tile.search)] if self.labeller else []
        rows = slice(max(tile.held_out.start - _CONTEXT, 0), tile.held_out.stop + _CONTEXT)
        strip = TrainingTile(tile.images[:, rows].clone(), tile.search)
        reference = validation_labels(self.stand_in or matcher, strip.images, strip.search)
        reference = reference._replace(weight=reference.weight * ~tile.trainable()[rows])
        return LabelledTiles([tile], labels, [ValidationTile.of(strip, reference, self.is_for_dsm)])
