"""The engine is killed outright in one stage after another, and run again each time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.protocol.events import Progress, Result, decode
from stereo_plugin.protocol.jobs.changes import Changes
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.export import Export
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

# It dies as it reports the stage, so that the test does not race it.
ENGINE = """
import os, signal, sys
from stereo_plugin.engine import __main__ as engine
def encode(event, encode=engine.encode):
    if str(getattr(event, "stage", "")) == sys.argv[2]:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))  # as abrupt on Windows
    return encode(event)
engine.encode = encode
engine.main()
"""


def run(job, fatal_stage="none"):
    command = [sys.executable, "-c", ENGINE, job.command, fatal_stage]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        engine.stdin.write(job.to_json().encode() + b"\n")
        engine.stdin.flush()
        return [decode(line) for line in engine.stdout]


def job_of(command, town, folder):
    output = str(folder / "result.tif")
    scoring = {"dsm": town.true_dsm, "references": (town.lidar,)}
    survey = {"images": town.frames, "cameras": town.cameras, "model": "fast"}
    return {
        "reconstruct": Reconstruct(**survey, output=output, points=str(folder / "points.laz")),
        "evaluate": Evaluate(**scoring, difference=output),
        "changes": Changes(**scoring, align=False, output=str(folder / "result.geojson")),
        "export": Export(dsm=town.true_dsm, output=output),
    }[command]


def content(path):
    return open_heights(path).read() if path.suffix == ".tif" else path.read_text()


@pytest.mark.long
@pytest.mark.parametrize("command", ["reconstruct", "evaluate", "changes", "export"])
def test_old_results_survive_and_the_last_run_repeats_them(command, small_town, tmp_path):
    job = job_of(command, small_town, tmp_path)
    stages = dict.fromkeys(str(each.stage) for each in run(job) if isinstance(each, Progress))
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = Path(getattr(job, "output", None) or job.difference)
    expected = content(result)
    assert stages

    for stage in stages:
        assert not any(isinstance(event, Result) for event in run(job, stage))
        assert {path: path.read_bytes() for path in files} == files

    assert isinstance(run(job)[-1], Result)
    np.testing.assert_array_equal(content(result), expected)
    assert set(tmp_path.iterdir()) == set(files)
