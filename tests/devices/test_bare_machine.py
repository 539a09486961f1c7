"""What a GPU machine without GDAL, Pillow or the public files can run."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import pairs

ABSENT = ("PIL", "laspy", "matplotlib", "osgeo", "pyproj", "qgis", "tqdm", "yaml")


def test_packed_pairs_stand_in_for_the_files(shared_data, tmp_path, monkeypatch):
    monkeypatch.setattr(pairs, "PACKED", tmp_path)
    original = pairs.read_set("aerial-lidar")
    pairs.pack_set("aerial-lidar")
    monkeypatch.setattr(pairs, "DATA", tmp_path / "absent")
    np.testing.assert_equal(pairs.read_set("aerial-lidar"), original)


def test_the_benchmark_loads_without_the_other_libraries():
    script = f"import sys; sys.modules.update(dict.fromkeys({ABSENT})); import benchmarks.gpu"
    run = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert run.returncode == 0
