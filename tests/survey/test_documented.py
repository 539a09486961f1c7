"""The default model reaches the figures that the docs state, less a small allowance."""

import re
from pathlib import Path

import pytest

from benchmarks import surveys
from stereo_plugin.engine.commands import evaluate, reconstruct
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

DOCS = Path(__file__).parents[2] / "docs" / "methods"


def percentages(cells):
    """Recall, and the shares within 0.3 and 1 m."""
    return [float(number) for number in (cells[3], *cells[4].split("/"))]


@pytest.mark.long
@pytest.mark.parametrize("case", ["town-pair", "mountains-pair", "reunion"])
def test_public_surveys_agree_as_documented(shared_data, case, tmp_path):
    (row,) = re.findall(
        rf"^\| ({case} \|.*)", (DOCS / "reconstruction.md").read_text("utf-8"), re.M
    )
    measured = percentages(surveys.row_for(case, tmp_path, Reconstruct.model))
    for reached, stated in zip(measured, percentages(row.split("|")), strict=True):
        assert reached > stated - 0.5


def test_the_generated_town_with_default_settings(orthos, small_town, tmp_path):
    dsm = reconstruct.run(Reconstruct(**orthos, output=str(tmp_path / "dsm.tif")), ignore)
    job = Evaluate(dsm=dsm.values["output"], references=(small_town.lidar,))
    score = evaluate.run(job, ignore).values
    assert score["recall"] > 94.5 and score["accuracy"]["0.5"] > 90.5
