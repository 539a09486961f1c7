"""Which images to match: a bounded number of candidates for each, so the work grows linearly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from .features import Features

IndexPair = tuple[int, int]  # image indices, the smaller first

_NEAREST = 6
_SIMILAR = 2  # for an image with a position, in case that is wrong
_WELL_CONNECTED = 6  # pairs of one image
_MOST_CANDIDATES = 14
_VISUAL_WORDS = 32
_TRAINING_DESCRIPTORS = 10_000
_CLUSTERING_STEPS = 6


def nearest_images(positions: np.ndarray) -> list[list[int]]:
    """For each image the others by distance; none where its position (n, 3) is NaN."""
    known = np.flatnonzero(np.isfinite(positions[:, 0]))
    nearest: list[list[int]] = [[] for _ in positions]
    if len(known) > 1:
        places = positions[known, :2]
        _, found = KDTree(places).query(places, min(_MOST_CANDIDATES + 1, len(known)))
        for image, others in zip(known, known[found].tolist(), strict=True):
            nearest[image] = [other for other in others if other != image]
    return nearest


def similar_images(features: Sequence[Features]) -> list[list[int]]:
    """For each image the others by appearance, compared as VLAD vectors (Jégou et al. 2010)."""
    share = _TRAINING_DESCRIPTORS // len(features) + 1
    sample = np.concatenate([each.descriptors[:share] for each in features]).astype(np.float32)
    if len(sample) < _VISUAL_WORDS:
        return [[] for _ in features]
    words = np.random.default_rng(0).choice(sample, _VISUAL_WORDS, replace=False)
    for _ in range(_CLUSTERING_STEPS):
        sums, counts = _sums_by_word(sample, words)
        words = np.where(counts > 0, sums / counts.clip(1), words)
    vectors = np.zeros((len(features), words.size), np.float32)
    for vector, each in zip(vectors, features, strict=True):
        sums, counts = _sums_by_word(each.descriptors.astype(np.float32), words)
        vector[:] = _unit(sums - counts * words).ravel()
    vectors = _unit(vectors - vectors.mean(axis=0))
    order = np.argsort(-vectors @ vectors.T, axis=1, kind="stable")[:, : _MOST_CANDIDATES + 1]
    return [[other for other in row if other != image] for image, row in enumerate(order.tolist())]


def first_pairs(
    sequence: Sequence[int], nearest: list[list[int]], similar: list[list[int]]
) -> set[IndexPair]:
    """Images that follow each other in `sequence`, lie close together or look alike."""
    pairs = {_pair(*both) for both in pairwise(sequence)}
    for image, (near, alike) in enumerate(zip(nearest, similar, strict=True)):
        others = near[:_NEAREST] + alike[: _SIMILAR if near else _NEAREST]
        pairs |= {_pair(image, other) for other in others}
    return pairs


def further_pairs(
    matches: Mapping[IndexPair, Sized], nearest: list[list[int]], similar: list[list[int]]
) -> set[IndexPair]:
    """More candidates for the images with few matched pairs, such as their partners' partners."""
    partners = defaultdict(list)
    for first, second in matches:
        partners[first].append(second)
        partners[second].append(first)
    pairs = set()
    for image, (near, alike) in enumerate(zip(nearest, similar, strict=True)):
        if len(partners[image]) < _WELL_CONNECTED:
            indirect = Counter(other for one in partners[image] for other in partners[one])
            votes = _votes([[other for other, _ in indirect.most_common()], near, alike])
            others = [other for other, _ in votes.most_common() if other != image]
            pairs |= {_pair(image, other) for other in others[:_MOST_CANDIDATES]}
    return pairs


def _votes(rankings: Iterable[list[int]]) -> Counter[int]:
    votes: Counter[int] = Counter()
    for ranking in rankings:
        votes.update(
            {image: _MOST_CANDIDATES - at for at, image in enumerate(ranking[:_MOST_CANDIDATES])}
        )
    return votes


def _pair(one: int, other: int) -> IndexPair:
    return min(one, other), max(one, other)


def _sums_by_word(descriptors: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum (word, 128) and count (word, 1) of the descriptors nearest to each word."""
    nearest = (descriptors @ words.T - (words**2).sum(axis=1) / 2).argmax(axis=1)
    members = np.eye(len(words), dtype=np.float32)[nearest].T
    return members @ descriptors, members.sum(axis=1, keepdims=True)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
