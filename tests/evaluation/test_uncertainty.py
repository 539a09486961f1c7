import json
from pathlib import Path

import numpy as np
import pytest

from stereo_plugin.engine.commands import export as export_command
from stereo_plugin.engine.evaluation.tables import summary
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.export import Export
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import CRS, evaluate, texts, write_dsm, write_quality

SHAPE, FOOT = (100, 100), 0.3048
DEVIATIONS = np.random.default_rng(0).uniform(0.05, 0.6, SHAPE)
ERRORS = np.random.default_rng(1).normal(0, DEVIATIONS)


@pytest.fixture
def truth(tmp_path):
    return write_dsm(tmp_path / "truth.tif", np.full(SHAPE, 100))


@pytest.fixture(params=[(CRS, 1), (f"{CRS}+8228", FOOT)], ids=["metres", "feet"])
def dsm(tmp_path, request):
    crs, unit = request.param
    path = write_dsm(tmp_path / "d.tif", (100 + ERRORS) / unit, crs=crs)
    write_quality(path, DEVIATIONS / unit, crs=crs)
    return path


def export(dsm, **options):
    output = str(Path(dsm).with_name("out.tif"))
    export_command.run(Export(dsm=dsm, output=output, **options), ignore)
    return open_heights(output)


def test_the_figures_follow_their_definition(dsm, truth, tmp_path):
    report, stored = tmp_path / "r.html", tmp_path / "s.json"
    values = evaluate(dsm, truth, report=str(report), json_file=str(stored))
    found = json.loads(stored.read_text())["uncertainty"]
    within = 100 * np.mean(np.abs(ERRORS) <= DEVIATIONS)
    fifths = np.abs(ERRORS).ravel()[np.argsort(DEVIATIONS, axis=None)].reshape(5, -1).mean(axis=1)
    assert found["within_one_deviation"] == pytest.approx(within, abs=0.03)
    assert [f["mean_absolute_error"] for f in found["fifths"]] == pytest.approx(fifths, rel=0.01)
    assert found["least_sure_to_surest"] == pytest.approx(fifths[-1] / fifths[0], rel=0.01)
    assert f"{within:.1f}% of its errors lie within one standard" in texts(summary(values))
    assert f">{within:.1f}<" in report.read_text().partition("Least sure fifth")[2]


def test_a_compared_dsm_brings_its_own_deviations(dsm, truth):
    foreign, own = evaluate(truth, truth, compare=(dsm,))["scores"]
    assert foreign["uncertainty"] is None
    alone = evaluate(dsm, truth)["uncertainty"]
    assert own["uncertainty"]["fifths"][-1] == pytest.approx(alone["fifths"][-1], rel=1e-3)


def test_export_drops_the_unsure_cells_and_records_it(dsm, truth):
    sure = export(dsm, max_uncertainty=0.3)
    np.testing.assert_array_equal(np.isnan(sure.read()), DEVIATIONS > 0.3)
    assert "above 0.3 m were dropped" in texts(evaluate(sure.source, truth)["scope"])
    filled = export(dsm, max_uncertainty=0.3, fill=True)
    np.testing.assert_array_equal(np.isnan(filled.read_measured()), DEVIATIONS > 0.3)
    assert np.isfinite(filled.read()[10:-10, 10:-10]).all()
    with pytest.raises(UserError, match="Allow a larger uncertainty"):
        export(dsm, max_uncertainty=0.01)


def test_an_unsure_height_does_not_reach_a_new_grid(tmp_path):
    heights = np.where(DEVIATIONS > 0.5, 170, 100)
    write_quality(dsm := write_dsm(tmp_path / "d.tif", heights), DEVIATIONS)
    assert np.nanmax(export(dsm, max_uncertainty=0.5, resolution=2.5).read()) == pytest.approx(100)


def test_the_quality_raster_is_not_taken_for_the_dsm(tmp_path):
    write_quality(dsm := write_dsm(tmp_path / "d.tif", 100 + ERRORS), DEVIATIONS)
    with pytest.raises(UserError, match="holds confidence"):
        evaluate(str(tmp_path / "d_quality.tif"), dsm)


def test_the_quality_raster_of_a_smaller_dsm_is_not_used(tmp_path):
    write_quality(dsm := write_dsm(tmp_path / "d.tif", 100 + ERRORS), DEVIATIONS[:9])
    with pytest.raises(UserError, match="on the same grid"):
        export(dsm, max_uncertainty=1)


@pytest.mark.parametrize("bands", [0, 3])
def test_without_the_band_scores_work_and_dropping_is_refused(tmp_path, truth, bands):
    dsm = write_dsm(tmp_path / "d.tif", 100 + ERRORS)
    if bands:
        write_dsm(tmp_path / "d_quality.tif", np.ones((bands, *SHAPE)))
    assert evaluate(dsm, truth)["uncertainty"] is None
    with pytest.raises(UserError, match=r"band 4 of d_quality\.tif"):
        export(dsm, max_uncertainty=1)
