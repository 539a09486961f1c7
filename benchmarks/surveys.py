"""The public surveys, reconstructed from their files as delivered, against their references.

python -m benchmarks.surveys [CASE...] [--model NAME] [--keep FOLDER] [--publish]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stereo_plugin.engine.commands import evaluate, reconstruct
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

from .tables import publish

SURVEYS = Path(__file__).resolve().parents[2] / "shared" / "data" / "surveys"
FILE_OPTIONS = ("cameras", "ortho_dem", "interior")


class Case(NamedTuple):
    survey: str
    images: str
    reference: str
    options: dict[str, Any]


TOWN = {"cameras": "cameras.csv", "resolution": 0.25}
MOUNTAINS = {"cameras": "ngi_xyz_opk.csv", "resolution": 12}
ULTRACAM = {"crs": "EPSG:2154", "focal_length": 1548.75, "principal_point": (661.0, 424.6)}
CASES = {
    "town-pair": Case("rendered-town", "orthos/1_*", "lidar.laz", TOWN | {"ortho_dem": "dtm.tif"}),
    "town-orthos": Case("rendered-town", "orthos/*", "lidar.laz", TOWN | {"ortho_dem": "dtm.tif"}),
    "town-frames": Case("rendered-town", "frames/*", "lidar.laz", TOWN | {"crs": "EPSG:25832"}),
    "mountains-pair": Case(
        "ngi-mountains", "orthos/*_018?_*", "dem.tif", MOUNTAINS | {"ortho_dem": "coarse_dem.tif"}
    ),
    "mountains-frames": Case(
        "ngi-mountains",
        "frames/*",
        "dem.tif",
        MOUNTAINS | {"frames": True, "interior": "ngi_int_param.yaml"},
    ),
    "drone": Case("drone-oblique", "frames/*", "odm_dsm.tif", {"cameras": "reconstruction.json"}),
    "ultracam": Case(
        "ign-ultracam", "frames/*", "sample.XYZ", ULTRACAM | {"cameras": "20FUALPMAR_alt.OPK"}
    ),
    "reunion": Case("pleiades-reunion", "img_*", "s2p_dsm.tif", {"resolution": 0.5}),
    "provence": Case("pleiades-provence", "img_*", "s2p_dsm.tif", {"resolution": 0.5}),
}
HEADER = [
    "Case",
    "Reference",
    "Measured km²",
    "Recall %",
    "Within 0.3 / 1 m, %",
    "Median m",
    "NMAD m",
]


def job_for(case: Case, output: Path, model: str) -> Reconstruct:
    folder = SURVEYS / case.survey
    files = {
        name: str(folder / case.options[name]) for name in FILE_OPTIONS if name in case.options
    }
    images = tuple(map(str, folder.glob(case.images)))
    return Reconstruct(images=images, output=str(output), model=model, **case.options | files)


def against_laser(dsm: str, reference: Path) -> list[float]:
    score = evaluate.run(Evaluate(dsm=dsm, references=(str(reference),)), ignore).values["scores"][
        0
    ]
    accuracy = score["accuracy"]
    return [score["recall"], accuracy["0.3"], accuracy["1.0"], score["median_error"], score["nmad"]]


def against_heights(dsm: str, reference: Path, overlap: Polygons | None = None) -> list[float]:
    """As `against_laser`, for tie points or a raster's cells, whatever their datum."""
    raster = open_heights(dsm)
    if reference.suffix == ".XYZ":
        x, y, z = np.loadtxt(reference, skiprows=1, usecols=(1, 2, 3)).T
    else:
        cells = open_heights(reference)
        x, y, z = (values.ravel() for values in (*cells.grid.centres(), cells.read()))
    col, row = np.floor(np.add(raster.grid.world_to_pixel(x, y), 0.5)).astype(int)
    kept = np.isfinite(z) & (col >= 0) & (col < raster.grid.width)
    kept &= (row >= 0) & (row < raster.grid.height)
    area = overlap or Polygons(raster.record["overlap"])
    kept[kept] = area.mask(raster.grid)[row[kept], col[kept]]
    errors = raster.read()[row[kept], col[kept]] - z[kept]
    measured = errors[np.isfinite(errors)]
    median = np.median(measured)
    within = [100 * np.mean(np.abs(measured) <= limit) for limit in (0.3, 1)]
    nmad = 1.4826 * np.median(np.abs(measured - median))
    return [100 * len(measured) / len(errors), *within, median, nmad]


def row_for(name: str, folder: Path, model: str) -> list[str]:
    case, start = CASES[name], time.perf_counter()
    values = reconstruct.run(job_for(case, folder / f"{name}.tif", model), ignore).values
    seconds, reference = time.perf_counter() - start, SURVEYS / case.survey / case.reference
    score = against_laser if reference.suffix == ".laz" else against_heights
    recall, near, far, median, nmad = score(values["output"], reference)
    row = [name, f"`{case.reference}`", f"{values['measured_km2']:.3g}", f"{recall:.1f}"]
    row += [f"{near:.1f} / {far:.1f}", f"{median:.2f}", f"{nmad:.2f}"]
    shifts = [round(pair["height_shift"], 2) for pair in values["pairs"]]
    print(*row, f"{seconds:.0f} s", f"shifts {shifts}", sep=" | ", flush=True)
    return row


def tabulate(
    description: str,
    cases: Collection[str],
    row_of: Callable[[str, Path, str], list[str]],
    table: tuple[str, str, list[str]],
) -> None:
    """The command line of a benchmark with a row per case. `table` is page, name and header."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--model", default="accurate")
    parser.add_argument("--keep", type=Path, help="Leave the DSMs in this folder.")
    parser.add_argument("--publish", action="store_true", help=f"Write it in docs/{table[0]}.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        rows = [row_of(name, folder, options.model) for name in options.cases or cases]
    if options.publish:
        publish(*table, rows)


if __name__ == "__main__":
    tabulate(__doc__, CASES, row_for, ("reconstruction.md", "agreement", HEADER))
