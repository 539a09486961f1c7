"""Surveyed check points by name, and the ASPRS accuracy that they show."""

import json
import math

import numpy as np
import pytest
from pyproj import Transformer

from stereo_plugin.engine.evaluation.report import charts
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import (
    CRS,
    NORTH,
    WEST,
    evaluate,
    write_dsm,
    write_features,
)
from tests.evaluation.test_outputs import MARKUP, Parsed


def points(residuals, names=None):
    """Name, x, y and z, each in a cell of its own of a DSM at 100 m."""
    names = names or [f"P{number}" for number in range(1, len(residuals) + 1)]
    return [
        (name, WEST + index + 0.5, NORTH - 3.5, round(100 - residual, 3))
        for index, (name, residual) in enumerate(zip(names, residuals, strict=True))
    ]


@pytest.fixture
def checked(tmp_path):
    def checked(rows, header="name,x,y,z", record=None, **options):
        heights = np.full((20, 50), 100.0)
        heights[:, 40] = np.nan
        dsm = write_dsm(tmp_path / "dsm.tif", heights, record=record or {})
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (tmp_path / "points.csv").write_text("\n".join(lines), "utf-8")
        return evaluate(dsm, tmp_path / "points.csv", reference_crs=CRS, **options)

    return checked


@pytest.mark.parametrize(("accuracy_class", "passed"), [(5, True), (4.9, False)])
def test_the_survey_s_own_error_adds_in_quadrature(checked, accuracy_class, passed):
    values = checked(points([0.04, -0.04] * 15), accuracy_class=accuracy_class, survey_accuracy=3)
    found = values["check_points"]
    assert found["nva"]["rmse"] == pytest.approx(0.05) and found["nva"]["count"] == 30
    assert found["passed"] is passed


def test_a_blunder_is_marked_and_still_counts(checked):
    found = checked(points([0.05] * 29 + [0.29, -0.9]), accuracy_class=10)["check_points"]
    assert [row["name"] for row in found["points"] if row["blunder"]] == ["P31"]
    assert found["nva"]["rmse"] == pytest.approx(
        math.sqrt((29 * 0.05**2 + 0.29**2 + 0.81) / 31), 1e-4
    )
    assert found["passed"] is False


def test_without_a_class_blunders_stand_out_from_the_other_residuals(checked):
    found = checked(points([1.02, 0.98, 1.03, 0.97, 1.01, 0.99, 1, 0.5]))["check_points"]
    assert [row["blunder"] for row in found["points"]] == [False] * 7 + [True]
    assert found["passed"] is None


def test_control_vegetation_and_holes_are_listed_but_do_not_decide(checked):
    rows = points([0.02, 3.0], ["1", "VVA 1"])
    rows += [("used", WEST + 20.5, NORTH - 3.5, 100), ("hole", WEST + 40.5, NORTH - 3.5, 100)]
    place = Transformer.from_crs(CRS, 4326, always_xy=True).transform(*rows[2][1:3])
    control = [{"name": "1", "role": "control", "residual_m": None, "place": place}]
    record = {"orientation": {"control": control}}
    found = checked(rows, record=record, accuracy_class=2)["check_points"]
    assert [row["residual"] for row in found["points"]] == [0.02, 3, 0, None]
    assert (found["nva"]["count"], found["vva"]["rmse"], found["passed"]) == (1, 3, True)


@pytest.mark.parametrize(
    ("header", "row", "names"),
    [
        ("", lambda name, x, y, z: (name, y, x, z), ["A", "B"]),
        ("Easting,Northing,Height,Point ID", lambda name, *xyz: (*xyz, name), ["A", "B"]),
        ("x,y,z", lambda name, *xyz: xyz, ["1", "2"]),
    ],
)
def test_names_come_from_any_usual_column(checked, header, row, names):
    found = checked([row(*each) for each in points([0.1, 0.2], "AB")], header)["check_points"]
    assert {each["name"]: each["residual"] for each in found["points"]} == dict(
        zip(names, [0.1, 0.2], strict=True)
    )


def test_names_come_from_layers_and_from_ground_control(tmp_path):
    dsm, rows = write_dsm(tmp_path / "dsm.tif", np.full((9, 9), 100)), points([0.1, 0.2], "BA")
    shapes = [{"type": "Point", "coordinates": xyz} for _, *xyz in rows]
    layer = write_features(tmp_path / "p.geojson", shapes, [{"Name": row[0]} for row in rows])
    marks = [f"{x} {y} {z} 5 6 {image}.jpg {name}" for name, x, y, z in rows for image in "ab"]
    (tmp_path / "gcp_list.txt").write_text("\n".join([CRS, *marks]))
    for reference in (layer, tmp_path / "gcp_list.txt"):
        found = evaluate(dsm, reference)["check_points"]["points"]
        assert [(row["name"], row["residual"]) for row in found] == [("B", 0.1), ("A", 0.2)]


def test_any_column_can_mark_vegetation(checked, tmp_path):
    kinds, rows = ["NVA", "vva", ""], points([0.1] * 3, ["Vega", "B", "veg3"])
    listed = checked(
        [(*row, kind) for row, kind in zip(rows, kinds, strict=True)], "id,x,y,z,Class"
    )
    shapes = [{"type": "Point", "coordinates": xyz} for _, *xyz in rows]
    fields = [{"id": row[0], "Cover": kind} for row, kind in zip(rows, kinds, strict=True)]
    layer = evaluate(
        str(tmp_path / "dsm.tif"), write_features(tmp_path / "p.geojson", shapes, fields)
    )
    for values in (listed, layer):
        roles = {each["name"]: each["role"] for each in values["check_points"]["points"]}
        assert roles == {"Vega": "open", "B (VVA)": "vegetated", "veg3": "vegetated"}


def test_a_laser_cloud_is_no_test_of_a_class(scene):
    assert evaluate(scene.dsm, scene.cloud)["check_points"] is None
    with pytest.raises(UserError, match="surveyed check points"):
        evaluate(scene.dsm, scene.cloud, accuracy_class=10)


def test_the_report_names_its_makers_the_survey_and_the_verdict(checked, tmp_path):
    record = {"images": ["a.tif", "b.tif"], "model": "fast", "release": "9.9"}
    record |= {"pixel_size": 0.27, "downscale": 2}
    checked(
        points([0.1, 0.5], ["<i>", "P2"]),
        record=record,
        accuracy_class=10,
        report=str(tmp_path / "r.html"),
        json_file=str(tmp_path / "r.json"),
        report_title=MARKUP,
        project="Quarry",
        author="Survey office",
    )
    page = Parsed((tmp_path / "r.html").read_text("utf-8"))
    assert not page.tags & {"script", "i"}
    shown = (MARKUP, "Quarry", "Survey office", "a.tif, b.tif", "0.135 m", "9.9", "<i>", "blunder")
    for text in (*shown, "ETRS89 / UTM zone 32N", "does not meet the 10 cm class", "at least 30"):
        assert text in page.text
    stored = json.loads((tmp_path / "r.json").read_text("utf-8"))
    assert stored["scores"][0]["accuracy_by_cell_size"] == {"0.5": 100, "1.0": 100, "2.0": 100}


def test_the_report_s_map_shows_each_point_where_it_is(checked, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(charts, "error_map", lambda *given: drawn.append(given[-1]) or b"")
    rows = points([0.1, -0.2, 0.3])
    checked(rows, report=str(tmp_path / "r.html"))
    expected = [(x, y, 100 - z) for _, x, y, z in rows]
    np.testing.assert_allclose(sorted(drawn[0].T.tolist()), expected, rtol=0, atol=1e-3)
