"""Absolute orientation: the scale, rotation and shift that put a piece on the map."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from ....protocol.messages import Message
from .anchors import Anchors
from .bundle import Bundle
from .ground import ground_normal
from .priors import Priors, misfits
from .soundness import objection

_TRIALS = 200
_REWEIGHTINGS = 3


def place(
    piece: Bundle, anchors: Anchors, stated_lenses: np.ndarray, is_first: bool
) -> Bundle | Message:
    """A triangulated piece in local metres, or why that cannot be done soundly."""
    placed = _roughly_placed(_levelled(piece, anchors), anchors)
    if placed is None:
        return Message(
            "Its group of {count} images has neither two GPS positions nor three control points "
            "that are each marked in two of them.",
            count=int(piece.oriented.sum()),
        )
    for _ in range(_REWEIGHTINGS):
        placed = refit(placed, anchors, stated_lenses)
    return objection(placed, Priors.at([placed], anchors, stated_lenses), is_first) or placed


def refit(part: Bundle, anchors: Anchors, stated_lenses: np.ndarray) -> Bundle:
    """A connected bundle, moved as a whole to where it fits its priors best."""
    priors = Priors.at([part], anchors, stated_lenses)
    middle = np.nanmean(part.points, axis=0)
    reach = float(np.nanmedian(np.linalg.norm(part.points - middle, axis=1)))
    has_both = all(np.isfinite(misfits(part, anchors)[kind]).any() for kind in (0, 2))

    def moved(bundle: Bundle, metres: np.ndarray) -> Bundle:
        scale, rotation = np.exp(metres[0] / reach), Rotation.from_rotvec(metres[1:4] / reach)
        shift = middle - scale * rotation.apply(middle) + metres[4:7]
        bundle = replace(bundle, gps_offset=bundle.gps_offset + has_both * metres[7:])
        return bundle.moved(scale, rotation.as_matrix(), shift)

    # The priors see only the control and a sample of the ground, so the search carries no more.
    used = np.union1d(np.arange(len(anchors.control)), priors.ground.indices // 3).astype(int)
    sample = replace(part, points=part.points[used])
    priors = replace(priors, ground=priors.ground[:, (3 * used[:, None] + np.arange(3)).ravel()])
    best = minimize(
        lambda metres: priors.costs(moved(sample, metres)).sum(), np.zeros(10), tol=1e-3
    )
    return moved(part, best.x)


def _levelled(piece: Bundle, anchors: Anchors) -> Bundle:
    """Turned so that z points up by the gimbal, or else by the ground."""
    ups = -np.einsum("nji,nj->ni", piece.rotations, anchors.down)[piece.oriented]
    if np.isfinite(ups).any():
        up = np.nanmedian(ups, axis=0)
    else:
        up = ground_normal(piece.points)
        up *= -np.sign(up @ piece.mean_view)
    turn, _ = Rotation.align_vectors([[0, 0, 1]], [up / np.linalg.norm(up)])
    return piece.moved(1, turn.as_matrix(), np.zeros(3))


def _roughly_placed(piece: Bundle, anchors: Anchors) -> Bundle | None:
    """By the control if there is enough, else by GPS. A levelled piece stays level."""
    marked = _known_in_both(piece.points[: len(anchors.control)], anchors.control)
    fixes = _known_in_both(piece.centres, anchors.gps - piece.gps_offset)
    similarity = _plan_similarity(*(marked if len(marked[0]) >= 3 else fixes))
    if similarity is None:
        return None
    piece = piece.moved(*similarity)
    if len(marked[0]):
        piece = piece.moved(1, np.eye(3), -np.nanmedian(misfits(piece, anchors)[2], axis=0))
        if len(fixes[0]):
            offset = piece.gps_offset - np.nanmedian(misfits(piece, anchors)[0], axis=0)
            piece = replace(piece, gps_offset=offset)
    return piece


def _plan_similarity(
    source: np.ndarray, target: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """Scale, rotation about z and shift, by the least median error among trials on two points."""
    if len(source) < 2:
        return None
    before, after = (points[:, 0] + 1j * points[:, 1] for points in (source, target))
    one, other = np.random.default_rng(0).integers(len(source), size=(2, _TRIALS, 1))
    differ = ((before[one] != before[other]) & (after[one] != after[other]))[:, 0]
    if not differ.any():
        return None
    one, other = one[differ], other[differ]
    factors = (after[other] - after[one]) / (before[other] - before[one])
    errors = np.abs(factors * (before - before[one]) + after[one] - after)
    # Two errors are zero by construction, so the median is that of the others.
    median = np.sort(errors, axis=1)[:, min(len(source) // 2 + 1, len(source) - 1)]
    factor = factors[median.argmin(), 0]
    rotation = Rotation.from_euler("z", np.angle(factor)).as_matrix()
    return abs(factor), rotation, np.median(target - abs(factor) * source @ rotation.T, axis=0)


def _known_in_both(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(first + second)[:, 0]
    return first[known], second[known]
