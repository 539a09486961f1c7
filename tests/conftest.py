import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=2000)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data beside the checkout; tests that need it skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is absent")
    return folder


@pytest.fixture(scope="session")
def small_town(tmp_path_factory):
    """The `SurveyFiles` of a generated pair, 64 m across at 0.2 m, with frames and true DSM."""
    from stereo_plugin.engine.commands.sample import write_survey
    from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan

    folder = tmp_path_factory.mktemp("small town é")
    return write_survey(folder, Survey(SurveyPlan()), frames=True, truth=True)
