"""Which pairs measure each place so far, and what a further pair would add to them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.grid import Window
from .block import Indices
from .overlaps import Overlaps

# Base-to-height ratios. Long bases measure finely; short ones see into alleys and match trees.
_LONG_BASE, _SHORT_BASE = 0.3, 0.15
_SHORT_MERIT = 0.8  # so that a place's first pair is a long one
# What is left of a pair's merit for each pair there with the same kind of base, the same direction
# of base, or one of its images.
_REPEATED = 0.7
# A satellite passes at one time of day, so the season sets the light as well as the leaves.
_SEASON_DAYS = 45  # apart in the year, at which a pair has half its merit
_KEPT_PER_YEAR = 0.7  # of that merit, as the ground changes
_YEAR = 365.25


class Candidate(NamedTuple):
    indices: Indices
    share: float  # of the smaller footprint
    base_to_height: float
    direction: float  # of the base, in radians
    days_apart: int = 0  # also where the dates are unknown


class Coverage:
    """On the grid of the `overlaps`."""

    def __init__(self, overlaps: Overlaps) -> None:
        self._overlaps = overlaps
        self.counts, self._short = np.zeros((2, *overlaps.grid.shape), np.uint8)
        # Angles are doubled, since opposite bases are alike.
        self._directions = np.zeros(overlaps.grid.shape, np.complex64)
        self._uses = {i: np.zeros(w.shape, np.uint8) for i, w in overlaps.windows.items()}

    def add(self, pair: Candidate, window: Window, cells: np.ndarray) -> None:
        self.counts[window.slices] += cells
        if pair.base_to_height < math.sqrt(_LONG_BASE * _SHORT_BASE):
            self._short[window.slices] += cells
        self._directions[window.slices][cells] += np.exp(2j * pair.direction)
        for uses in self._uses_of(pair, window):
            uses += cells

    def merit(self, pair: Candidate, window: Window, cells: np.ndarray) -> float:
        """Of a pair on `cells` of its window. Adding pairs never raises it."""
        layers = [layer[window.slices] for layer in (self.counts, self._short, self._directions)]
        count, short, directions, *uses = (
            layer[cells].sum().item() / np.count_nonzero(cells)
            for layer in (*layers, *self._uses_of(pair, window))
        )
        parallel = (count + (directions * np.exp(-2j * pair.direction)).real) / 2
        fitness = max(
            _fitness(pair, _LONG_BASE) * _REPEATED ** (count - short),
            _fitness(pair, _SHORT_BASE) * _REPEATED**short * _SHORT_MERIT,
        )
        return float(
            pair.share * fitness * _likeness(pair.days_apart) * _REPEATED ** (parallel + sum(uses))
        )

    def _uses_of(self, pair: Candidate, window: Window) -> list[np.ndarray]:
        """How many pairs each of the two images is part of, as views of the window."""
        windows = self._overlaps.windows
        return [self._uses[i][window.relative_to(windows[i]).slices] for i in pair.indices]


def _fitness(pair: Candidate, best: float) -> float:
    return math.exp(-(math.log(max(pair.base_to_height, 1e-6) / best) ** 2))


def _likeness(days_apart: int) -> float:
    seasons = math.remainder(days_apart, _YEAR) / _SEASON_DAYS
    return float(_KEPT_PER_YEAR ** (days_apart / _YEAR) / (1 + seasons**2))
