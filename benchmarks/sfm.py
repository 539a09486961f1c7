"""Structure from motion on real and generated drone images, each run in a process of its own.

python -m benchmarks.sfm {real,plain,control,flights} [--data FOLDER] [--publish]

`plain` is pycolmap's own pipeline, for comparison. `control` leaves out one point at a time.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from stereo_plugin.engine.formats.cameras import CameraOptions
from stereo_plugin.engine.formats.control import read_control
from stereo_plugin.engine.formats.exif import read_exif
from stereo_plugin.engine.formats.images import list_images, open_image
from stereo_plugin.engine.orientation.sfm.anchors import choose_axes, gather_anchors
from stereo_plugin.engine.orientation.sfm.colmap import pycolmap
from stereo_plugin.engine.orientation.sfm.pipeline import orient_absolutely, orient_images
from stereo_plugin.engine.orientation.sfm.relative import orient_relatively
from stereo_plugin.protocol.events import ignore

from .drone_block import DroneBlock
from .tables import publish

DEFAULTS = CameraOptions(None, None, None, None, "auto", None, None, None, None, None)
RUN_HEADER = ["Images", "Oriented", "RMS, px", "CPU seconds", "Peak GB"]
GENERATED = ((5, 10), (20, 25))  # strips, and images in each


def opened(folder: Path):
    images = [open_image(source) for source in list_images([str(folder)])]
    listing = folder / "gcp_list.txt"
    return images, read_control(listing, images) if listing.exists() else None


def measure(folder: Path) -> list[str]:
    start = time.process_time()
    images, control = opened(folder)
    result = orient_images(images, control, (), DEFAULTS, ignore)
    peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return [
        f"{len(result.oriented)} of {len(images)}",
        f"{np.median([fit.rms_px for fit in result.fits]):.2f}",
        f"{time.process_time() - start:.0f}",
        f"{peak_kb * 1024 / 1e9:.2f}",
    ]


def measure_plain(folder: Path) -> list[str]:
    start = time.process_time()
    extraction = pycolmap.FeatureExtractionOptions(max_image_size=1600, num_threads=1)
    extraction.sift.max_num_features = 4000
    with tempfile.TemporaryDirectory() as scratch:
        database, reader = Path(scratch, "db"), pycolmap.ImageReaderOptions(camera_model="OPENCV")
        pycolmap.extract_features(
            database, folder, reader_options=reader, extraction_options=extraction
        )
        pycolmap.match_spatial(
            database,
            pycolmap.FeatureMatchingOptions(num_threads=1),
            pycolmap.SpatialPairingOptions(max_num_neighbors=12, max_distance=1000),
        )
        mapping = pycolmap.IncrementalPipelineOptions(use_prior_position=True, num_threads=1)
        models = pycolmap.incremental_mapping(database, folder, scratch, mapping)
    oriented = max(model.num_reg_images() for model in models.values())
    return [f"{oriented} of {len(opened(folder)[0])}", f"{time.process_time() - start:.0f}"]


def in_child(function, name: str, folder: Path) -> list[str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        row = [name, *child.submit(function, folder).result()]
    print(row, flush=True)
    return row


def real(data: Path):
    names = ("building-site", "fields", "dunes", "park")
    return RUN_HEADER, [in_child(measure, f"`{name}`", data / name) for name in names]


def plain(data: Path):
    rows = [
        in_child(measure_plain, f"`{name}`", data / name) for name in ("building-site", "fields")
    ]
    return ["Images", "Oriented", "CPU seconds"], rows


def control(data: Path):
    images, points = opened(data / "dunes")
    tags = [read_exif(image) for image in images]
    axes = choose_axes(tags, points, None)
    anchors = gather_anchors(tags, points, (), axes)
    relative = orient_relatively(images, tags, [each.interior for each in tags], anchors, ignore)
    rows = []
    for index, point in enumerate(points.points):
        anchors = gather_anchors(tags, points, {point.name}, axes)
        fit = orient_absolutely(relative, anchors, points, None, ignore).control[index]
        if fit.residual:
            rows.append([point.name, str(fit.marks), *(f"{value:+.2f}" for value in fit.residual)])
    return ["Check point", "Marks", "East, m", "North, m", "Up, m"], rows


def flights(data: Path):
    rows = []
    for strips, per_strip in GENERATED:
        with tempfile.TemporaryDirectory() as scratch:
            DroneBlock(strips, per_strip, (320, 240), k1=0.03).write(Path(scratch))
            rows.append(in_child(measure, f"{strips} strips of {per_strip}", Path(scratch)))
    return RUN_HEADER, rows


def main() -> None:
    tables = {table.__name__: table for table in (real, plain, control, flights)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/drone"))
    parser.add_argument("--publish", action="store_true", help="Write the table in the docs.")
    options = parser.parse_args()
    header, rows = tables[options.table](options.data)
    if options.publish:
        publish("orientation.md", options.table, header, rows)
    else:
        print(*[header, *rows], sep="\n")


if __name__ == "__main__":
    main()
