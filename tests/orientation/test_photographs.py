"""Geotagged photographs, from their folder to a DSM."""

import numpy as np
import pytest

from benchmarks.drone_block import DroneBlock
from stereo_plugin.engine.commands import check, reconstruct
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.protocol.events import Progress
from stereo_plugin.protocol.jobs.check import Check
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct


@pytest.mark.long
def test_flat_ground_stays_flat_and_a_preview_reuses_the_cameras(tmp_path):
    flight, events = DroneBlock(strips=2, per_strip=4, k1=0.03), []
    flight.write(tmp_path / "flight")
    images, output = (str(tmp_path / "flight"),), str(tmp_path / "dsm.tif")
    job = Reconstruct(images=images, output=output, model="fast", max_pairs=1)
    values = reconstruct.run(job, events.append).values
    assert values["coverage_percent"] > 90 and values["cameras"].endswith("dsm_cameras.csv")
    dsm = open_heights(output)
    measured = np.isfinite(heights := dsm.read())
    x, y = (axis[measured] - axis.mean() for axis in dsm.grid.centres())
    plane = np.column_stack([x, y, np.ones_like(x)])
    departures = heights[measured] - plane @ np.linalg.lstsq(plane, heights[measured])[0]
    assert np.percentile(np.abs(departures), 98) < 2 * flight.gsd

    def searches(events):
        return [e for e in events if isinstance(e, Progress) and "features" in str(e.stage)]

    later = []
    assert check.run(Check(images=images, downscale=2), later.append).values["pairs"]
    assert searches(events) and not searches(later)
