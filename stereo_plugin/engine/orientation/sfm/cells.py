"""Even samples: split a plane into cells, and take the best few of each."""

import numpy as np


def cell_of(places: np.ndarray, extent: np.ndarray, per_side: int) -> np.ndarray:
    """The cell numbers of places (n, 2) that lie between zero and `extent`."""
    column, row = (places / extent * per_side).astype(int).clip(0, per_side - 1).T
    return row * per_side + column


def rank_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each item, how many of its group come before it in the order of `keys`."""
    order = np.lexsort((keys, groups))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
