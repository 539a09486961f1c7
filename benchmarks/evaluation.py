"""Time and peak memory of `evaluate`, beside laspy reading the same LAZ.

`python -m benchmarks.evaluation [--million-points 50] [--size 10000]`
"""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import laspy
import numpy as np
import pyproj

from benchmarks.export import write_dsm
from stereo_plugin.engine.formats.heights import open_heights

READ = "import laspy, sys; laspy.read(sys.argv[1])"
STRIP = 1_000_000  # points


def write_cloud(path: Path, dsm: Path, count: int) -> None:
    """Zigzag scan lines over the ground and houses of that DSM, all of them first returns."""
    left, bottom, right, top = open_heights(dsm).grid.bounds
    header = laspy.LasHeader(point_format=6)
    header.offsets, header.scales = [left, bottom, 0], [0.01] * 3
    header.add_crs(pyproj.CRS("EPSG:25832"))
    random = np.random.default_rng(0)
    with laspy.open(path, "w", header=header) as file:
        for start in range(0, count, STRIP):
            pulse = np.arange(start, min(start + STRIP, count))
            points = laspy.ScaleAwarePointRecord.zeros(len(pulse), header=header)
            x = left + (right - left) * np.abs(pulse / count**0.5 % 2 - 1)
            y = bottom + (top - bottom) * pulse / count
            x, y = (axis + random.normal(0, 0.05, len(pulse)) for axis in (x, y))
            on_roof = (x % 40 < 15) & (y % 40 < 25)
            points.x, points.y = x, y
            points.z = 300 + 20 * np.sin(x / 200) + 9 * on_roof + random.normal(0, 0.03, len(x))
            points.classification = np.where(on_roof, 6, 2)
            points.return_number = points.number_of_returns = np.ones(len(x), np.uint8)
            points.intensity, points.gps_time = random.integers(200, 400, len(x)), pulse * 2e-6
            file.write_points(points)


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole Python process."""
    start = time.perf_counter()
    child = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise SystemExit("The measured command failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million-points", type=float, default=50)
    parser.add_argument("--size", type=int, default=10_000, help="DSM cells along each side")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs, reused if they exist")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        dsm, cloud = (Path(options.keep or scratch, name) for name in ("dsm.tif", "cloud.laz"))
        if not cloud.exists():
            dsm.parent.mkdir(exist_ok=True)
            write_dsm(dsm, options.size)
            write_cloud(cloud, dsm, round(options.million_points * 1e6))
        reading, _ = measure("-c", READ, str(cloud))
        command = str(Path(sys.executable).with_name("stereo-dsm"))
        seconds, megabytes = measure(command, "evaluate", str(dsm), str(cloud))
    print(f"laspy reads in {reading:.1f} s")
    print(f"evaluate: {seconds:.1f} s ({seconds / reading:.2f} times that), {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
