"""A fused surface as files: the DSM, its quality raster and its point cloud."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..formats import crs as systems
from ..formats.cog import CogWriter
from .assembly import FusedSurface
from .fusion import QUALITY_BANDS
from .point_cloud import point_writer

_HEIGHT_SAMPLES = 100_000  # for the range of the colour ramp


class SurfaceFiles(NamedTuple):
    dsm: Path
    quality: Path
    points: Path | None


class Measured(NamedTuple):
    cells: int
    height_range: list[float]  # that holds most of them


def write_surface(files: SurfaceFiles, surface: FusedSurface, record: dict[str, Any]) -> Measured:
    grid, cells, samples = surface.grid, 0, [np.empty(0)]
    stride = grid.width * grid.height // _HEIGHT_SAMPLES + 1
    scale, unit = systems.height_scale(grid.crs), systems.height_unit_name(grid.crs)
    with ExitStack() as opened:
        cloud = files.points and opened.enter_context(point_writer(files.points, grid, scale))
        dsm = opened.enter_context(CogWriter(files.dsm, grid, unit=unit, record=record))
        quality = opened.enter_context(CogWriter(files.quality, grid, QUALITY_BANDS))
        for fused in surface.windows:
            heights = fused.heights / scale
            dsm.write(fused.window, heights)
            quality.write(fused.window, fused.quality / np.reshape([1, 1, scale, scale], (4, 1, 1)))
            if cloud:
                cloud.write(fused, surface)
            measured = heights[np.isfinite(heights)]
            cells += len(measured)
            samples.append(measured[::stride].copy())
    usual = np.percentile(np.concatenate(samples), [2, 98]).tolist() if cells else []
    return Measured(cells, usual)
