"""The dense point cloud: every match that the fused surface confirms, in colour."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import laspy
import numpy as np
from scipy import ndimage

from ...protocol.messages import UserError
from ..core.grid import Grid
from ..formats.references.geokeys import set_las_crs
from .assembly import FusedSurface, FusedWindow

_TOLERANCE = 2  # pixels of disparity above and below the cells round a point
_FINEST_STEP = 0.001  # map units
_STEPS = 2**31 - 1  # of a LAS coordinate


def check_point_file(path: str) -> None:
    if Path(path).suffix.lower() not in (".laz", ".las"):
        raise UserError("bad_option", "{file} must end in .laz or .las. Rename it.", file=path)


class PointWriter:
    def __init__(self, writer: laspy.LasWriter, grid: Grid, height_scale: float) -> None:
        self._writer, self._grid, self._height_scale = writer, grid, height_scale

    def write(self, fused: FusedWindow, surface: FusedSurface) -> None:
        # A wall's points lie between the street's cells and the roof's.
        void = np.isnan(fused.heights)
        floor = ndimage.minimum_filter(np.where(void, np.inf, fused.heights), 3)
        roof = ndimage.maximum_filter(np.where(void, -np.inf, fused.heights), 3)
        floor[void] = np.inf
        window = fused.window
        for pair, tile in fused.tiles:
            (x, y, z), colours = tile.points()
            col, row = (
                np.floor(each + 0.5).astype(int) for each in self._grid.world_to_pixel(x, y)
            )
            col, row = col - window.col, row - window.row
            inside = np.flatnonzero(
                (col >= 0) & (col < window.width) & (row >= 0) & (row < window.height)
            )
            cell, z = (row[inside], col[inside]), z + surface.shifts[pair]
            leeway = _TOLERANCE * surface.height_per_pixel[pair]
            kept = inside[(z[inside] >= floor[cell] - leeway) & (z[inside] <= roof[cell] + leeway)]
            points = laspy.ScaleAwarePointRecord.zeros(len(kept), header=self._writer.header)
            points.x, points.y, points.z = x[kept], y[kept], z[kept] / self._height_scale
            points.red, points.green, points.blue = colours[:, kept] * np.uint16(257)
            points.return_number[:] = points.number_of_returns[:] = 1
            self._writer.write_points(points)


@contextmanager
def point_writer(path: Path, grid: Grid, height_scale: float) -> Iterator[PointWriter]:
    left, bottom, right, top = grid.bounds
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.generating_software = "Stereo DSM"
    header.offsets = np.array([round(left), round(bottom), 0])
    step = _FINEST_STEP * (1 if max(right - left, top - bottom) < _STEPS * _FINEST_STEP / 2 else 10)
    header.scales = np.full(3, step)
    set_las_crs(header, grid.crs)
    try:
        with laspy.open(
            path, "w", header=header, do_compress=path.suffix.lower() == ".laz"
        ) as file:
            yield PointWriter(file, grid, height_scale)
    except RuntimeError as error:  # how the compressor reports a full disk
        raise UserError(
            "unwritable",
            "{file} could not be written ({cause}). Check the free space on its disk.",
            file=path.name,
            cause=str(error),
        ) from error
