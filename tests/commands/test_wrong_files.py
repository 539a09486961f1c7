"""Every file that any command reads, replaced by one that it cannot use."""

from pathlib import Path

import numpy as np
import pytest

from stereo_plugin.engine.cli import main
from stereo_plugin.engine.formats.library import gdal

SURVEY = "left right --cameras cameras --ortho-dem dtm"
COMMANDS = [
    "match WRONG WRONG -o out.tif",
    "match left left --model WRONG -o out.tif",
    "check left WRONG --cameras cameras --ortho-dem dtm",
    "check left right --cameras WRONG --ortho-dem dtm",
    "check left right --cameras cameras --ortho-dem WRONG",
    "check frames --cameras cameras --interior WRONG",
    f"reconstruct {SURVEY} --area WRONG -o out.tif",
    f"reconstruct {SURVEY} --exclude WRONG -o out.tif",
    "reconstruct left right --calibrate-on WRONG -o out.tif",
    "parallax left WRONG -o out.tif",
    "learn --pair WRONG WRONG --model fast -o out.safetensors",
    "evaluate WRONG lidar --report out.html",
    "evaluate dsm WRONG --report out.html",
    "evaluate dsm lidar --compare WRONG --report out.html",
    "evaluate dsm lidar --area WRONG --report out.html",
    "changes WRONG lidar -o out.gpkg",
    "changes dsm WRONG -o out.gpkg",
    "export WRONG --fill -o out.tif",
    "export dsm --above-dtm WRONG -o out.tif",
    "export dsm --sheets WRONG -o out.tif",
    "export dsm --flatten WRONG -o out.tif",
    "export dsm --refill WRONG -o out.tif",
    "export dsm --patch WRONG -o out.tif",
    "terrain WRONG -o out.tif",
    "terrain dsm --points WRONG -o out.tif",
    "orthophoto frames --cameras cameras --dsm WRONG -o out.tif",
    "orient frames --cameras cameras --control WRONG -o out.csv",
]


@pytest.fixture(scope="module")
def wrong_files(small_town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wrong é")
    contents = {
        "empty.tif": b"",
        "empty.laz": b"",
        "noise.gpkg": np.random.default_rng(0).bytes(5000),
        "notes.txt": b"hello\nworld\n",
        "list.json": b"[1, 2]",
        "line.geojson": b'{"type": "LineString", "coordinates": [[9, 49], [9, 50]]}',
        "cut.tif": Path(small_town.true_dsm).read_bytes()[:3000],
        "cut.laz": Path(small_town.lidar).read_bytes()[:3000],
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    (folder / "bare folder").mkdir()
    gdal.Translate(folder / "huge.vrt", small_town.true_dsm, width=2_000_000, height=2_000_000)
    return [*sorted(folder.iterdir()), folder / "missing.tif"]


@pytest.mark.parametrize("command", COMMANDS)
def test_one_line_names_it_and_nothing_is_written(
    command, wrong_files, small_town, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    files = {
        "left": small_town.orthophotos[0],
        "right": small_town.orthophotos[1],
        "frames": Path(small_town.frames[0]).parent,
        "cameras": small_town.cameras,
        "dtm": small_town.dtm,
        "dsm": small_town.true_dsm,
        "lidar": small_town.lidar,
    }
    for wrong in wrong_files:
        words = [str((files | {"WRONG": wrong}).get(word, word)) for word in command.split()]
        assert main(words) == 1, wrong
        last = capsys.readouterr().err.splitlines()[-1]
        assert last.startswith("stereo-dsm: ") and wrong.name in last
        assert not list(tmp_path.iterdir())
