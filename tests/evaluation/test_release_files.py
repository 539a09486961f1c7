"""Files that release 0.1.0 wrote, from a generated town in /tmp/analyst/project."""

import json
import shutil
from pathlib import Path

import pytest

from stereo_plugin.engine.commands import export
from stereo_plugin.engine.formats.cog import RECORD_ITEM, read_record
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.export import Export
from tests.evaluation.files import evaluate, needs_driver, texts


@pytest.fixture
def release(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "release_1", tmp_path / "old")


def assert_holds(new, old):
    """Every value of `old` is in `new`, with paths cut to names."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for each in zip(new, old, strict=True):
            assert_holds(*each)
    elif isinstance(old, str):
        assert new == (old.rpartition("/")[2] if old.startswith("/") else old)
    else:
        assert new == pytest.approx(old, abs=1e-6)


@pytest.mark.parametrize("name", ["dsm.tif", "shifted.tif"])
def test_a_record_opens_whole(release, name):
    with gdal.Open(str(release / name)) as dataset:
        stored = json.loads(dataset.GetMetadataItem(RECORD_ITEM))
    assert stored.pop("version") == 1 and stored["calibration"]["blocks"]
    assert_holds(read_record(release / name), stored)


def test_todays_scores_hold_every_key_and_figure_of_the_release(release):
    old = json.loads((release / "scores.json").read_bytes())
    output = release / "scores.json"
    evaluate(release / "dsm.tif", release / "thinned.laz", align=True, json_file=str(output))
    new = json.loads(output.read_bytes())
    assert set(old.pop("notes")) <= set(new["notes"]) and old.pop("scope")[0] == new["scope"][0]
    assert_holds(new, old)


@needs_driver("AAIGrid")
def test_an_old_export_keeps_its_history_and_a_new_one_drops_the_paths(release):
    output = release / "delivery" / "new.asc"
    export.run(Export(dsm=str(release / "shifted.tif"), output=str(output)), ignore)
    assert b"/analyst/" in (release / "shifted.tif").read_bytes()
    assert not [file for file in output.parent.iterdir() if b"analyst" in file.read_bytes()]
    values = evaluate(output, release / "thinned.laz")
    assert values["held_out"] and values["history"]["shift"] == [0.5, -0.25, 0.125]
    assert values["scores"][1]["name"] == "dsm_ground.tif"
    assert "by its name alone" in texts(values["notes"])
