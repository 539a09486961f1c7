"""DSMs with their true terrain: gridded from classified LiDAR, or generated."""

from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from scipy import ndimage
from scipy.interpolate import griddata

from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.synthetic.planner import Relief, plan_town
from stereo_plugin.engine.synthetic.shapes import Plot, grid_triangles
from stereo_plugin.engine.synthetic.town import from_above

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NOISE_M = 0.05


class TerrainSet(NamedTuple):
    dsm: np.ndarray
    truth: np.ndarray
    cell_m: float


def from_lidar(pattern: str, cell_m: float, unit_m: float = 1.0) -> TerrainSet:
    """The highest point of each cell, and a triangulation of the ground class."""
    clouds = [laspy.read(path) for path in sorted((DATA / "lidar").glob(pattern))]
    x, y, z = np.concatenate([cloud.xyz for cloud in clouds]).T * unit_m
    classes = np.concatenate([cloud.classification for cloud in clouds])
    grid = Grid.covering(Bounds.around(x, y).padded(1e-3), cell_m)
    cols, rows = grid.world_to_pixel(x, y)
    dsm, kept = np.full(grid.shape, np.nan, np.float32), ~np.isin(classes, (7, 18))
    np.fmax.at(dsm, (rows[kept].round().astype(int), cols[kept].round().astype(int)), z[kept])
    ground = np.isin(classes, (2, 9))
    truth = griddata((rows[ground], cols[ground]), z[ground], tuple(np.indices(grid.shape)))
    return TerrainSet(dsm, truth, cell_m)


def town(seed: int, size: float, cell_m: float, relief: Relief) -> TerrainSet:
    scene = plan_town(seed, size, cell_m, relief)
    grid = Grid.covering(Bounds(0, 0, 0, 0).padded(size / 2), cell_m)
    dsm, truth = (
        from_above(triangles, grid)[0].astype(np.float32)
        for triangles in (scene.mesh.during(0), grid_triangles(scene.terrain))
    )
    noise = np.random.default_rng(seed).normal(0, NOISE_M, grid.shape).astype(np.float32)
    return TerrainSet(dsm + noise, truth, cell_m)


def town_with_halls(seed: int) -> TerrainSet:
    """Halls of up to 150 m, on an edge and in a corner too, and an embankment 4 m high."""
    dsm, truth, cell_m = town(seed, 500, 1.0, Relief(0.02, 0.02))
    random = np.random.default_rng(seed)
    x, y = np.indices(dsm.shape) * cell_m
    noise = random.normal(0, NOISE_M, dsm.shape)
    bank = np.clip(6 - np.abs(y - 330 - 0.08 * x) / 1.5, 0, 4)
    dsm, truth = np.where(bank > 0, truth + bank + noise, dsm), truth + bank
    for place in ((250, 200, 150, 140), (30, 190, 150, 100), (460, 40, 130, 130)):
        hall = Plot(*place[:2], random.uniform(-0.4, 0.4), *place[2:])
        inside = hall.holds(x, y)
        dsm = np.where(hall.inset(-6).holds(x, y), truth + noise, dsm)
        roof = truth[inside].max() + random.uniform(4, 10) + 0.04 * np.abs(x % 40 - 20)
        dsm = np.where(inside, roof + noise, dsm)
    return TerrainSet(dsm.astype(np.float32), truth, cell_m)


def mountains(rows: slice, seed: int) -> TerrainSet:
    """Real relief at a twelfth of its size, slopes and all, with patches of a generated town."""
    relief = open_heights(DATA / "surveys/ngi-mountains/dem.tif").read()[rows][:200, :200]
    truth = ndimage.zoom(relief, 2, order=3) / 12
    flat = town(seed, 400, 1.0, Relief(0, 0))
    random = np.random.default_rng(seed)
    built = ndimage.gaussian_filter(random.normal(size=truth.shape), 25) > 0
    objects = np.where(built, flat.dsm - flat.truth, random.normal(0, NOISE_M, truth.shape))
    return TerrainSet((truth + objects).astype(np.float32), truth, 1.0)
