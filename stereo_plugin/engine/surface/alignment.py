"""The height shifts that make overlapping pairs agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

_FEWEST_CELLS = 30
# The weight of a prior of no shift. Without it, small differences would tilt a long strip.
_PRIOR_WEIGHT = 0.03


class Alignment:
    """Collects height differences block by block, and solves for one shift per pair."""

    def __init__(self) -> None:
        self._differences: dict[tuple[int, int], list[tuple[float, int]]] = defaultdict(list)

    def add(self, layers: Mapping[int, np.ndarray]) -> None:
        """One block's heights by pair, NaN where there are none."""
        for first, second in combinations(sorted(layers), 2):
            differences = layers[second] - layers[first]
            differences = differences[np.isfinite(differences)]
            if len(differences) >= _FEWEST_CELLS:
                self._differences[first, second].append((np.median(differences), len(differences)))

    def shifts(self, height_per_pixel: np.ndarray) -> np.ndarray:
        """What to add to each pair's heights. The more precise a pair, the less it moves."""
        if not self._differences:
            return np.zeros(len(height_per_pixel))
        edges = np.array(list(self._differences))
        gaps, cells = np.array([_pooled(blocks) for blocks in self._differences.values()]).T
        links = sparse.csr_matrix(
            (np.tile([1.0, -1.0], len(edges)), edges.ravel(), np.arange(0, edges.size + 1, 2)),
            shape=(len(edges), len(height_per_pixel)),
        )
        weighted = links.T @ sparse.diags(np.sqrt(cells / cells.max()))
        priors = sparse.diags(_PRIOR_WEIGHT * (height_per_pixel.min() / height_per_pixel) ** 2)
        return linalg.spsolve((weighted @ links + priors).tocsc(), weighted @ gaps)


def _pooled(blocks: list[tuple[float, int]]) -> tuple[float, float]:
    """The weighted median of the blocks' medians, and the count of their cells."""
    medians, cells = np.array(sorted(blocks)).T
    return medians[np.searchsorted(cells.cumsum(), cells.sum() / 2)], cells.sum()
