"""Features matched between two images, and verified by their relative orientation."""

from collections.abc import Sequence

import numpy as np

from ....protocol.events import Progress, Report
from ....protocol.messages import Message
from ...core.threads import in_threads
from .colmap import pycolmap
from .features import Features
from .lenses import WorkingLens, pinhole, pinhole_pixels
from .pairs import IndexPair, first_pairs, further_pairs, nearest_images, similar_images

PairMatches = dict[
    IndexPair, np.ndarray
]  # (n, 2) feature indices in the first and the second image

LEAST_MATCHES = 15
_MOST_DISTANCE_RATIO = 0.85  # of the best match to the second best (Lowe 2004)
_MOST_TURN_DIFFERENCE = np.radians(30)
_MOST_EPIPOLAR_ERROR_PX = 3.0
_LEAST_INLIER_SHARE = 0.3
_MOST_TRIALS = 500
_ROWS_IN_CACHE = 256


def match_images(
    features: Sequence[Features],
    lenses: Sequence[WorkingLens],
    positions: np.ndarray,
    sequence: Sequence[int],
    report: Report,
) -> PairMatches:
    """The verified matches of a block. `lenses` and `positions` have one entry for each image."""
    matches: PairMatches = {}

    def match(pair: IndexPair) -> np.ndarray:
        first, second = pair
        return match_pair(features[first], features[second], lenses[first], lenses[second])

    def match_all(pairs: list[IndexPair], stage: Message) -> None:
        for done, found in enumerate(in_threads(match, pairs)):
            report(Progress(stage, done + 1, len(pairs)))
            if len(found):
                matches[pairs[done]] = found

    nearest, similar = nearest_images(positions), similar_images(features)
    pairs = first_pairs(sequence, nearest, similar)
    match_all(sorted(pairs), Message("Matching features"))
    further = further_pairs(matches, nearest, similar) - pairs
    match_all(sorted(further), Message("Matching weakly tied images"))
    return matches


def match_pair(
    first: Features, second: Features, lens: WorkingLens, second_lens: WorkingLens
) -> np.ndarray:
    """Feature indices (n, 2); empty unless enough of them fit one relative orientation."""
    none = np.zeros((0, 2), int)
    if min(len(first.pixels), len(second.pixels)) < LEAST_MATCHES:
        return none
    found = _nearest_descriptors(first.descriptors, second.descriptors)
    if len(found) >= LEAST_MATCHES:
        found = found[_turn_alike(second.angles[found[:, 1]] - first.angles[found[:, 0]])]
    if len(found) < LEAST_MATCHES:
        return none
    options = pycolmap.RANSACOptions(
        max_error=_MOST_EPIPOLAR_ERROR_PX,
        min_num_trials=20,
        max_num_trials=_MOST_TRIALS,
        random_seed=0,
    )
    fit = pycolmap.estimate_essential_matrix(
        pinhole_pixels(lens, first.pixels[found[:, 0]]),
        pinhole_pixels(second_lens, second.pixels[found[:, 1]]),
        pinhole(lens),
        pinhole(second_lens),
        options,
    )
    if not fit or fit["num_inliers"] < max(LEAST_MATCHES, _LEAST_INLIER_SHARE * len(found)):
        return none
    return found[fit["inlier_mask"]]


def _nearest_descriptors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One-to-one matches that pass the ratio test. A matrix product beats pycolmap's CPU search."""
    queries, targets = (each.astype(np.float32) for each in (first, second))
    for vectors in (queries, targets):
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
    nearest, cosines = np.zeros(len(first), int), np.zeros((2, len(first)), np.float32)
    for start in range(0, len(first), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        products = queries[rows] @ targets.T
        nearest[rows] = products.argmax(axis=1)
        best = np.arange(len(products)), nearest[rows]
        cosines[0, rows], products[best] = products[best], 0
        cosines[1, rows] = products.max(axis=1)
    best_distance, second_distance = np.sqrt((1 - cosines).clip(0))
    passed = np.flatnonzero(best_distance < _MOST_DISTANCE_RATIO * second_distance)
    passed = passed[np.argsort(best_distance[passed], kind="stable")]
    passed = passed[np.unique(nearest[passed], return_index=True)[1]]
    return np.column_stack([passed, nearest[passed]])


def _turn_alike(turns: np.ndarray) -> np.ndarray:
    """Which features turn as most do: seen from above, the ground turns as a whole."""
    candidates = np.linspace(0, 2 * np.pi, 36, endpoint=False)[:, None]
    closeness = np.cos(turns - candidates) - np.cos(_MOST_TURN_DIFFERENCE)
    return closeness[closeness.clip(0).sum(axis=1).argmax()] > 0
