"""Very large frames of hills with flat-roofed sheds on them, written tile by tile."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from stereo_plugin.engine.commands.sample import camera_set
from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.cameras import write_cameras
from stereo_plugin.engine.formats.cog import CogWriter, write_cog
from stereo_plugin.engine.synthetic.materials import Material, material_table, paint, texture_bank
from stereo_plugin.engine.synthetic.planner import RandomTerrain, Relief
from stereo_plugin.engine.synthetic.render import Pinhole
from stereo_plugin.engine.synthetic.shapes import Plot, Solid, grid_triangles, solid_triangles
from stereo_plugin.engine.synthetic.survey import CRS, ORIGIN, TrueExposure
from stereo_plugin.engine.synthetic.town import from_above

TEXTURE_AXES = np.array([[[0.8, 0.6, 0.5], [-0.6, 0.8, 0.5]]])  # no repeat falls along a row


def write_large_frames(
    folder: Path,
    width: int = 7680,
    height: int = 13824,
    count: int = 2,
    pixel: float = 0.1,
    bands: int = 3,
) -> list[Path]:
    """A strip of frames that overlap by 60% along their width, at a base-to-height of 0.3.

    Returns the frames; cameras.csv and true_dsm.tif (1 m cells) lie beside them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    base = 0.4 * width * pixel
    size = 1.2 * float(np.hypot(width * pixel + (count - 1) * base, height * pixel))
    triangles, materials = _landscape(rng, size)
    table = material_table(
        [
            Material(*[level] * 3, 0.16, 1.1 * pixel, 3, 0.16, 7.3 * pixel, 10)
            for level in (100, 140)
        ]
    )
    bank, exposures, frames = texture_bank(rng), [], []
    for index in range(count):
        along = (index - (count - 1) / 2) * base
        centre = np.array([along * np.cos(0.3), along * np.sin(0.3), base / 0.3]).round(3)
        angles = rng.normal([0, 0, np.degrees(0.3)], 0.5).round(6)
        rotation = Rotation.from_euler("XYZ", angles, degrees=True).as_matrix()
        cx, cy = (width - 1) / 2, (height - 1) / 2
        camera = Pinhole(centre, rotation, base / 0.3 / pixel, cx, cy, (height, width))
        exposures.append(TrueExposure(f"1_{index + 1:02}", camera, tuple(angles)))
        frames.append(folder / f"{exposures[-1].name}.tif")
        grid = Grid.of_pixels(width, height)
        with CogWriter(frames[-1], grid, ("",) * bands, "uint8", None, driver="GTiff") as writer:
            for tile in grid.window.tiles(2048):
                part = replace(camera, cx=cx - tile.col, cy=cy - tile.row, shape=tile.shape)
                points, faces = part.visible_points(triangles)
                seen = materials[faces]
                grey = paint(
                    points, np.zeros_like(faces), TEXTURE_AXES, seen, table, bank, pixel, 0
                )
                grey *= table["green"].astype(np.float32)[seen]
                writer.write(tile, np.stack([grey.clip(1, 255).astype(np.uint8)] * bands))
    write_cameras(folder / "cameras.csv", camera_set(exposures))
    grid = Grid.covering(Bounds(0, 0, 0, 0).padded(size / 2), 1.0, CRS)
    heights = (from_above(triangles, grid)[0] + ORIGIN[2]).astype(np.float32)
    write_cog(folder / "true_dsm.tif", grid.shifted(*ORIGIN[:2]), heights)
    return frames


def _landscape(rng: np.random.Generator, size: float) -> tuple[np.ndarray, np.ndarray]:
    terrain = RandomTerrain(rng, Relief(slope=0.02, hills=0.08))
    sheds = []
    for x, y in rng.uniform(-size / 2, size / 2, (round(size**2 / 4000) + 1, 2)):
        plot, ground = Plot(x, y, rng.uniform(0, 7), *rng.uniform(10, 30, 2)), terrain.height(x, y)
        sheds.append(Solid(plot, ground - 10, ground + rng.uniform(4, 12), 1, 1))
    land, (built, materials) = grid_triangles(terrain.grid(size)), solid_triangles(sheds)
    return np.concatenate([land, built]), np.append(np.zeros(len(land), np.int32), materials)
