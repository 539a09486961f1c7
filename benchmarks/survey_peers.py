"""The frame camera against orthority's, and a satellite pair against CARS as a whole process.

python -m benchmarks.survey_peers orthority|cars [--model NAME] [--publish]

The peers live in .peers, which `make bench` builds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from stereo_plugin.engine.commands.survey import block_of
from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.cog import read_record, write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.polygons import Polygons

from .surveys import CASES, SURVEYS, against_heights, job_for
from .tables import publish

PEERS = Path(__file__).resolve().parents[1] / ".peers" / "bin"
# Reads the same files as we do, so that the readers are compared too.
ORTHORITY = """
import json, sys, numpy, orthority
interior, exterior, image, points = json.load(sys.stdin)
camera = orthority.FrameCameras(interior, exterior).get(image)
print(json.dumps(camera.world_to_pixel(numpy.array(points).T).T.tolist()))
"""


def orthority_difference(case: str, ground_height: float) -> float:
    """The largest, in pixels, over a lattice on the survey's first frame."""
    job = job_for(CASES[case], Path("unused.tif"), "sgm")
    photo = block_of(job).photos[0]
    shares = np.dstack(np.meshgrid(*[np.linspace(0, 2, 11)] * 2)).reshape(-1, 2)
    pixels = shares * photo.middle
    points = photo.view.pixel_to_world(pixels, ground_height)
    question = json.dumps(
        [job.interior or job.cameras, job.cameras, photo.image.source, points.tolist()]
    )
    answer = subprocess.run(
        [PEERS / "python", "-c", ORTHORITY],
        input=question.encode(),
        stdout=subprocess.PIPE,
        check=True,
    )
    return float(np.abs(json.loads(answer.stdout) - pixels).max())


def seconds_of(command: list[str | Path]) -> float:
    start = time.perf_counter()
    path = f"{Path(command[0]).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, check=True, env=os.environ | {"PATH": path})
    return time.perf_counter() - start


def cars_settings(images: list[str], folder: Path) -> Path:
    """Its defaults, on two workers, with the starting height that it cannot do without."""
    level = Grid.covering(Bounds(55.5, -21.4, 55.8, -21.1), 0.001, "EPSG:4326")
    write_cog(folder / "level.tif", level, np.full(level.shape, 2300, np.float32), nodata=-32768)
    settings = {
        "input": {
            "sensors": {f"image{index}": {"image": image} for index, image in enumerate(images)},
            "initial_elevation": {"dem": str(folder / "level.tif")},
        },
        "orchestrator": {"mode": "multiprocessing", "nb_workers": 2},
        "output": {"directory": str(folder / "cars"), "resolution": 0.5, "geoid": False},
    }
    (folder / "cars.json").write_text(json.dumps(settings))
    return folder / "cars.json"


def race_cars(folder: Path, model: str) -> list[list[str]]:
    survey = SURVEYS / "pleiades-reunion"
    images, ours = sorted(map(str, survey.glob("img_*.tif"))), folder / "dsm.tif"
    command = [Path(sys.executable).with_name("stereo-dsm"), "reconstruct", *images, "-o", ours]
    runs = {
        f"Stereo DSM, `{model}`": ([*command, "--resolution", "0.5", "--model", model], ours),
        "CARS": ([PEERS / "cars", cars_settings(images, folder)], folder / "cars/dsm/dsm.tif"),
    }
    rows = []
    for name, (arguments, dsm) in runs.items():
        seconds = seconds_of(arguments)
        overlap = Polygons(read_record(ours)["overlap"], open_heights(ours).grid.crs)
        recall, _, within, _, nmad = against_heights(str(dsm), survey / "s2p_dsm.tif", overlap)
        rows.append([name, f"{seconds:.1f}", f"{recall * within / 100:.1f}", f"{nmad:.2f}"])
        print(*rows[-1], sep=" | ", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=("orthority", "cars"))
    parser.add_argument("--model", default="accurate")
    parser.add_argument("--publish", action="store_true", help="Write the table in the docs.")
    options = parser.parse_args()
    if options.peer == "orthority":
        for case, height in (("mountains-frames", 400.0), ("drone", 90.0)):
            print(f"{case}: {orthority_difference(case, height):.2g} px")
        return
    with tempfile.TemporaryDirectory() as folder:
        rows = race_cars(Path(folder), options.model)
    if options.publish:
        header = ["Program", "Seconds", "% of `s2p_dsm.tif` within 1 m", "NMAD m"]
        publish("reconstruction.md", "cars", header, rows)


if __name__ == "__main__":
    main()
