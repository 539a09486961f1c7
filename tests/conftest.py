import importlib
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# As in the engine, which a test module may import only after torch. Workers share the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=2000)
settings.load_profile("quick")

FILE_LOCKS = Path(__file__).with_name("file_locks")


def pytest_configure(config):
    """Open files are locked as on Windows, in this process and in all that it starts."""
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ["STEREO_DSM_TEST_LOCK_LOG"] = str(Path(folder.name, "log"))
    os.environ["STEREO_DSM_CACHE"] = str(Path(folder.name, "cache"))
    os.environ["STEREO_DSM_TEST_PROCESS"] = str(os.getpid())
    if sys.platform == "linux":
        search_path = [str(FILE_LOCKS), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    importlib.import_module("tests.file_locks.sitecustomize")


@pytest.fixture(autouse=True)
def lock_log():
    """Fails a test in which the product removed or renamed a file that it had open."""
    log = Path(os.environ["STEREO_DSM_TEST_LOCK_LOG"])
    log.touch()
    yield log
    faults = log.read_text("utf-8")
    log.write_text("")
    assert not faults, f"Removed or renamed while open:\n{faults}"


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
