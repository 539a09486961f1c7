"""How well a DSM's standard deviations foretell its errors."""

from typing import Any

import numpy as np

# Deviations are told apart to 1%, so that memory does not grow with the number of points.
_LEAST_METRES, _BINS_PER_DECADE, _DECADES = 1e-4, 230, 8
_BINS = _BINS_PER_DECADE * _DECADES
_PARTS = 5


class UncertaintyTally:
    def __init__(self) -> None:
        # Per bin of the deviation: points, errors within it, sum of errors, sum of deviations.
        self._sums = np.zeros((4, _BINS))

    def add(self, errors: np.ndarray, deviations: np.ndarray) -> None:
        """Both in metres; a point counts unless either is NaN."""
        known = ~np.isnan(errors + deviations)
        sizes, deviations = np.abs(errors[known]), deviations[known]
        decades = np.log10(np.maximum(deviations / _LEAST_METRES, 1))
        bins = np.minimum(decades * _BINS_PER_DECADE, _BINS - 1).astype(np.intp)
        for sums, weights in zip(
            self._sums, (None, sizes <= deviations, sizes, deviations), strict=True
        ):
            sums += np.bincount(bins, weights, _BINS)

    def absorb(self, other: "UncertaintyTally") -> None:
        self._sums += other._sums

    def figures(self) -> dict[str, Any] | None:
        """Shares in percent and lengths in metres, with the fifths from surest to least sure."""
        running = np.pad(self._sums[:, self._sums[0] > 0].cumsum(axis=1), ((0, 0), (1, 0)))
        points = running[0, -1]
        if points < _PARTS:
            return None
        cuts = np.linspace(0, points, _PARTS + 1)
        within, errors, deviations = (
            np.diff(np.interp(cuts, running[0], sums)) * _PARTS / points for sums in running[1:]
        )
        return {
            "within_one_deviation": round(100 * float(within.mean()), 6),
            "least_sure_to_surest": round(float(errors[-1] / errors[0]), 6) if errors[0] else None,
            "fifths": [
                {
                    "deviation": round(float(deviation), 6),
                    "mean_absolute_error": round(float(error), 6),
                    "within_one_deviation": round(100 * float(share), 6),
                }
                for deviation, error, share in zip(deviations, errors, within, strict=True)
            ],
        }
