"""Block adjustment: DSMs from spoilt cameras beside those from true ones, and its cost.

python -m benchmarks.orientation {town,scale} [--publish]
"""

import argparse
import csv
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from stereo_plugin.engine.commands import evaluate, orient, reconstruct
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.orient import Orient
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

from .drone_block import CRS, ORIGIN, DroneBlock
from .surveys import SURVEYS
from .tables import publish

TOWN = SURVEYS / "rendered-town"
POSE = ["x", "y", "z", "omega", "phi", "kappa"]


def town_dsm(folder: Path, name: str, errors: np.ndarray, **options) -> dict:
    """`errors` (4, 6) are added to the cameras' poses."""
    rows = list(csv.DictReader((TOWN / "cameras.csv").read_text().splitlines()))
    with (folder / f"{name}.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        for row, own in zip(rows, errors, strict=True):
            table.writerow(row | {key: float(row[key]) + own[i] for i, key in enumerate(POSE)})
    files = {"cameras": str(folder / f"{name}.csv"), "output": str(folder / f"{name}.tif")}
    images = (str(TOWN / "frames"),)
    job = Reconstruct(images=images, crs="EPSG:25832", resolution=0.25, **files, **options)
    return reconstruct.run(job, ignore).values


def town(folder: Path) -> list[list[str]]:
    lidar, pitch = (str(TOWN / "lidar.laz"),), np.zeros((4, 6))
    pitch[1, POSE.index("phi")] = 1
    noise = np.random.default_rng(101).normal(0, [1] * 3 + [0.5] * 3, (4, 6))
    cases = {
        "One pitched by 0.04°": (0.04 * pitch, {}),
        "One pitched by 0.2°": (0.2 * pitch, {}),
        "All off by 1 m and 0.5°, `--calibrate-on`": (noise, {"calibrate_on": lidar}),
    }
    true, rows = town_dsm(folder, "true", 0 * pitch), []
    for number, (title, (errors, options)) in enumerate(cases.items()):
        made = town_dsm(folder, str(number), errors, **options)
        job = Evaluate(dsm=made["output"], references=lidar, compare=(true["output"],))
        scores = evaluate.run(job, ignore).values["scores"][:2]
        rows.append(
            [
                title,
                str(sum(bool(each["change"]) for each in made["orientation"]["images"])),
                " / ".join(f"{each['recall']:.1f}" for each in scores),
                " / ".join(f"{each['accuracy']['0.3']:.1f}" for each in scores),
                " / ".join(f"{each['median_error']:.2f}" for each in scores),
            ]
        )
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Cameras", "Corrected", "Recall, %", "Accuracy at 0.3 m, %", "Median error, m"]
    return [header, *rows]


def adjust_flight(flight: DroneBlock, folder: Path) -> list[str]:
    images = flight.write(folder)
    angles = flight.angles + np.random.default_rng(0).normal(0, 0.5, flight.angles.shape)
    poses = np.column_stack([flight.gps + ORIGIN, angles]).tolist()
    with (folder / "log.csv").open("w", newline="") as file:
        rows = ([image.name, *pose] for image, pose in zip(images, poses, strict=True))
        csv.writer(file).writerows([["name", *POSE], *rows])
    given = {"cameras": str(folder / "log.csv"), "crs": CRS, "focal_length": flight.focal_px}
    job, start = (
        Orient(images=(str(folder),), output=str(folder / "cameras.csv"), **given),
        time.process_time(),
    )
    adjusted = orient.run(job, ignore).values["images"]
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    residual = np.median([each["residual_px"] for each in adjusted])
    return [
        f"{len(adjusted)} of {flight.count}",
        f"{residual:.2f}",
        f"{seconds:.0f}",
        f"{peak / 1e6:.2f}",
    ]


def scale(folder: Path) -> list[list[str]]:
    rows = []
    for strips, per_strip in (5, 10), (20, 25):
        flight = DroneBlock(strips=strips, per_strip=per_strip, size=(320, 240), k1=0.03)
        with ProcessPoolExecutor(1) as process:  # so that each has its own peak of memory
            rows.append(process.submit(adjust_flight, flight, folder / str(strips)).result())
        print(*rows[-1], sep=" | ", flush=True)
    return [["Images adjusted", "Residual, px", "CPU seconds", "Peak GB"], *rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("town", "scale"))
    parser.add_argument("--publish", action="store_true", help="Write the table in the docs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STEREO_DSM_CACHE"] = scratch
        header, *rows = {"town": town, "scale": scale}[options.table](Path(scratch))
    if options.publish:
        publish("orientation.md", options.table, header, rows)


if __name__ == "__main__":
    main()
