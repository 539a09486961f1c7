import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.formats.library import RasterFile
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
    link.hardlink_to(output)  # Windows keeps symbolic links for administrators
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
from stereo_plugin.engine.formats.cog import Grid, write_cog
from stereo_plugin.engine.formats.outputs import Outputs, UserError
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


REPLACE = """
import sys
from stereo_plugin.engine.formats.outputs import Outputs, UserError
try:
    with Outputs() as outputs:
        draft = outputs.claim(sys.argv[1], beside=["sheet.asc"])
        print("working")
        draft.write_text("new")
except UserError as error:
    print(error.code, error)
"""


@pytest.mark.skipif(sys.platform == "darwin", reason="nothing locks files there")
@pytest.mark.parametrize("name", ["dsm.asc", "dsm.prj", "dsm.asc.ovr", "sheet.asc"])
def test_a_file_that_is_open_elsewhere_is_refused_before_the_work(tmp_path, name):
    (tmp_path / name).write_text("on the map")
    with (tmp_path / name).open():
        said = run_python(REPLACE, tmp_path / "dsm.asc").stdout
    assert said.startswith("output_open") and f"{name} cannot be replaced" in said
    assert contents(tmp_path) == {name: "on the map"}


OLD = {"a.asc": "old a", "a.prj": "old prj", "a.asc.aux.xml": "stale", "b.laz": "old b"}
NEW = {"a.asc": "new", "a.prj": "new", "b.laz": "new", "c.csv": "new"}
MOVES = len(OLD) + len(NEW)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def replace_old_by_new(folder, monkeypatch, fatal_move, fault):
    for name, text in OLD.items():
        (folder / name).write_text(text)
    moves, move = count(), Path.replace

    def failing(source, target):
        if next(moves) == fatal_move:
            raise fault
        move(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with Outputs() as outputs:
        drafts = [outputs.claim(folder / name) for name in ("a.asc", "b.laz", "c.csv")]
        for draft in (*drafts, drafts[0].with_suffix(".prj")):
            draft.write_text("new")


@pytest.mark.parametrize("fault", [PermissionError, OSError, KeyboardInterrupt])
@pytest.mark.parametrize("fatal_move", range(MOVES))
def test_a_fault_at_any_move_brings_all_old_files_back(tmp_path, monkeypatch, fatal_move, fault):
    with pytest.raises(UserError if fault is PermissionError else fault):
        replace_old_by_new(tmp_path, monkeypatch, fatal_move, fault)
    assert contents(tmp_path) == OLD


def test_without_a_fault_all_files_are_new(tmp_path, monkeypatch):
    (tmp_path / "b.copc.laz").write_text("QGIS's copy of the old points")
    replace_old_by_new(tmp_path, monkeypatch, None, None)
    assert contents(tmp_path) == NEW


def test_a_copc_file_that_is_no_copy_of_an_output_stays(tmp_path):
    (tmp_path / "tile.copc.laz").write_text("delivered")
    with Outputs() as outputs:
        outputs.claim(tmp_path / "tile.laz").write_text("new")
    assert contents(tmp_path) == {"tile.copc.laz": "delivered", "tile.laz": "new"}


def test_the_next_run_brings_back_what_a_killed_one_had_moved_aside(output):
    kill = (
        "import os, pathlib; move = pathlib.Path.replace\n"
        "pathlib.Path.replace = lambda *paths: (move(*paths), os._exit(9))"
    )
    assert run_python(kill + REPLACE, output).returncode == 9 and not output.exists()
    with Outputs() as outputs:
        outputs.claim(output)
    assert contents(output.parent) == {output.name: "old"}


def test_a_raster_that_was_read_can_be_replaced(tmp_path):
    for level in (1, 2):
        with Outputs() as outputs:
            draft = outputs.claim(tmp_path / "dsm.tif")
            write_cog(draft, Grid.of_pixels(4, 4), np.full((4, 4), level, np.uint8))
            assert open_image(draft).read_grey().mean() == level
        assert open_image(tmp_path / "dsm.tif").read_grey().mean() == level


def test_a_handle_is_reused_but_never_shared(tmp_path):
    write_cog(tmp_path / "a.tif", Grid.of_pixels(4, 4), np.ones((4, 4)))
    file = RasterFile.at(tmp_path / "a.tif")
    with file.opened() as first, file.opened() as second:
        assert first is not second
    with file.opened() as third:
        assert third is first


@pytest.mark.skipif(sys.platform != "linux", reason="Windows has the rule itself")
def test_the_tests_notice_a_child_that_removes_an_open_file(tmp_path, lock_log):
    careless = (
        "__name__ = 'stereo_plugin.careless'; import shutil, sys\n"
        "file = open(sys.argv[1] + '/open.txt', 'w'); shutil.rmtree(sys.argv[1], True)"
    )
    run_python(careless, tmp_path)
    assert (tmp_path / "open.txt").exists() and "open.txt" in lock_log.read_text()
    lock_log.write_text("")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_geojson_without_its_last_bytes_is_an_error(tmp_path):
    full = run_python(
        """
import pathlib, resource, sys
from stereo_plugin.engine.formats.layer_files import UserError, new_layer_file
resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
try:
    with new_layer_file(pathlib.Path(sys.argv[1])) as dataset:
        dataset.CreateLayer("lines")
except UserError as error:
    print(error.code)
""",
        tmp_path / "lines.geojson",
    )
    assert full.stdout == "unwritable\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_record_that_finds_no_room_is_an_error(tmp_path):
    full = run_python(
        """
import resource, sys, numpy
from stereo_plugin.engine.formats import cog, library
def fill_the_disk(folder, working_in=cog._working_in):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return working_in(folder)
cog._working_in = fill_the_disk
grid, record = cog.Grid((0, 1, 0, 9, 0, -1), 2, 2), {"model": "a" * 2000}
try:
    cog.write_cog(sys.argv[1], grid, numpy.ones((2, 2)), record=record, driver="AAIGrid")
except library.UserError as error:
    print(error)
""",
        tmp_path / "dsm.asc",
    )
    assert "could not be written (dsm.asc.aux.xml)" in full.stdout
