"""A raster DSM as reference: each measured cell is a point at its centre."""

from collections.abc import Iterator
from math import isqrt

import numpy as np

from ....protocol.references import ReferenceSource
from ...core.grid import Bounds, Grid, Window
from ..crs import metres_per_height_unit, transform_bounds, transform_xy
from ..heights import open_heights
from .reader import Columns, Header

_MUCH_COARSER = 1.5


class RasterReader:
    def __init__(self, source: ReferenceSource) -> None:
        self.source = source
        self._raster = open_heights(source.path)
        self._finer: Grid | None = None
        grid, unit = self._raster.grid, self._raster.metres_per_height_unit
        x, y = grid.pixel_to_world(grid.width // 2, grid.height // 2)
        stated = None if unit == metres_per_height_unit(grid.crs) else unit
        self.header = Header(grid.crs, grid.width * grid.height, (float(x), float(y)), stated)

    def interpolate_if_coarser(self, grid: Grid, crs: str) -> bool:
        """From now on answer at the centres of `grid`, if this raster, in `crs`, is much coarser.

        Its own centres may all lie on the corners of the finer cells, which on slopes reads as
        a height error.
        """
        own = self._raster.grid
        middle = Window(grid.width // 2, grid.height // 2, 1, 1)
        left, bottom, right, top = transform_bounds(grid.crs, crs, grid.subgrid(middle).bounds)
        if own.cell_size**2 > _MUCH_COARSER**2 * (right - left) * (top - bottom) > 0:
            self._finer, self._crs = grid, crs
        return self._finer is not None

    def chunks(self, bounds: Bounds, size: int) -> Iterator[Columns]:
        own = self._raster.grid
        bounds = bounds.intersection(own.bounds)
        if bounds.is_empty:
            return
        if self._finer is None:
            for window in own.window_of(bounds).intersection(own.window).tiles(isqrt(size)):
                yield _known(*own.subgrid(window).centres(), self._raster.read_measured(window))
            return
        covered = self._finer.window_of(transform_bounds(self._crs, self._finer.crs, bounds))
        for window in covered.tiles(isqrt(size)):
            x, y = transform_xy(self._finer.crs, self._crs, *self._finer.subgrid(window).centres())
            yield _known(x, y, self._interpolated(x, y))

    def _interpolated(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Bilinear; NaN unless all four cells around are measured."""
        from scipy.ndimage import map_coordinates  # slow to import

        own = self._raster.grid
        window = own.window_of(Bounds.around(x, y)).padded(1)
        heights = self._raster.read_measured(window).astype(float)
        col, row = own.subgrid(window).world_to_pixel(x, y)
        return map_coordinates(heights, [row, col], order=1, cval=np.nan)


def _known(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Columns:
    known = ~np.isnan(z)
    return {"x": x[known], "y": y[known], "z": z[known].astype(float)}
