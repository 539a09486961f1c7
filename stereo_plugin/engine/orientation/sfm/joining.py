"""Each piece placed on the map by itself, and all gathered into one bundle."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....protocol.messages import Message
from .anchors import Anchors
from .bundle import Bundle
from .mapping import Piece
from .matches import LEAST_MATCHES
from .placement import place
from .tracks import ImagePoints
from .triangulation import agreeing_marks, triangulated

_K1 = 3  # its place among the lens parameters


def place_pieces(
    pieces: Sequence[Piece], empty: Bundle, ties: ImagePoints, marks: ImagePoints, anchors: Anchors
) -> tuple[Bundle, dict[int, Message]]:
    """`empty` with the pieces that can be placed, and why the images of the others are not."""
    block, lenses = empty, empty.lenses.copy()
    unplaced: dict[int, Message] = {}
    for piece in reversed(pieces):  # the largest piece of a lens knows it best
        for lens, added in piece.added_k1.items():
            lenses[lens, _K1] = empty.lenses[lens, _K1] + added

    # Pieces with control come first: they tell how far GPS is off for the others.
    with_control = marks.image[np.isfinite(anchors.control[marks.point, 0])]
    for piece in sorted(pieces, key=lambda each: not np.isin(with_control, each.images).any()):
        part = _as_bundle(piece, replace(empty, gps_offset=block.gps_offset))
        part = triangulated(part, ties + agreeing_marks(part, marks))
        if np.isfinite(part.points[:, 0]).sum() < LEAST_MATCHES:
            continue
        placed = place(part, anchors, empty.lenses, not block.oriented.any())
        if isinstance(placed, Message):
            unplaced |= dict.fromkeys(piece.images.tolist(), placed)
        else:
            block = block.updated(placed.only(images=~block.oriented, points=False))
    return replace(block, lenses=lenses), unplaced


def _as_bundle(piece: Piece, empty: Bundle) -> Bundle:
    rotations, centres, lenses = empty.rotations.copy(), empty.centres.copy(), empty.lenses.copy()
    rotations[piece.images], centres[piece.images] = piece.rotations, piece.centres
    lenses[list(piece.added_k1), _K1] += list(piece.added_k1.values())
    return replace(empty, rotations=rotations, centres=centres, lenses=lenses)
