"""Which points lie inside a set of polygons."""

import re

import numpy as np

_CELLS = 400  # per side of the index
_PAIRS_AT_ONCE = 2_000_000


class Area:
    """Polygons with holes, given as closed rings of (x, y) that do not cross each other.

    The test is exact. An index answers for the cells that no edge touches, which is most of them.
    """

    def __init__(self, rings: list[np.ndarray]) -> None:
        corners = np.concatenate(rings)
        self._low = corners.min(axis=0)
        self._scale = _CELLS / (corners.max(axis=0) - self._low)
        self._start = np.concatenate([ring[:-1] for ring in rings]) - self._low
        self._end = np.concatenate([ring[1:] for ring in rings]) - self._low

        # Two more cells on each side: one that edges may touch, and one for all that lies beyond.
        rows, columns = np.indices((_CELLS + 4, _CELLS + 4)).reshape(2, -1) - 1.5
        self._inside = self._encloses(columns / self._scale[0], rows / self._scale[1])
        self._touched = np.zeros_like(self._inside)
        for x, y in self._along_edges():
            self._touched[self._cell(x, y)] = True

    @classmethod
    def from_wkt(cls, wkt: str) -> "Area":
        rings = re.findall(r"\(([^()]+)\)", wkt)
        return cls([np.loadtxt(ring.split(",")) for ring in rings])

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        x, y = x - self._low[0], y - self._low[1]
        cells = self._cell(x, y)
        inside = self._inside[cells]
        unsure = np.flatnonzero(self._touched[cells])
        inside[unsure] = self._encloses(x[unsure], y[unsure])
        return inside

    def _cell(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        column = np.clip(x * self._scale[0] + 2, 0, _CELLS + 3).astype(np.intp)
        row = np.clip(y * self._scale[1] + 2, 0, _CELLS + 3).astype(np.intp)
        return row * (_CELLS + 4) + column

    def _along_edges(self) -> list[np.ndarray]:
        """Corners of small boxes that together cover every edge."""
        run = self._end - self._start
        steps = np.ceil(2 * np.abs(run * self._scale).max(axis=1)).astype(int) + 1
        edge, step = _spread(np.zeros_like(steps), steps)
        centres = self._start[edge] + run[edge] * ((step + 0.5) / steps[edge])[:, None]
        reach = 0.3 / self._scale
        return [(centres + reach * (i, j)).T for i in (-1, 1) for j in (-1, 1)]

    def _encloses(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The even-odd rule. As in a north-up raster, west and north edges count as inside."""
        order = np.argsort(y)
        x, y = x[order], y[order]
        ends = np.searchsorted(y, [self._start[:, 1], self._end[:, 1]], side="right")
        first, counts = ends.min(axis=0), np.ptp(ends, axis=0)
        crossings = np.zeros(len(x), np.intp)
        parts = counts.sum() // _PAIRS_AT_ONCE + 1
        for edges in np.array_split(np.flatnonzero(counts), parts):
            edge, point = _spread(first[edges], counts[edges])
            (x0, y0), (x1, y1) = self._start[edges].T, self._end[edges].T
            met = x0[edge] + (y[point] - y0[edge]) * ((x1 - x0) / (y1 - y0))[edge]
            crossings += np.bincount(point[met > x[point]], minlength=len(x))
        inside = np.empty(len(x), bool)
        inside[order] = crossings % 2 == 1
        return inside


def _spread(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair (i, n) with n in range(first[i], first[i] + counts[i])."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (first - np.cumsum(counts) + counts)[owner]
