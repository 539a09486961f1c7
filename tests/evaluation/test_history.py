"""What was done to a DSM is honoured and stated, after any chain of exports."""

import json
from pathlib import Path

import numpy as np
import pytest

from stereo_plugin.engine.commands import changes, export
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.protocol.colours import score_colour
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.changes import Changes
from stereo_plugin.protocol.jobs.export import Export
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import (
    NORTH,
    WEST,
    box_wkt,
    evaluate,
    needs_driver,
    texts,
    write_cloud,
    write_dsm,
    write_polygon,
)

FLAT = np.full((20, 20), 100.0)
OVERLAP = {"overlap": box_wkt(0, 0, 20, 20)}


def lidar(path, height=100):
    east, south = np.indices((20, 20)).reshape(2, -1) + 0.5
    return write_cloud(path, WEST + east, NORTH - south, np.full(400, height))


@pytest.fixture
def cloud(tmp_path):
    return lidar(tmp_path / "cloud.las")


def exported(dsm, name, **options):
    output = str(Path(dsm).with_name(name))
    export.run(Export(dsm=dsm, output=output, **options), ignore)
    return output


def report_of(dsm, cloud, **options):
    page = Path(dsm).with_name("report.html")
    return evaluate(dsm, cloud, report=str(page), **options), page.read_text("utf-8")


@needs_driver("AAIGrid")
def test_shifts_add_up_and_are_stated_everywhere(tmp_path, cloud):
    dsm = exported(write_dsm(tmp_path / "0.tif", FLAT - 1), "1.nc", shift=(0.25, 0, 0.75))
    dsm = exported(exported(dsm, "2.asc", height_unit="ft"), "3.tif", shift=(0, -0.125, 0.25))
    values, page = report_of(dsm, cloud, csv=str(tmp_path / "s.csv"))
    assert values["history"]["shift"] == [0.25, -0.125, 1]
    assert values["median_error"] == pytest.approx(0, abs=1e-3)
    found = changes.run(Changes(dsm=dsm, references=(cloud,), output=f"{dsm}.gpkg"), ignore)
    table = (tmp_path / "s.csv").read_text("utf-8")
    for text in (page, table, texts(values["scope"]), texts(found.summary)):
        assert "3.tif was shifted on export by +0.250 m east, -0.125 m north and +1.000 m" in text
    assert "<th>Align</th><td>yes, on export</td>" in page and "1.nc → 2.asc" in page


def test_the_points_of_a_calibration_stay_out_after_a_shift_and_a_new_crs(tmp_path, cloud):
    record = OVERLAP | {"calibration": {"blocks": box_wkt(5, 5, 10, 15), "references": [cloud]}}
    dsm = write_dsm(tmp_path / "0.tif", FLAT, record=record)
    dsm = exported(exported(dsm, "1.tif", shift=(2, 0, 0)), "2.tif", crs="EPSG:25833")
    used = write_polygon(tmp_path / "used.geojson", (5, 5), (10, 5), (10, 15), (5, 15))
    values = evaluate(dsm, cloud)
    assert values["held_out"] and "calibrated on cloud.las" in texts(values["scope"])
    assert values["points"] == evaluate(dsm, cloud, exclude=used)["points"] == 18 * 20 - 50


def test_a_calibration_without_its_blocks_is_not_independent(tmp_path, cloud):
    lost = write_dsm(tmp_path / "a.tif", FLAT, record={"calibration": {"references": [cloud]}})
    values, page = report_of(write_dsm(tmp_path / "b.tif", FLAT), cloud, compare=(lost,))
    assert not values["held_out"] and "not independent" in texts(values["scope"])
    assert "The score of a.tif is not independent" in page


def test_heights_above_a_dtm_need_a_reference_of_such_heights(tmp_path, cloud):
    dtm = write_dsm(tmp_path / "dtm.tif", FLAT - 7)
    dsm = write_dsm(tmp_path / "0.tif", FLAT, record={"ortho_dem": dtm})
    dsm = exported(exported(dsm, "1.tif", above_dtm=dtm), "2.tif", snap=True)
    for refused in (
        lambda: evaluate(dsm, cloud),
        lambda: changes.run(Changes(dsm=dsm, references=(cloud,), output=f"{dsm}.gpkg"), ignore),
        lambda: exported(dsm, "3.tif", above_dtm=dtm),
    ):
        with pytest.raises(UserError, match=r"holds heights above dtm\.tif"):
            refused()
    (row,) = evaluate(dsm, lidar(tmp_path / "normalised.las", 7))["scores"]
    assert row["rmse"] == 0


