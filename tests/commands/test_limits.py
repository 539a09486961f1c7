"""Input past a stated limit is refused before it takes memory."""

import subprocess
import sys

import pytest

from stereo_plugin.engine.formats.library import gdal

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
from stereo_plugin.engine.cli import main
sys.exit(main())
"""


@pytest.fixture(scope="module")
def files(small_town, tmp_path_factory):
    folder, town = tmp_path_factory.mktemp("too large"), small_town
    for name, side in (("photo.vrt", 30_000), ("mosaic.vrt", 200_000)):
        gdal.Translate(folder / name, town.frames[0], width=side, height=side)
    (folder / "rows.csv").write_text("name,x,y,z\n" + "a,1,2,3\n" * 500_001)
    for name in ("line.csv", "lens.yaml", "reconstruction.json"):
        with (folder / name).open("wb") as file:
            file.truncate(3 << 30)  # sparse, so it takes no disk
    named = {"left": town.frames[0], "right": town.frames[1], "dsm": town.true_dsm}
    return named | {"table": town.cameras} | {file.name: str(file) for file in folder.iterdir()}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("match photo.vrt photo.vrt -o out.tif", "500 megapixels"),
        ("check left mosaic.vrt --cameras table", "10 gigapixels"),
        ("cameras rows.csv", "500000 rows"),
        ("cameras line.csv", "not a table"),
        ("cameras reconstruction.json", "1024 MB"),
        ("check left right --cameras table --interior lens.yaml", "1 MB"),
        ("check left right --cameras table --resolution 0.001", "too small"),
        ("export dsm --resolution 0.0001 -o out.tif", "Choose larger cells"),
    ],
)
def test_under_a_memory_cap(command, cause, files, tmp_path, monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "1")  # each thread's buffers count against the cap
    words = [files.get(word, word) for word in command.split()]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *words], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and cause in done.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())
