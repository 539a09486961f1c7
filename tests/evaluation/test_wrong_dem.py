import numpy as np
import pytest

from stereo_plugin.engine.commands import reconstruct
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct
from tests.evaluation.files import evaluate, texts


def waves(grid):
    x, y = grid.centres()
    return np.float32(0.8) * np.sin(x / 12).astype("f4") * np.cos(y / 17).astype("f4")


def warnings_of(files, dem, folder):
    output = str(folder / "dsm.tif")
    geometry = {"images": files.orthophotos, "cameras": files.cameras, "ortho_dem": str(dem)}
    reconstruct.run(Reconstruct(output=output, model="sgm", **geometry), ignore)
    values = evaluate(output, files.lidar)
    assert values["scores"][1]["role"] == "ortho_dem"
    return texts(values["warnings"])


@pytest.mark.parametrize(
    ("error", "cause"),
    [(waves, "probably not projected on other.tif"), (lambda grid: 1.5, "both lie +1.")],
)
def test_a_wrong_dem_is_named_as_the_cause(small_town, tmp_path, error, cause):
    dtm = open_heights(small_town.dtm)
    write_cog(tmp_path / "other.tif", dtm.grid, dtm.read() + error(dtm.grid))
    assert cause in warnings_of(small_town, tmp_path / "other.tif", tmp_path)


def test_the_right_dem_is_not_blamed(small_town, tmp_path):
    assert not warnings_of(small_town, small_town.dtm, tmp_path)


def test_the_right_dem_is_not_blamed_for_missing_the_ground(tmp_path):
    survey = Survey(SurveyPlan())
    grid, dem = survey.dtm
    dem += 1 + waves(grid)
    files = write_survey(tmp_path, survey)
    assert not warnings_of(files, files.dtm, tmp_path)
