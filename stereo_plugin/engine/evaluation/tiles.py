"""Reference points sorted into the tiles of a grid, on disk, so that memory holds one tile."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from ..core.grid import Grid, Window
from ..core.points import Points
from ..core.threads import in_threads

_TILE_BITS, _FRACTION_BITS = 10, 20
TILE = 1 << _TILE_BITS  # cells per side
_BATCH = 150_000  # points; arrays of this size stay in the processor's cache
_STORED = np.dtype([("col", "u4"), ("row", "u4"), ("z", "f8"), ("class", "u2")])
_Run = tuple[tuple[int, int], np.ndarray]  # a tile's row and column, and points in it


@dataclass(frozen=True)
class PointBatch:
    """Points of one tile: `col` and `row` in cells from its outer corner, `z` in metres."""

    col: np.ndarray
    row: np.ndarray
    z: np.ndarray
    classes: np.ndarray

    def patches(self, size: int) -> np.ndarray:
        """Each point's flat index among the tile's squares of `size` cells, a power of two."""
        row, col = (self.row / size).astype(np.intp), (self.col / size).astype(np.intp)
        return row * (TILE // size) + col


class _Store:
    """A scratch file that threads can share."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()

    def append(self, points: np.ndarray) -> int:
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(points.data)
        return offset

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count * _STORED.itemsize)


@dataclass
class PointTile:
    window: Window
    store: _Store
    runs: list[tuple[int, int]] = field(default_factory=list)  # byte offsets and point counts

    @property
    def count(self) -> int:
        return sum(count for _, count in self.runs)

    def batches(self) -> Iterator[PointBatch]:
        held = bytearray()
        for number, (offset, count) in enumerate(self.runs, 1):
            held += self.store.read(offset, count)
            if len(held) >= _BATCH * _STORED.itemsize or number == len(self.runs):
                points, held = np.frombuffer(held, _STORED), bytearray()
                col, row = (points[axis] / (1 << _FRACTION_BITS) for axis in ("col", "row"))
                yield PointBatch(col, row, points["z"].copy(), points["class"].copy())

    def counts(self, patch: int) -> np.ndarray:
        side = TILE // patch
        parts = (np.bincount(each.patches(patch), minlength=side**2) for each in self.batches())
        return sum(parts, np.zeros(side**2, np.intp)).reshape(side, side)


class PointTiles:
    """The grid's cells continue beyond its edges, because points there count against recall."""

    def __init__(self, grid: Grid, metres_per_unit: float, scratch: BinaryIO) -> None:
        self.grid = grid
        self.cell_metres = grid.cell_size * metres_per_unit
        self._store = _Store(scratch)
        self._tiles: dict[tuple[int, int], PointTile] = {}

    def __iter__(self) -> Iterator[PointTile]:
        return (self._tiles[place] for place in sorted(self._tiles))

    @property
    def count(self) -> int:
        return sum(tile.count for tile in self)

    @property
    def window(self) -> Window:
        """The cells of all tiles that hold a point."""
        (top, left), (bottom, right) = np.sort(list(self._tiles), axis=0)[[0, -1]].tolist()
        return Window(left * TILE, top * TILE, (right - left + 1) * TILE, (bottom - top + 1) * TILE)

    def fill(self, chunks: Iterable[Points], choose: Callable[[Points], Points]) -> None:
        """Stores what `choose` leaves of the points."""

        def sort(chunk: Points) -> list[_Run]:
            return [run for part in chunk.parts(_BATCH) for run in self._runs(choose(part))]

        for runs in in_threads(sort, chunks):
            for (down, across), stored in runs:
                window = Window(across * TILE, down * TILE, TILE, TILE)
                tile = self._tiles.setdefault((down, across), PointTile(window, self._store))
                tile.runs.append((self._store.append(stored), len(stored)))

    def _runs(self, points: Points) -> Iterator[_Run]:
        if not len(points):
            return
        col, row = (
            np.floor((axis + 0.5) * (1 << _FRACTION_BITS)).astype(np.int64)
            for axis in self.grid.world_to_pixel(points.x, points.y)
        )
        bits = _TILE_BITS + _FRACTION_BITS
        stored = np.empty(len(points), _STORED)
        stored["col"], stored["row"] = col & (1 << bits) - 1, row & (1 << bits) - 1
        stored["z"], stored["class"] = points.z, points.classes

        col, row = col >> bits, row >> bits
        place = (row - row.min()) * (np.ptp(col) + 1) + (col - col.min())
        # numpy sorts small integers in linear time.
        order = np.argsort(place.astype(np.min_scalar_type(place.max())), kind="stable")
        for run in np.split(order, np.flatnonzero(np.diff(place[order])) + 1):
            yield (int(row[run[0]]), int(col[run[0]])), stored.take(run)

    def patch_holding(self, points: float) -> int:
        """The side, in cells, of the smallest squares that hold this many points on average."""
        counts, patch = max(self, key=lambda tile: tile.count).counts(1), 1
        while patch < TILE and counts.sum() < points * np.count_nonzero(counts):
            counts, patch = pooled(counts, 2).sum(axis=-1), patch * 2
        return patch


def pooled(cells: np.ndarray, size: int) -> np.ndarray:
    """(row, col, cell) of the squares of `size` x `size` cells."""
    rows, cols = cells.shape[0] // size, cells.shape[1] // size
    return cells.reshape(rows, size, cols, size).swapaxes(1, 2).reshape(rows, cols, -1)
