"""Which images overlap, and by how much."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ..core.grid import Bounds, Grid, Window
from ..formats.polygons import Polygons
from .block import Indices

_CELLS_PER_IMAGE = 48
_MOST_CELLS = 8192  # along the block
_LEAST_SHARE = 0.02  # of the smaller footprint


class Overlaps:
    """The footprints as masks on one coarse grid, where overlaps cost next to nothing."""

    def __init__(self, footprints: Sequence[Polygons]) -> None:
        shown = {index: area for index, area in enumerate(footprints) if not area.is_empty}
        extents = [area.bounds for area in shown.values()] or [Bounds(0, 0, 1, 1)]
        left, bottom, right, top = bounds = reduce(Bounds.union, extents)
        typical = float(np.median([min(b.right - b.left, b.top - b.bottom) for b in extents]))
        cell_size = max(typical / _CELLS_PER_IMAGE, max(right - left, top - bottom) / _MOST_CELLS)
        self.grid = Grid.covering(bounds, cell_size)
        self.windows = {index: self.grid.window_of(area.bounds) for index, area in shown.items()}
        self.masks = {i: shown[i].mask(self.grid.subgrid(w)) for i, w in self.windows.items()}

    def _neighbours(self) -> Iterator[Indices]:
        indices = np.array(list(self.windows), int)
        starts = np.array([(w.col, w.row) for w in self.windows.values()])
        ends = starts + [(w.width, w.height) for w in self.windows.values()]
        for place, index in enumerate(indices.tolist()):
            meets = ((starts < ends[place]) & (ends > starts[place])).all(axis=1)
            yield from ((index, other) for other in indices[meets & (indices > index)].tolist())

    def common(self, first: int, second: int) -> tuple[Window, np.ndarray]:
        window = self.windows[first].intersection(self.windows[second])
        one, other = (
            self.masks[index][window.relative_to(self.windows[index]).slices]
            for index in (first, second)
        )
        return window, one & other

    def shares(self) -> dict[Indices, float]:
        """For each two images that overlap, the common share of the smaller footprint."""
        cells = {index: max(mask.sum(), 1) for index, mask in self.masks.items()}
        shares = {
            (first, second): self.common(first, second)[1].sum() / min(cells[first], cells[second])
            for first, second in self._neighbours()
        }
        return {indices: share for indices, share in shares.items() if share >= _LEAST_SHARE}

    def widest(self, partners: int) -> list[Indices]:
        """Each image with the `partners` that it overlaps most."""
        shares, of_image = self.shares(), defaultdict(list)
        for indices in sorted(shares, key=lambda indices: -shares[indices]):
            for index in indices:
                of_image[index].append(indices)
        return sorted({indices for own in of_image.values() for indices in own[:partners]})
