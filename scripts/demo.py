"""Generates a town, reconstructs it, scores it, and leaves a DSM, a picture and a QGIS project.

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
from stereo_plugin.engine.formats.heights import open_heights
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


def draw(picture: Path, orthophoto: str, dsm_file: Path, errors_file: Path, title: str) -> None:
    image, dsm, errors = open_image(orthophoto), open_heights(dsm_file), open_heights(errors_file)
    heights, colours = dsm.read(), image.read_colour().transpose(1, 2, 0)
    low, high = np.nanpercentile(heights, [1, 99])
    relief = colormaps["viridis"]((heights - low) / (high - low))
    relief[..., :3] *= (
        0.45 + 0.55 * np.nan_to_num(hillshade(heights, dsm.grid.cell_size))[..., None]
    )
    panels = [
        (
            "One of the two orthophotos",
            image.grid,
            np.where(colours.any(-1)[..., None], colours, 255),
        ),
        (f"The DSM, from {low:.0f} to {high:.0f} m", dsm.grid, relief),
        ("DSM minus LiDAR, from -1 m (blue) to 1 m (red)", errors.grid, errors.read()),
    ]
    figure = Figure(figsize=(16, 5.8), layout="constrained")
    for axes, (name, grid, values) in zip(figure.subplots(1, 3), panels, strict=True):
        left, bottom, right, top = grid.bounds
        axes.imshow(values, "coolwarm", vmin=-1, vmax=1, extent=(left, right, bottom, top))
        axes.set(title=name, xlim=dsm.grid.bounds[::2], ylim=dsm.grid.bounds[1::2])
        axes.set_axis_off()
    figure.suptitle(title)
    figure.savefig(picture, dpi=110)


def main(folder: Path) -> None:
    dsm, errors, picture = folder / "dsm.tif", folder / "difference.tif", folder / "demo.png"
    sample = stereo_dsm("sample", "-o", folder)
    geometry = "--cameras", sample["cameras"], "--ortho-dem", sample["dtm"]
    stereo_dsm("reconstruct", *sample["orthophotos"], *geometry, "--resolution", "0.25", "-o", dsm)
    scores = stereo_dsm("evaluate", dsm, sample["lidar"], "--difference", errors)
    accuracy = ", ".join(f"{share:.1f} % at {d} m" for d, share in scores["accuracy"].items())
    caption = f"Recall {scores['recall']:.1f} %; accuracy {accuracy}"
    draw(picture, sample["orthophotos"][0], dsm, errors, caption)
    subprocess.run([sys.executable, "-m", "scripts.demo_project", folder], cwd=ROOT, check=True)
    print(f"\n{caption}; median error {scores['median_error']:.2f} m.")
    print(f"DSM: {dsm}\nPicture: {picture}\nQGIS project: {folder / 'demo.qgz'} (make qgis)")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "build" / "demo").resolve())
