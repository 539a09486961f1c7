"""Filling against GDAL's FillNodata, on holes cut into real mountains and on a town's occlusions.

python -m benchmarks.filling TOWN_DSM [--publish]

TOWN_DSM is what `python -m benchmarks.surveys town-pair --keep FOLDER` leaves.
"""

import argparse

import numpy as np
from scipy import ndimage

from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.library import gdal, gdal_array
from stereo_plugin.engine.products.filling import fill_holes

from .surveys import SURVEYS
from .tables import publish

HEADER = ["Holes", "Method", "RMSE m", "Median error m", "Within 0.5 m, %", "Roughness m"]
WIDEST = 200


def fill_with_gdal(heights: np.ndarray) -> np.ndarray:
    dataset = gdal_array.OpenArray(np.nan_to_num(heights, nan=-9999))
    band = dataset.GetRasterBand(1)
    band.SetNoDataValue(-9999)
    gdal.FillNodata(band, None, WIDEST, 0)
    return band.ReadAsArray()


def round_holes(truth: np.ndarray, width: int = 30, seed: int = 0) -> np.ndarray:
    """One in each square of twice their width."""
    random, holes = np.random.default_rng(seed), np.zeros(truth.shape, bool)
    rows, cols = np.indices(truth.shape)
    for square in np.ndindex(*np.array(truth.shape) // (2 * width)):
        row, col = (2 * np.array(square) + 1 + random.uniform(-0.3, 0.3, 2)) * width
        holes |= np.hypot(rows - row, cols - col) < width / 2
    return np.where(holes, np.nan, truth)


def rows_for(name: str, holed: np.ndarray, truth: np.ndarray, cell_m: float) -> list[list[str]]:
    results = {"`--fill`": fill_holes(holed, cell_m, WIDEST), "GDAL": fill_with_gdal(holed)}
    scored = np.isnan(holed) & np.isfinite(results["`--fill`"] + truth)
    rows = []
    for method, filled in results.items():
        errors = np.abs(filled - truth)[scored]
        roughness = np.sqrt(np.nanmean(ndimage.laplace(filled)[scored] ** 2))
        figures = np.sqrt(np.mean(errors**2)), np.median(errors)
        within = f"{100 * np.mean(errors < 0.5):.0f}"
        rows.append(
            [name, method, *(f"{each:.2f}" for each in figures), within, f"{roughness:.2f}"]
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("town_dsm")
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    dem, town = open_heights(SURVEYS / "ngi-mountains/dem.tif"), open_heights(arguments.town_dsm)
    truth = open_heights(SURVEYS / "rendered-town/true_dsm.tif").warp(town.grid, "near")
    rows = rows_for("Mountains", round_holes(dem.read()), dem.read(), dem.grid.cell_size)
    rows += rows_for("Town", town.read(), truth, town.grid.cell_size)
    if arguments.publish:
        publish("products.md", "filling", HEADER, rows)
    else:
        print(*rows, sep="\n")


if __name__ == "__main__":
    main()
