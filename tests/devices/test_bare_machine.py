"""What a GPU machine without GDAL can run."""

import subprocess
import sys
from pathlib import Path

ABSENT = ("laspy", "matplotlib", "osgeo", "pyproj", "qgis", "yaml")


def test_training_and_the_benchmark_load_without_the_other_libraries():
    learning = [f"stereo_plugin.engine.learning.{name}" for name in ("sampling", "self_training")]
    modules = ", ".join(["benchmarks.gpu", "scripts.train", *learning])
    script = f"import sys; sys.modules.update(dict.fromkeys({ABSENT})); import {modules}"
    run = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert run.returncode == 0
