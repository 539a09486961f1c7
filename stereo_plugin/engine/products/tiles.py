"""Rasters that are computed tile by tile, with progress."""

from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.grid import Grid, Window
from ..core.threads import in_threads
from ..formats.cog import CogWriter
from ..formats.heights import HeightRaster
from ..formats.library import RasterFile

Tile = TypeVar("Tile")
Tiles = Generator[tuple[Window, Tile], None, None]


def each_tile(
    compute: Callable[[Window], Tile], grid: Grid, size: int, stage: Message, report: Report
) -> Tiles[Tile]:
    windows = list(grid.window.tiles(size))
    report(Progress(stage, 0, len(windows)))
    for done, tile in enumerate(in_threads(compute, windows)):
        yield windows[done], tile
        report(Progress(stage, done + 1, len(windows)))


def stored(path: Path, grid: Grid, tiles: Tiles[np.ndarray], bands: int = 1) -> HeightRaster:
    """A scratch raster, for the next pass to read any window of."""
    path = path.with_name(f"scratch_{path.name}")  # an error may name it
    # After a fault, closing ends the threads, which hold other scratch rasters open.
    with CogWriter(path, grid, ("",) * bands, driver="GTiff") as writer, closing(tiles):
        for window, values in tiles:
            writer.write(window, values)
    return HeightRaster(RasterFile.at(path), grid, 1)


def coarser(grid: Grid, factor: int) -> Grid:
    """Cells of `factor` x `factor`, which cover all of `grid`."""
    whole = Window(0, 0, grid.width + -grid.width % factor, grid.height + -grid.height % factor)
    return grid.subgrid(whole).downscaled(factor)
