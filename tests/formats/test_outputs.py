import subprocess
import sys
from pathlib import Path

import pytest

from stereo_plugin.engine.formats.outputs import Outputs
from stereo_plugin.protocol.messages import UserError


@pytest.fixture
def output(tmp_path):
    path = tmp_path / "höhe 1.tif"
    path.write_text("old")
    return path


def run_python(code, *arguments):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_success_replaces_the_file_and_its_stale_statistics(output):
    Path(f"{output}.aux.xml").touch()
    with Outputs() as outputs:
        draft = outputs.claim(output)
        draft.write_text("new")
        draft.with_suffix(".tfw").touch()
        assert output.read_text() == "old"
    assert output.read_text() == "new"
    assert set(output.parent.iterdir()) == {output, output.with_suffix(".tfw")}


def test_failure_leaves_only_the_old_file(output):
    with pytest.raises(KeyboardInterrupt), Outputs() as outputs:
        outputs.claim(output).write_text("half")
        raise KeyboardInterrupt
    assert output.read_text() == "old" and list(output.parent.iterdir()) == [output]


def test_an_input_is_refused_under_any_name(output):
    link = output.with_name("link.tif")
    link.symlink_to(output)
    inputs = [None, f"{output}|layername=a"]
    with pytest.raises(UserError, match="also an input"), Outputs(inputs) as outputs:
        outputs.claim(link)


def test_a_second_run_is_refused_and_harms_nothing(output):
    with Outputs() as first:
        first.claim(output).write_text("first")
        with pytest.raises(UserError, match="Another run"), Outputs() as second:
            second.claim(output)
    assert output.read_text() == "first"


def test_unwritable_places_are_refused_at_once(output):
    for place in (output / "below a file.tif", output.parent):
        with pytest.raises(UserError) as refusal, Outputs() as outputs:
            outputs.claim(place)
        assert refusal.value.code == "unwritable"


def test_a_killed_run_blocks_nothing(output):
    killed = run_python(
        "import os, sys; from stereo_plugin.engine.formats.outputs import Outputs\n"
        "outputs = Outputs(); outputs.claim(sys.argv[1]).with_suffix('.x').touch(); os._exit(9)",
        output,
    )
    assert killed.returncode == 9 and output.read_text() == "old"
    with Outputs() as outputs:
        outputs.claim(output).write_text("new")
    assert output.read_text() == "new" and list(output.parent.iterdir()) == [output]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_is_an_error_and_the_old_file_stays(output):
    full = run_python(
        """
import resource, sys, numpy
from stereo_plugin.engine.formats.cog import Grid, UserError, write_cog
from stereo_plugin.engine.formats.outputs import Outputs
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    with Outputs() as outputs:
        write_cog(outputs.claim(sys.argv[1]), Grid.of_pixels(600, 600), numpy.ones((600, 600)))
except UserError as error:
    print(error.code)
""",
        output,
    )
    assert full.stdout == "unwritable\n" and "Traceback" not in full.stderr
    assert output.read_text() == "old" and list(output.parent.iterdir()) == [output]


def test_a_raster_that_windows_keeps_locked_is_named_and_spared(tmp_path, monkeypatch):
    def locked(draft, target):
        raise PermissionError

    (tmp_path / "dsm.tif").write_text("on the map")
    monkeypatch.setattr("pathlib.Path.replace", locked)
    with pytest.raises(UserError, match=r"dsm\.tif .* Remove its layer"), Outputs() as outputs:
        outputs.claim(tmp_path / "dsm.tif").write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["on the map"]
