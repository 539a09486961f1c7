"""Bare earth against PDAL's SMRF at its defaults, on ground that no setting was tuned on.

python -m benchmarks.terrain PDAL [--publish]
"""

import argparse
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import laspy
import numpy as np
from scipy.interpolate import griddata

from stereo_plugin.engine.commands import terrain
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.synthetic.planner import Relief
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.terrain import Terrain

from .tables import publish
from .terrain_sets import TerrainSet, from_lidar, mountains, town, town_with_halls

SETS = {
    "Montpellier, LiDAR": partial(from_lidar, "montpellier/*", 0.5),
    "Delft, LiDAR": partial(from_lidar, "delft*", 0.5),
    "Autzen, LiDAR": partial(from_lidar, "autzen_trim*", 1.0, 0.3048),
    "Town with halls 1": partial(town_with_halls, 101),
    "Town with halls 2": partial(town_with_halls, 102),
    "Town on a 30% slope": partial(town, 103, 250, 0.5, Relief(0.3, 0.15)),
    "Mountains with houses": partial(mountains, np.s_[280:], 104),
}
HEADER = ["Set", "Cells", "`terrain`, % wrong", "SMRF, % wrong"]
WRONG_M = 0.5


def with_terrain(case: TerrainSet, folder: Path) -> np.ndarray:
    transform = (500_000, case.cell_m, 0, 5_400_000, 0, -case.cell_m)
    write_cog(folder / "dsm.tif", Grid(transform, *case.dsm.shape[::-1], "EPSG:25832"), case.dsm)
    terrain.run(Terrain(dsm=str(folder / "dsm.tif"), output=str(folder / "dtm.tif")), ignore)
    return open_heights(folder / "dtm.tif").read()


def with_smrf(case: TerrainSet, folder: Path, pdal: str) -> np.ndarray:
    """A triangulation of the cells that it calls ground; the nearest of them outside that."""
    rows, cols = np.nonzero(np.isfinite(case.dsm))
    cloud = laspy.create(point_format=0)
    cloud.x, cloud.y, cloud.z = cols * case.cell_m, rows * case.cell_m, case.dsm[rows, cols]
    cloud.return_number[:] = cloud.number_of_returns[:] = 1
    cloud.write(folder / "in.las")
    subprocess.run([pdal, "translate", "in.las", "out.las", "smrf"], cwd=folder, check=True)
    cloud = laspy.read(folder / "out.las")
    x, y, z = cloud.xyz[cloud.classification == 2].T
    cells = tuple(np.indices(case.dsm.shape) * case.cell_m)
    linear, nearest = (griddata((y, x), z, cells, method) for method in ("linear", "nearest"))
    return np.where(np.isnan(linear), nearest, linear)


def wrong_cells(case: TerrainSet, found: np.ndarray) -> int:
    """A cell without a result is wrong."""
    return int((~(np.abs(found - case.truth) <= WRONG_M))[np.isfinite(case.dsm + case.truth)].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pdal", help="the program")
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    counts = {}
    with TemporaryDirectory() as name:
        for title, make in SETS.items():
            case, folder = make(), Path(name)
            results = with_terrain(case, folder), with_smrf(case, folder, arguments.pdal)
            cells = np.isfinite(case.dsm + case.truth).sum()
            counts[title] = [cells, *(wrong_cells(case, found) for found in results)]
    counts["All"] = np.sum(list(counts.values()), axis=0)
    rows = [
        [title, f"{cells:,}", *(f"{100 * each / cells:.1f}" for each in wrong)]
        for title, (cells, *wrong) in counts.items()
    ]
    if arguments.publish:
        publish("products.md", "terrain", HEADER, rows)
    else:
        print(*rows, sep="\n")


if __name__ == "__main__":
    main()
