"""`learn` on generated blocks, with nothing patched, against their exact truth."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.hard_blocks import PLAN, HazySurvey
from stereo_plugin.engine.commands import evaluate, learn, reconstruct
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.core.statistics import median_and_nmad
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.engine.formats.seen_ground import inherited_ground, seen_ground
from stereo_plugin.engine.matching.model_file import read_model
from stereo_plugin.engine.synthetic.hard_cases import HardCases
from stereo_plugin.engine.synthetic.survey import CRS, ORIGIN, Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.learn import Learn
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct
from stereo_plugin.protocol.messages import UserError

EAST, NORTH, _ = ORIGIN


@pytest.mark.long
def test_default_learning_improves_true_accuracy_on_other_ground(tmp_path):
    plan = replace(PLAN, seed=7, size=165, strips=3, hard=HardCases(seasons=True))
    files = write_survey(tmp_path, HazySurvey(plan), frames=True, truth=True)
    west, east = ((EAST + a, NORTH - 55, EAST + b, NORTH + 55) for a, b in ((-75, 10), (20, 75)))
    block = {"cameras": files.cameras, "adjust": False, "device": "cpu"}
    output = str(tmp_path / "learned.safetensors")
    job = Learn(images=files.frames, extent=west, model="fast", steps=40, output=output, **block)
    result = learn.run(job, ignore)
    assert result.values["teacher"] == "block" and result.values["improved"]
    assert "the other pairs" in str(result.summary[1])

    def figures(model):
        pair, dsm = files.frames[::2], str(tmp_path / "dsm.tif")
        job = Reconstruct(images=pair, extent=east, model=model, output=dsm, **block)
        heights = open_heights(reconstruct.run(job, ignore).values["output"])
        errors = heights.read() - open_heights(files.true_dsm).warp(heights.grid, "near")
        return np.mean(np.abs(errors) <= 1), median_and_nmad(errors[np.isfinite(errors)])[1]

    (right_before, nmad_before), (right, nmad) = figures("fast"), figures(output)
    assert right > right_before + 0.02 and nmad < nmad_before


@pytest.fixture
def pair(small_town):
    geometry = {"cameras": small_town.cameras, "ortho_dem": small_town.dtm}
    return {"images": small_town.orthophotos, "model": "fast", "device": "cpu", **geometry}


@pytest.mark.long
def test_scores_leave_out_the_ground_where_a_reference_taught(small_town, pair, tmp_path):
    lidar = (small_town.lidar,)
    job = Learn(reference=lidar, steps=1, output=str(tmp_path / "m.safetensors"), **pair)
    values = learn.run(job, ignore).values
    (done,) = values["rounds"]
    assert values["teacher"] == "reference" and done["before"]["confirmed"] > 70
    (seen,) = seen_ground(read_model(done["model"]).record)

    dsm = str(tmp_path / "dsm.tif")
    reconstruct.run(Reconstruct(output=dsm, **pair | {"model": done["model"]}), ignore)
    scores = evaluate.run(Evaluate(dsm=dsm, references=lidar), ignore).values
    overlap = Polygons(open_heights(dsm).record["overlap"], CRS)
    assert scores["area_m2"] == pytest.approx(overlap.difference(seen).area, rel=0.01)
    assert 0.4 < scores["area_m2"] / overlap.area < 0.9
    assert any("learned from a reference" in str(note) for note in scores["notes"])


@pytest.mark.long
def test_orthophotos_without_cameras_are_learned_from_once_calibrated(tmp_path):
    files = write_survey(tmp_path, Survey(SurveyPlan(size=100, pixel=0.4)))
    geometry = {"images": files.orthophotos, "calibrate_on": (files.lidar,), "ortho_dem": files.dtm}
    job = Learn(model="fast", steps=1, output=str(tmp_path / "m.safetensors"), **geometry)
    values = learn.run(job, ignore).values
    assert values["teacher"] == "pair" and values["rounds"][0]["before"]["confirmed"] > 70


def test_a_model_inherits_the_ground_that_its_ancestors_saw():
    here, far = (Polygons(f"POLYGON (({x} 0, {x} 9, {x + 9} 0, {x} 0))", CRS) for x in (0, 100))
    entries = [{"wkt": each.wkt, "crs": CRS} for each in (here, far)]
    grandchild = {"parent": {"record": {"parent": {"record": {"seen_ground": entries}}}}}
    assert seen_ground(inherited_ground(grandchild, here)) == [here]


def test_a_reference_that_hardly_touches_the_survey_is_refused(pair, tmp_path):
    points = tmp_path / "corner.xyz"
    np.savetxt(points, ORIGIN + np.random.default_rng(0).uniform(0, 3, (500, 3)))
    output = str(tmp_path / "m.safetensors")
    job = Learn(reference=(str(points),), reference_crs=CRS, output=output, **pair)
    with pytest.raises(UserError, match=r"corner\.xyz covers too little"):
        learn.run(job, ignore)
    assert [path.name for path in tmp_path.iterdir()] == ["corner.xyz"]
