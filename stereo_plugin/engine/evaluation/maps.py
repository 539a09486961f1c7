"""Reference heights and errors as rasters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.grid import Grid, Window
from ..formats.cog import CogWriter
from ..formats.crs import horizontal
from .surface import ScoredSurface
from .tiles import TILE, PointBatch, PointTile, PointTiles, pooled

_PICTURE_SIDE = 1100  # pixels at most


@dataclass(frozen=True)
class Picture:
    values: np.ndarray
    grid: Grid
    pixel_metres: float


def patch_means(
    tile: PointTile, patch: int, values_of: Callable[[PointBatch], np.ndarray]
) -> np.ndarray:
    """The mean over each patch's points; NaN is skipped, and stands where none is left."""
    side = TILE // patch
    sums, counts = np.zeros((2, side**2))
    for batch in tile.batches():
        values = values_of(batch)
        known = ~np.isnan(values)
        index = batch.patches(patch)[known]
        sums += np.bincount(index, values[known], side**2)
        counts += np.bincount(index, minlength=side**2)
    return (sums / np.where(counts, counts, np.nan)).reshape(side, side)


class Overview:
    """Small pictures of one window, for the report."""

    def __init__(self, tiles: PointTiles, window: Window) -> None:
        self._tiles = tiles
        self._window = window.intersection(tiles.window)
        self.bounds = tiles.grid.subgrid(self._window).bounds
        self.metres_per_unit = tiles.cell_metres / tiles.grid.cell_size
        longest = max(self._window.shape)
        self._cell_patch = min(1 << max((longest - 1) // _PICTURE_SIDE, 0).bit_length(), TILE)
        self._point_patch = max(self._cell_patch, min(tiles.patch_holding(3), 32))

    def heights(self, surface: ScoredSurface) -> Picture:
        def means(tile: PointTile, patch: int) -> np.ndarray:
            cells = pooled(surface.shifted_heights(tile.window), patch)
            counts = np.count_nonzero(~np.isnan(cells), axis=-1)
            return np.nansum(cells, axis=-1) / np.where(counts, counts, np.nan)

        return self._assembled(self._cell_patch, means)

    def reference(self) -> Picture:
        return self._assembled(
            self._point_patch, lambda tile, patch: patch_means(tile, patch, lambda each: each.z)
        )

    def errors(self, surface: ScoredSurface) -> Picture:
        return self._assembled(
            self._point_patch, lambda tile, patch: patch_means(tile, patch, surface.errors_in(tile))
        )

    def point_errors(self, surface: ScoredSurface) -> np.ndarray:
        """The x, y and error of each measured point, for a reference of few."""
        parts = [np.empty((3, 0))]
        for tile in self._tiles:
            errors_of = surface.errors_in(tile)
            for batch in tile.batches():
                places = self._tiles.grid.subgrid(tile.window).pixel_to_world(
                    batch.col.astype(float) - 0.5, batch.row.astype(float) - 0.5
                )
                parts.append(np.array([*places, errors_of(batch)]))
        points = np.hstack(parts)
        return points[:, np.isfinite(points[2])]

    def _assembled(self, patch: int, draw: Callable[[PointTile, int], np.ndarray]) -> Picture:
        frame = self._window.coarser(patch)
        values = np.full(frame.shape, np.nan, np.float32)
        for tile in self._tiles:
            own = tile.window.coarser(patch)
            shown = own.intersection(frame)
            if not shown.is_empty:
                part = draw(tile, patch)[shown.relative_to(own).slices]
                values[shown.relative_to(frame).slices] = part
        cells = frame.finer(patch)
        grid = self._tiles.grid.subgrid(cells).downscaled(patch)
        return Picture(values, grid, patch * self._tiles.cell_metres)


def write_difference(path: Path, tiles: PointTiles, surface: ScoredSurface, report: Report) -> None:
    grid, every = tiles.grid, list(tiles)
    flat = replace(grid, crs=horizontal(grid.crs))
    with CogWriter(path, flat, bands=("DSM minus reference",), unit="m") as writer:
        for done, tile in enumerate(every):
            report(Progress(Message("Writing the difference"), done, len(every)))
            window = tile.window.intersection(grid.window)
            if not window.is_empty:
                errors = patch_means(tile, 1, surface.errors_in(tile))
                writer.write(window, errors[window.relative_to(tile.window).slices])
