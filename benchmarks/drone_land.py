"""How much of the oblique drone's land a DSM covers, judged on OpenDroneMap's surface.

python -m benchmarks.surveys drone --keep FOLDER; python -m benchmarks.drone_land FOLDER/drone.tif
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from stereo_plugin.engine.block.photos import Photo
from stereo_plugin.engine.commands.survey import block_of
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.polygons import Polygons

from .surveys import CASES, SURVEYS, job_for

RIVER = 61.5  # metres; the water lies at about 60, and the banks are steep
CLEARANCE = 0.3  # metres by which the surface must rise above a ray to hide it
RISES = np.arange(1, 45, 0.7)  # metres above a cell at which its rays are tested


def seen_by(photo: Photo, grid: Grid, surface: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether each point (n, 3) lies within the frame, and whether it is also not hidden."""
    pixels, slopes = photo.view.world_to_pixel(points), photo.view.ray_slope(points)
    is_inside = (np.abs(pixels - photo.middle) <= photo.middle).all(axis=1)
    is_visible = is_inside.copy()
    for rise in RISES:
        cols, rows = grid.world_to_pixel(*np.nan_to_num(points[:, :2] + rise * slopes).T)
        below = ndimage.map_coordinates(surface, [rows, cols], order=0, mode="nearest")
        is_visible &= ~(below > points[:, 2] + rise + CLEARANCE)
    return np.array([is_inside, is_visible])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dsms", nargs="+", type=Path)
    case = CASES["drone"]
    for path in parser.parse_args().dsms:
        dsm, photos = open_heights(path), block_of(job_for(case, path, "fast")).photos
        surface = open_heights(SURVEYS / case.survey / case.reference).warp(dsm.grid, "near")
        cells = Polygons(dsm.record["overlap"]).mask(dsm.grid) & np.isfinite(surface)
        points = np.stack([*dsm.grid.centres(), surface], axis=-1)[cells]
        counts = np.sum([seen_by(photo, dsm.grid, surface, points) for photo in photos], axis=0)
        errors, is_land = dsm.read()[cells] - points[:, 2], points[:, 2] > RIVER
        parts = {
            "river": ~is_land,
            "land": is_land,
            "land within two frames": is_land & (counts[0] >= 2),
            "land that two frames see": is_land & (counts[1] >= 2),
        }
        print(path)
        for name, part in parts.items():
            measured = np.abs(errors[part & np.isfinite(errors)])
            print(
                f"  {name}: {part.mean():.1%} of the overlap, {len(measured) / part.sum():.1%}",
                f"covered, {np.mean(measured <= 1):.1%} of that within 1 m",
            )


if __name__ == "__main__":
    main()