def test_a_dem_of_unknown_datum_is_not_scored_on_a_new_one(tmp_path):
    region = Grid((5, 1, 0, 52, 0, -1), 8, 8, "EPSG:4258")
    write_cog(tmp_path / "geoid.tif", region, np.full((8, 8), 48, "float32"))
    geoid = f"+proj=longlat +ellps=GRS80 +geoidgrids={tmp_path / 'geoid.tif'} +vunits=m"
    record = {"ortho_dem": write_dsm(tmp_path / "dem.tif", FLAT)}
    dsm = write_dsm(tmp_path / "0.tif", FLAT, record=record)
    dsm = exported(dsm, "1.tif", dsm_height_crs="ellipsoidal", height_crs=geoid)
    values, page = report_of(dsm, lidar(tmp_path / "a.las", 52), json_file=f"{dsm}.json")
    assert [row["rmse"] for row in values["scores"]] == [0]
    assert "converted from ellipsoidal" in page and "dem.tif cannot be brought" in page
    assert not [file for file in tmp_path.iterdir() if tmp_path.name.encode() in file.read_bytes()]


def test_lost_flags_of_filled_cells_are_named(tmp_path, cloud):
    holed = FLAT.copy()
    holed[5:9, 5:10] = np.nan
    dsm = exported(write_dsm(tmp_path / "0.tif", holed), "1.tif", fill=True)
    values = evaluate(dsm, cloud)
    assert values["recall"] == 95 and not values["warnings"]
    gdal.Translate(str(tmp_path / "2.tif"), dsm, bandList=[1])
    assert "count as measured" in texts(evaluate(tmp_path / "2.tif", cloud)["warnings"])


def test_a_sheet_is_scored_on_its_own_part(tmp_path, cloud):
    index = write_polygon(tmp_path / "index.geojson", (-5, -5), (10, -5), (10, 25), (-5, 25))
    exported(write_dsm(tmp_path / "0.tif", FLAT, record=OVERLAP), "1.tif", sheets=index)
    values = evaluate(tmp_path / "1_0.tif", cloud)
    assert (values["points"], values["recall"]) == (200, 100)


def test_what_was_left_out_and_the_orientation_reach_the_json_and_the_report(tmp_path, cloud):
    image = {"name": "<i>", "tie_points": 812, "residual_before_px": 3.456, "residual_px": 0.2}
    record = {
        "left_out": [
            {"left": "a", "right": "b", "reason": "They miss by 9 px."},
            {"image": "c", "reason": "It shows cloud."},
        ],
        "orientation": {
            "images": [image | {"change": "turned by 0.2°"}],
            "control": [{"name": "P7", "role": "check", "residual_m": [0.01, -0.02, 0.125]}],
            "height_checked": False,
        },
    }
    dsm = exported(write_dsm(tmp_path / "0.tif", FLAT, record=record), "1.tif")
    _, page = report_of(dsm, cloud, json_file=f"{dsm}.json")
    stored = json.loads(Path(f"{dsm}.json").read_bytes())
    assert stored["left_out"] == record["left_out"]
    assert stored["history"]["orientation"] == record["orientation"]
    for shown in (
        "<th>a + b</th><td>They miss by 9 px.</td>",
        "<th>c</th><td>It shows cloud.</td>",
        "<th>&lt;i&gt;</th><td>812</td><td>3.46</td><td>0.20</td><td>turned by 0.2°</td>",
        "<th>P7</th><td>check point</td><td>+0.010</td><td>-0.020</td><td>+0.125</td>",
        "Nothing checked the absolute height",
    ):
        assert shown in page


def test_a_comparison_is_titled_and_coloured_by_all_its_models(tmp_path, cloud):
    dsm = write_dsm(tmp_path / "0.tif", FLAT)
    _, page = report_of(dsm, cloud, compare=(dsm, dsm), label=("accurate", "fast", "sgm"))
    assert "<h1>Comparison of accurate, fast and sgm</h1>" in page
    assert f'{score_colour(1)}">fast</li>' in page
