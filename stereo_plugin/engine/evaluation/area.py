"""Which of millions of points lie inside polygons."""

import threading

import numpy as np
import shapely

from ..core.grid import Grid
from ..formats.polygons import Polygons

_CELLS = 1024  # along the longer side of the index


class AreaIndex:
    """An exact test. A raster answers away from the edges, and shapely near them."""

    def __init__(self, area: Polygons) -> None:
        left, bottom, right, top = area.bounds
        cell = max(right - left, top - bottom) / _CELLS
        self._grid = Grid.covering(area.bounds.padded(3 * cell), cell, area.crs)
        self._shape, self._lock = area.shape, threading.Lock()  # GEOS is not thread-safe
        shapely.prepare(self._shape)
        self._inside = area.mask(self._grid).ravel()
        self._near_edge = np.zeros_like(self._inside)
        along_edges = shapely.get_coordinates(self._shape.boundary.segmentize(cell))
        around = np.add.outer(np.arange(-1, 2) * self._grid.width, np.arange(-1, 2))
        self._near_edge[np.add.outer(self._cells(*along_edges.T), around)] = True

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        cells = self._cells(x, y)
        inside, unsure = self._inside[cells], np.flatnonzero(self._near_edge[cells])
        with self._lock:
            inside[unsure] = shapely.contains_xy(self._shape, x[unsure], y[unsure])
        return inside

    def _cells(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        grid, (left, _, _, top) = self._grid, self._grid.bounds
        col = np.clip((x - left) / grid.cell_size, 0, grid.width - 1).astype(np.intp)
        row = np.clip((top - y) / grid.cell_size, 0, grid.height - 1).astype(np.intp)
        return row * grid.width + col
