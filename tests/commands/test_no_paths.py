"""No output names a folder of the user's."""

import shutil
from pathlib import Path

import pytest

from stereo_plugin.engine.cli import main
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.paths import bundled
from tests.evaluation.files import evaluate, texts, write_polygon

MARK = "Quagga"  # in the name of every folder
FORMATS = {
    "a.tif": "COG",
    "b.asc": "AAIGrid",
    "c.nc": "netCDF",
    "d.dat": "ENVI",
    "e.pix": "PCIDSK",
    "f.img": "HFA",
    "g.gpkg": "GPKG",
    "h.bil": "EHdr",
}


def run(*words):
    assert main([str(word) for word in words]) == 0


@pytest.mark.long
def test_no_byte_written_names_a_folder_and_the_dem_is_still_found(small_town, tmp_path):
    project = tmp_path / f"{MARK} project é"
    inputs, tiles, out = (project / f"{MARK} {name}" for name in ("in", "tiles", "out"))
    shutil.copytree(Path(small_town.dtm).parent, inputs)
    tiles.mkdir()
    shutil.copy(small_town.lidar, tiles)
    images = [inputs / Path(each).name for each in small_town.orthophotos]
    frames = [inputs / "frames" / Path(each).name for each in small_town.frames]
    dem, dsm, fitted = inputs / "dtm.tif", out / "dsm.tif", out / f"{MARK} fitted" / "dsm.tif"
    model = ("--model", shutil.copy(bundled("resources", "models", "fast.safetensors"), inputs))
    area = write_polygon(inputs / "area.geojson", (-99, -99), (99, -99), (99, 99), (-99, 99))
    area += "|layername=area"
    known = ("--cameras", inputs / "cameras.csv", "--ortho-dem", dem, "--points", out / "p.laz")

    run("reconstruct", *images, *known, *model, "--downscale", 2, "--area", area, "-o", dsm)
    run("reconstruct", *images, "--calibrate-on", tiles, "--model", "sgm", "-o", fitted)
    run("parallax", *images, *model, "-o", out / "parallax.tif")
    run("match", *frames, *model, "--range", 0, 8, "-o", out / "disparity.tif")
    run("export", dsm, "-o", out / "above.tif", "--above-dtm", dem, "--hillshade", out / "s.tif")
    for name, driver in FORMATS.items():
        if gdal.GetDriverByName(driver):
            run("export", dsm, "-o", out / name, "--format", driver, "--fill", "--sheets", area)
    for name in ("changes.gpkg", "changes.geojson", "changes.shp"):
        run("changes", dsm, tiles, "--area", area, "-o", out / name)
    delivered = tmp_path / f"{MARK} delivery" / "dsm.tif"

    def scores(folder, name, dsm, *options):
        files = {"report": "html", "csv": "csv", "json-file": "json", "difference": "tif"}
        outputs = [f"--{key}={folder / name}.{suffix}" for key, suffix in files.items()]
        run("evaluate", dsm, *options, *outputs)

    scores(out, "both", dsm, f"{tiles}|subset=Z > 0", "--compare", fitted, "--area", area)
    moved = project.rename(tmp_path / f"{MARK} moved")
    run("export", moved / dsm.relative_to(project), "-o", delivered)
    for each in (delivered, moved / fitted.relative_to(project)):
        values = evaluate(each, small_town.lidar.replace("lidar.laz", "true_dsm.tif"))
        assert values["scores"][1]["role"] == "ortho_dem"
    shutil.rmtree(moved / inputs.name)
    scores(delivered.parent, "lost", delivered, moved / tiles.name)
    assert "dtm.tif has moved" in texts(evaluate(delivered, moved / tiles.name)["warnings"])

    written = [file for file in tmp_path.rglob("*") if file.is_file()]
    marks = [text.encode(code) for text in (MARK, tmp_path.name) for code in ("utf-8", "utf-16-le")]
    assert len(written) > 40  # fewer where GDAL lacks some drivers
    assert not [file.name for file in written if any(each in file.read_bytes() for each in marks)]
