"""A reference as the teacher: laid on each patch's own surface, less what has changed since."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from scipy import interpolate, ndimage, spatial

from ...protocol.events import Report
from ..core.grid import Bounds, Grid, Window
from ..core.points import Points
from ..evaluation.coregistration import coregister
from ..evaluation.surface import ScoredSurface, Shift
from ..evaluation.tiles import PointTiles
from ..formats.crs import metres_per_unit
from ..formats.references import Reference
from ..learning.multi_view import Surface
from .layout import Lattice

_WATER = 9  # the class
_KEPT_PER_SIDE = 176  # points along a square, so that memory does not grow with their density
_FEWEST_POINTS = 300  # in a square
_NOISE_METRES = 0.05
_CHANGE_METRES, _CHANGE_DEVIATIONS = 1.0, 6  # a difference beyond both is a change
_CHANGE_WIDTH, _CHANGE_RIM, _HOLE_REACH = 5, 3, 12  # cells
_LEAST_UNCHANGED = 0.5  # of the measured cells; with less, the alignment has failed


@dataclass(frozen=True, eq=False)
class ReferencePatch:
    points: Points

    def laid_on(self, measured: Surface, grid: Grid, base: float) -> Surface | None:
        """On the cells of `measured`, whose heights count from `base`. None if it does not fit."""
        metres = metres_per_unit(grid.crs)
        if len(self.points) < _FEWEST_POINTS:
            return None
        if not (shift := self._shift((measured.heights + np.float64(base)) * metres, grid)):
            return None
        cols, rows = grid.world_to_pixel(self.points.x, self.points.y)
        places = np.column_stack([rows - shift.row, cols - shift.col])
        heights, deviation, nearest = _gridded(
            places, (self.points.z - shift.z) / metres - base, grid.shape
        )
        is_water = np.isfinite(heights) & (self.points.classes[nearest] == _WATER)
        is_water |= measured.is_water  # a raster or an unclassified cloud has heights there
        differences = measured.heights - heights
        limit = max(_CHANGE_METRES / metres, _CHANGE_DEVIATIONS * np.nanmedian(measured.deviation))
        is_measured = np.isfinite(measured.heights) & ~is_water
        unchanged = np.sum(np.abs(differences[is_measured]) <= limit)
        if unchanged < _LEAST_UNCHANGED * np.isfinite(differences[is_measured]).sum():
            return None
        # Water often returns no pulse, and then only the images know of it.
        no_match = np.where(is_water, 1, measured.no_match * np.isnan(heights))
        heights[is_water | _changed(np.abs(differences) > limit, ~is_measured)] = np.nan
        return Surface(heights, np.hypot(deviation, _NOISE_METRES / metres), no_match)

    def _shift(self, heights: np.ndarray, grid: Grid) -> Shift | None:
        """That lays `heights`, in metres, on the points."""

        def read(window: Window) -> np.ndarray:
            cells, inside = np.full(window.shape, np.nan), window.intersection(grid.window)
            cells[inside.relative_to(window).slices] = heights[inside.slices]
            return cells

        tiles = PointTiles(grid, metres_per_unit(grid.crs), BytesIO())
        tiles.fill([self.points], lambda points: points)
        return coregister(tiles, ScoredSurface("", "dsm", read, {}, None))[0]


def black_squares(
    reference: Reference, lattice: Lattice, bounds: Bounds, report: Report
) -> np.ndarray:
    """The squares (n, 2) that hold points and are black on a chequerboard.

    The white ones are never learned from, so they are left to score a DSM on.
    """
    counts: dict[complex, int] = {}
    for _, places in _placed(reference, lattice, bounds, report):
        names, own = np.unique(np.floor(places) @ (1, 1j), return_counts=True)
        for name, count in zip(names.tolist(), own.tolist(), strict=True):
            counts[name] = counts.get(name, 0) + count
    full = [(name.real, name.imag) for name, count in counts.items() if count >= _FEWEST_POINTS]
    squares = np.array(sorted(full), np.int64).reshape(-1, 2)
    return squares[squares.sum(axis=1) % 2 == 0]


def reference_patches(
    reference: Reference, lattice: Lattice, squares: np.ndarray, report: Report
) -> list[ReferencePatch]:
    bounds = Bounds.around(*lattice.to_map(squares + 0.5).T).padded(lattice.side)
    kept = np.full((len(squares), _KEPT_PER_SIDE, _KEPT_PER_SIDE, 4), np.nan)
    for points, places in _placed(reference, lattice, bounds, report):
        names, cells = np.floor(places) @ (1, 1j), (places % 1 * _KEPT_PER_SIDE).astype(np.intp)
        rows = np.column_stack([points.x, points.y, points.z, points.classes])
        for own, name in zip(kept, squares @ (1, 1j), strict=True):
            inside = names == name
            own[tuple(cells[inside].clip(max=_KEPT_PER_SIDE - 1).T)] = rows[inside]
    columns = (own[np.isfinite(own[..., 2])].T for own in kept)
    return [ReferencePatch(Points(x, y, z, kind.astype(np.uint16))) for x, y, z, kind in columns]


def _placed(
    reference: Reference, lattice: Lattice, bounds: Bounds, report: Report
) -> Iterator[tuple[Points, np.ndarray]]:
    for points in reference.chunks(bounds, report):
        yield points, lattice.from_map(np.column_stack([points.x, points.y]))


def _gridded(
    places: np.ndarray, z: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's height, its standard deviation, and the nearest point. Places are (row, col)."""
    cells, tree = np.moveaxis(np.indices(shape), 0, -1), spatial.KDTree(places)
    spacing = float(np.median(tree.query(places[::16], [4])[0]))
    distances, nearest = tree.query(cells)
    heights = interpolate.griddata(places, z, cells)
    # An edge lies anywhere between the points on its two sides.
    size, dense = 2 * math.ceil(spacing / 2) + 1, np.where(np.isnan(heights), z[nearest], heights)
    roughness = np.abs(dense - ndimage.uniform_filter(dense, size + 2))
    heights[distances > spacing + 1] = np.nan
    return heights, ndimage.maximum_filter(roughness, size), nearest


def _changed(differs: np.ndarray, is_hole: np.ndarray) -> np.ndarray:
    """Areas that differ, with their rims and the holes beside them. A thin line is an edge."""
    cores = ndimage.minimum_filter(differs, _CHANGE_WIDTH)
    grown = ndimage.binary_dilation(cores, iterations=_HOLE_REACH, mask=differs | is_hole)
    return ndimage.maximum_filter(grown, 2 * _CHANGE_RIM + 1)
