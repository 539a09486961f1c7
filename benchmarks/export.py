"""Time and peak memory of `export` on a generated DSM: `python -m benchmarks.export [--size N]`."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cog import CogWriter

GRID_ORIGIN = 497000, 5420000
CASES = {
    "copy": [],
    "fill": ["--fill"],
    "another CRS": ["--crs", "EPSG:25833"],
}


def write_dsm(path: Path, size: int, record: dict | None = None) -> None:
    """Noisy ground with a block of houses every 40 m, each with a hole along one wall."""
    grid = Grid((GRID_ORIGIN[0], 0.25, 0, GRID_ORIGIN[1], 0, -0.25), size, size, "EPSG:25832")
    random = np.random.default_rng(0)
    with CogWriter(path, grid, record=record) as writer:
        for tile in grid.window.tiles(1024):
            x, y = grid.subgrid(tile).centres()
            heights = 300 + 20 * np.sin(x / 200) + random.normal(0, 0.1, tile.shape)
            heights += 9 * ((x % 40 < 15) & (y % 40 < 25))
            heights[(x % 40 > 37) & (y % 40 < 25)] = np.nan
            writer.write(tile, heights)


def measure(arguments: list[str]) -> tuple[float, float]:
    """CPU seconds and peak megabytes of the whole command."""
    command = [sys.executable, str(Path(sys.executable).with_name("stereo-dsm")), *arguments]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        raise SystemExit("The command failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="cells along each side")
    size = parser.parse_args().size
    with TemporaryDirectory() as folder:
        dsm, output = Path(folder, "dsm.tif"), Path(folder, "out.tif")
        write_dsm(dsm, size)
        for name, options in CASES.items():
            seconds, megabytes = measure(["export", str(dsm), "-o", str(output), *options])
            print(f"{name}: {size**2 / 1e6:.0f} Mpx in {seconds:.1f} CPU s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
