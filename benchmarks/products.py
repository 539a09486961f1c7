"""CPU time and peak memory of `terrain` and `orthophoto`, each as a whole process.

python -m benchmarks.products time    # beside the reconstruction of two public surveys
python -m benchmarks.products memory  # on a generated survey, and one of ten times the area
"""

import argparse
import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stereo_plugin.engine.core.cameras import CameraRecord, CameraSet, Interior
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cameras import write_cameras
from stereo_plugin.engine.formats.cog import write_cog

from .export import GRID_ORIGIN, measure, write_dsm
from .surveys import SURVEYS

TOWN, MOUNTAINS = SURVEYS / "rendered-town", SURVEYS / "ngi-mountains"
CASES = {
    "town": [TOWN / "frames", "--cameras", TOWN / "cameras.csv", "--crs", "EPSG:25832"],
    "mountains": [
        *(MOUNTAINS / "frames", "--frames", "--cameras", MOUNTAINS / "ngi_xyz_opk.csv"),
        *("--interior", MOUNTAINS / "ngi_int_param.yaml"),
    ],
}
FRAME_PIXELS, PIXEL_M, BASE_M, HEIGHT_M = 1000, 0.5, 350, 1000


def products(survey: list[str], dsm: str) -> dict[str, tuple[float, float]]:
    return {
        "terrain": measure(["terrain", dsm, "-o", f"{dsm}.dtm.tif"]),
        "orthophoto": measure(["orthophoto", *survey, "--dsm", dsm, "-o", f"{dsm}.ortho.tif"]),
    }


def write_flight(folder: Path, size: int) -> list[str]:
    """Frames of noise over `write_dsm`'s ground, with cameras as `reconstruct` leaves them."""
    count, random = math.ceil(size * 0.25 / BASE_M), np.random.default_rng(0)
    lens, records = Interior(HEIGHT_M / PIXEL_M, *[FRAME_PIXELS / 2] * 2), []
    (folder / "frames").mkdir()
    for row, col in np.ndindex(count, count):
        name, pixels = f"{row}_{col}.tif", random.integers(90, 110, (3, *[FRAME_PIXELS] * 2), "u1")
        write_cog(folder / "frames" / name, Grid.of_pixels(*pixels.shape[1:]), pixels, nodata=None)
        east, north = GRID_ORIGIN + BASE_M * np.array([col + 0.5, -row - 0.5])
        records.append(CameraRecord(name, (east, north, 300 + HEIGHT_M), (0, 0, 0), lens))
    cameras = CameraSet(records, "EPSG:25832", "degrees", True, {"left_out": []})
    write_cameras(folder / "dsm_cameras.csv", cameras)
    record = {"cameras": "dsm_cameras.csv", "images": [each.name for each in records]}
    write_dsm(folder / "dsm.tif", size, record)
    return [str(folder / "frames")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["time", "memory"])
    results = {}
    for case in CASES if parser.parse_args().what == "time" else (2800, 8860):
        with TemporaryDirectory() as folder:
            dsm, own = f"{folder}/dsm.tif", {}
            if isinstance(case, int):
                survey = write_flight(Path(folder), case)
            else:
                survey = list(map(str, CASES[case]))
                own["reconstruct"] = measure(["reconstruct", *survey, "-o", dsm])
            results[case] = own | products(survey, dsm)
    for case, own in results.items():
        for command, (seconds, megabytes) in own.items():
            print(f"{case}, {command}: {seconds:.1f} CPU s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
