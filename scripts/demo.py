"""Generates a town, makes its products, scores the DSM, and leaves a picture and a QGIS project.

python -m scripts.demo [FOLDER]
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from stereo_plugin.engine.core.shading import hillshade
from stereo_plugin.engine.formats.heights import HeightRaster, open_heights
from stereo_plugin.engine.formats.images import open_image

ROOT = Path(__file__).resolve().parents[1]


def stereo_dsm(*arguments: str | Path) -> dict:
    """Runs the command as a user would, and shows it first."""
    print("$ stereo-dsm", *arguments, flush=True)
    command = [Path(sys.executable).with_name("stereo-dsm"), *arguments, "--json"]
    finished = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if finished.returncode:
        sys.exit(finished.returncode)
    return json.loads(finished.stdout)


def relief(surface: HeightRaster, low: float, high: float) -> np.ndarray:
    heights = surface.read()
    shade = np.nan_to_num(hillshade(heights, surface.grid.cell_size))[..., None]
    colours = colormaps["viridis"]((heights - low) / (high - low))
    colours[..., :3] *= 0.45 + 0.55 * shade
    return colours


def draw(picture: Path, files: list[Path], title: str) -> None:
    """`files` are the DSM, the terrain, the difference from the LiDAR and the orthophoto."""
    (dsm, terrain, errors), image = map(open_heights, files[:3]), open_image(str(files[3]))
    low, high = np.nanpercentile(dsm.read(), [1, 99])
    colours = image.read_colour().transpose(1, 2, 0)
    panels = [
        (f"DSM, {low:.0f} to {high:.0f} m", dsm.grid, relief(dsm, low, high)),
        ("Terrain", terrain.grid, relief(terrain, low, high)),
        ("True orthophoto", image.grid, np.where(colours.any(-1)[..., None], colours, 255)),
        ("DSM minus LiDAR, -1 m (blue) to 1 m (red)", errors.grid, errors.read()),
    ]
    figure = Figure(figsize=(16, 4.7), layout="constrained")
    for axes, (name, grid, values) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        left, bottom, right, top = grid.bounds
        axes.imshow(values, "coolwarm", vmin=-1, vmax=1, extent=(left, right, bottom, top))
        axes.set(title=name, xlim=dsm.grid.bounds[::2], ylim=dsm.grid.bounds[1::2])
        axes.set_axis_off()
    figure.suptitle(title)
    figure.savefig(picture, dpi=100)


def main(folder: Path) -> None:
    files = [folder / f"{name}.tif" for name in ("dsm", "terrain", "difference", "orthophoto")]
    (dsm, terrain, errors, orthophoto), picture = files, folder / "demo.jpg"
    sample = stereo_dsm("sample", "-o", folder)
    survey = *sample["orthophotos"], "--cameras", sample["cameras"], "--ortho-dem", sample["dtm"]
    stereo_dsm("reconstruct", *survey, "--resolution", "0.25", "-o", dsm)
    stereo_dsm("terrain", dsm, "-o", terrain)
    stereo_dsm("orthophoto", *survey, "--dsm", dsm, "-o", orthophoto)
    scores = stereo_dsm("evaluate", dsm, sample["lidar"], "--difference", errors)
    accuracy = ", ".join(f"{share:.1f} % at {d} m" for d, share in scores["accuracy"].items())
    caption = f"Recall {scores['recall']:.1f} %; accuracy {accuracy}"
    draw(picture, files, caption)
    subprocess.run([sys.executable, "-m", "scripts.demo_project", folder], cwd=ROOT, check=True)
    print(f"\n{caption}; median error {scores['median_error']:.2f} m.")
    print(f"DSM: {dsm}\nPicture: {picture}\nQGIS project: {folder / 'demo.qgz'} (make qgis)")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "build" / "demo").resolve())
