"""Height errors, counted so that the figures depend neither on their order nor on their number."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from ..core.statistics import NMAD_PER_MAD
from .uncertainty import UncertaintyTally

ERROR_FIGURES = ("median_error", "mean_error", "nmad", "rmse", "le90", "le95")
_STEPS_PER_METRE = 10_000
_ERROR_BITS = 40
_SLOPE_BANDS = 8
_CELL_MULTIPLES = (0.5, 1, 2)
_GROUPS = 257 * _SLOPE_BANDS  # 256 LiDAR classes, and none
_TIE = 1e-9  # metres; rounding must not push an error of exactly d beyond d


@dataclass(frozen=True)
class Distribution:
    """Ascending values, each with the number of times that it occurs."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray) -> "Distribution":
        order = np.argsort(values, kind="stable")
        return cls(values[order], counts[order])

    def quantile(self, share: float) -> float:
        """Interpolated between ranks, as by `numpy.quantile`."""
        cumulative = np.cumsum(self.counts)
        rank = share * (cumulative[-1] - 1)
        low, high = self.values[
            np.searchsorted(cumulative, [np.floor(rank), np.ceil(rank)], side="right")
        ]
        return float(low + (high - low) * (rank % 1))

    def distances_from(self, centre: float) -> "Distribution":
        return Distribution.of(np.abs(self.values - centre), self.counts)

    def percent_up_to(self, limits: np.ndarray) -> np.ndarray:
        cumulative = np.concatenate([[0], np.cumsum(self.counts)])
        reached = np.searchsorted(self.values, limits + _TIE, side="right")
        return 100 * cumulative[reached] / cumulative[-1]


class ErrorTally:
    """One DSM's errors by LiDAR class and slope band.

    Recall and accuracy are exact. For the other figures an error is kept to 0.1 mm, or to 1 mm
    beyond 1 m, so that memory does not grow with the number of points.
    """

    def __init__(self, distances: Sequence[float], cell_metres: float) -> None:
        self._cell_distances = np.array([float(f"{cell_metres * n:.3g}") for n in _CELL_MULTIPLES])
        self._distances = np.unique(distances)
        # Per group: up to each distance, beyond them all, and not measured.
        self._outcomes = np.zeros((_GROUPS, len(self._distances) + 2), np.int64)
        self._keys = [np.empty(0, np.int64)]
        self._counts = [np.empty(0, np.int64)]
        self.uncertainty = UncertaintyTally()

    def add(self, errors: np.ndarray, classes: np.ndarray, slope_bands: np.ndarray) -> None:
        """`errors` are in metres, and NaN where the DSM has no measured height."""
        groups = classes.astype(np.int64) * _SLOPE_BANDS + slope_bands
        size, measured = np.abs(errors), ~np.isnan(errors)
        outcomes = groups * self._outcomes.shape[1] + ~measured
        for distance in self._distances:
            outcomes += ~(size <= distance + _TIE)
        self._outcomes += np.bincount(outcomes, minlength=self._outcomes.size).reshape(_GROUPS, -1)

        steps = errors[measured] * _STEPS_PER_METRE
        steps = np.where(size[measured] < 1, np.rint(steps), np.round(steps, -1))
        half = 1 << _ERROR_BITS - 1
        keys = (groups[measured] << _ERROR_BITS) + half
        keys += np.clip(steps, -half, half - 1).astype(np.int64)
        keys, counts = np.unique(keys, return_counts=True)
        self._keep([keys], [counts])

    def absorb(self, other: "ErrorTally") -> None:
        self._outcomes += other._outcomes
        self._keep(other._keys, other._counts)
        self.uncertainty.absorb(other.uncertainty)

    def classes(self) -> list[int]:
        return np.unique(self._groups() // _SLOPE_BANDS).tolist()

    def slope_bands(self) -> list[int]:
        return np.unique(self._groups() % _SLOPE_BANDS).tolist()

    def errors(self, lidar_class: int | None = None, slope_band: int | None = None) -> Distribution:
        self._merge()
        chosen = _chosen(lidar_class, slope_band)[self._keys[0] >> _ERROR_BITS]
        steps = self._keys[0][chosen] % (1 << _ERROR_BITS) - (1 << _ERROR_BITS - 1)
        return Distribution.of(steps / _STEPS_PER_METRE, self._counts[0][chosen])

    def figures(
        self, lidar_class: int | None = None, slope_band: int | None = None
    ) -> dict[str, Any]:
        """Shares in percent and errors in metres; None where nothing was measured."""
        up_to = np.cumsum(self._outcomes[_chosen(lidar_class, slope_band)].sum(axis=0)).tolist()
        *within, measured, points = up_to
        errors, distances = self.errors(lidar_class, slope_band), self._cell_distances
        shares = errors.distances_from(0).percent_up_to(distances).tolist() if measured else []
        return {
            "points": points,
            "measured_points": measured,
            "recall": 100 * measured / points,
            "accuracy": {
                str(float(distance)): 100 * count / measured if measured else None
                for distance, count in zip(self._distances, within, strict=True)
            },
            "accuracy_by_cell_size": dict(zip_longest(map(str, distances.tolist()), shares)),
            **_statistics(errors),
        }

    def _groups(self) -> np.ndarray:
        return np.flatnonzero(self._outcomes.any(axis=1))

    def _keep(self, keys: list[np.ndarray], counts: list[np.ndarray]) -> None:
        self._keys += keys
        self._counts += counts
        if sum(map(len, self._keys[1:])) > len(self._keys[0]) + 1_000_000:
            self._merge()

    def _merge(self) -> None:
        if len(self._keys) > 1:
            keys, where = np.unique(np.concatenate(self._keys), return_inverse=True)
            counts = np.bincount(where, np.concatenate(self._counts), len(keys))
            self._keys, self._counts = [keys], [counts.astype(np.int64)]


def _chosen(lidar_class: int | None, slope_band: int | None) -> np.ndarray:
    classes, bands = np.divmod(np.arange(_GROUPS), _SLOPE_BANDS)
    return ((classes == lidar_class) | (lidar_class is None)) & (
        (bands == slope_band) | (slope_band is None)
    )


def _statistics(errors: Distribution) -> dict[str, float | None]:
    """The robust measures of Höhle and Höhle (2009), beside the classical ones."""
    if not len(errors.values):
        return dict.fromkeys(ERROR_FIGURES)
    median, sizes = errors.quantile(0.5), errors.distances_from(0)
    figures = {
        "median_error": median,
        "mean_error": np.average(errors.values, weights=errors.counts),
        "nmad": NMAD_PER_MAD * errors.distances_from(median).quantile(0.5),
        "rmse": np.sqrt(np.average(errors.values**2, weights=errors.counts)),
        "le90": sizes.quantile(0.9),
        "le95": sizes.quantile(0.95),
    }
    return {name: round(float(value), 6) for name, value in figures.items()}
