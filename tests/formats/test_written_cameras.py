import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from stereo_plugin.engine.core.cameras import CameraRecord, CameraSet, Interior
from stereo_plugin.engine.formats.cameras import write_cameras
from stereo_plugin.engine.formats.crs import parse_crs
from stereo_plugin.protocol.messages import UserError
from tests.formats.camera_files import read

LENS = Interior(1000.25, 201.5, 0.0, 1.0003, (-0.1, 0.02, 1e-5, -2e-5, 0.003))
FRAMES = [
    CameraRecord(f"{n}.tif", (496929.123456789 + n, 5419972.75, 1168.125), (1e-7, 0.5, 33.0), LENS)
    for n in range(3)
]
RECORD = {"calibration": {"blocks": "POLYGON EMPTY", "references": ["=a, b.laz", "c.laz"]}}
FITTED = CameraSet(FRAMES, parse_crs("EPSG:25832"), "degrees", True, RECORD)


@pytest.mark.parametrize("crs", ["EPSG:25832", "EPSG:2263", "EPSG:26918+6360"])
@pytest.mark.parametrize(("unit", "stated"), [("degrees", False), ("gon", True), ("radians", True)])
def test_frames_read_back_to_the_same_values(tmp_path, crs, unit, stated):
    cameras = CameraSet(FRAMES, parse_crs(crs), unit, stated, RECORD)
    write_cameras(tmp_path / "c.csv", cameras)
    assert read(tmp_path / "c.csv", ["0.tif", "1.tif", "2.tif"]) == cameras


@pytest.mark.parametrize("frames", [False, True])
def test_rpc_corrections_read_back(tmp_path, frames):
    records = [CameraRecord(name, None, pixel_offset=(0.25, -3.0)) for name in ("a.tif", "b.tif")]
    cameras = CameraSet(records, "", "degrees", False, RECORD)
    write_cameras(tmp_path / "c.csv", cameras)
    assert read(tmp_path / "c.csv", ["a.tif", "b.tif"], frames=frames) == cameras


def test_names_stay_text_and_keep_only_the_folders_that_tell_them_apart(tmp_path):
    names = ["=1+1.tif", "#2.tif", "-ü, 3.tif", "@day1/x/a.tif", "day2/x/a.tif", "y/A.jpg"]
    sources = [f"/home/someone/{name}" for name in names]
    records = [CameraRecord(each, (1.0, 2.0, float(z))) for z, each in enumerate(sources)]
    write_cameras(tmp_path / "c.csv", replace(FITTED, records=records))
    assert not any("someone" in file.read_text("utf-8") for file in tmp_path.iterdir())
    _, *rows = csv.reader((tmp_path / "c.csv").read_text("utf-8").splitlines())
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)
    found = read(tmp_path / "c.csv", [f"D:\\moved\\{name}" for name in names], frames=False)
    assert [(each.name, each.centre[2]) for each in found.records] == [
        (name, z) for z, name in enumerate(names)
    ]
    assert found.record == RECORD


def test_a_table_without_its_sidecar_still_names_its_references(tmp_path):
    write_cameras(tmp_path / "c.csv", FITTED)
    copy = shutil.copy(tmp_path / "c.csv", tmp_path / "copy.csv")
    assert read(copy, ["1.tif"]).record == {"calibration": {"references": ["=a, b.laz", "c.laz"]}}


def test_a_sidecar_belongs_only_to_the_cameras_that_it_was_written_with(tmp_path):
    write_cameras(tmp_path / "c.csv", FITTED)
    turned = [replace(each, angles=(0.0, 0.6, 33.0)) for each in FRAMES]
    write_cameras(tmp_path / "other.csv", replace(FITTED, records=turned, record=None))
    shutil.copy(tmp_path / "other.csv", tmp_path / "c.csv")
    assert read(tmp_path / "c.csv", ["1.tif"]).record is None


def test_a_newer_sidecar_is_refused(tmp_path):
    write_cameras(tmp_path / "c.csv", FITTED)
    sidecar = Path(tmp_path / "c.csv.json")
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | {"version": 2}))
    with pytest.raises(UserError, match="newer"):
        read(tmp_path / "c.csv", ["1.tif"])
