import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import ogr

from stereo_plugin.engine.evaluation.area import AreaIndex
from stereo_plugin.engine.evaluation.tally import ErrorTally
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.engine.formats.references import reference
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import (
    CRS,
    NORTH,
    WEST,
    box_wkt,
    brute_force,
    evaluate,
    figures,
    texts,
    write_cloud,
    write_dsm,
    write_polygon,
)

nan = np.nan


@pytest.fixture
def five_points(tmp_path):
    """One point at 10 m in each cell of a row of five."""
    x = WEST + np.arange(5) + 0.5
    classes = [2, 2, 6, 6, 6]
    return write_cloud(tmp_path / "a.las", x, [NORTH - 0.5] * 5, [10] * 5, classification=classes)


def test_figures_computed_by_hand(tmp_path, five_points):
    values = evaluate(write_dsm(tmp_path / "d.tif", [[10.25, 9.5, 10.75, 12, nan]]), five_points)
    assert figures(values) == pytest.approx(
        {
            "points": 5,
            "recall": 80,
            "0.3": 25,
            "0.5": 50,
            "1.0": 75,
            "median_error": 0.5,
            "mean_error": 0.625,
            "nmad": 1.4826 * 0.625,
            "rmse": (4.875 / 4) ** 0.5,
            "le90": 1.625,
            "le95": 1.8125,
        }
    )
    assert (values["area_m2"], values["area_source"], values["cell_size"]) == (5, "extent", 1)
    by_class = {part["class"]: (part["points"], part["mean_error"]) for part in values["by_class"]}
    assert by_class == {2: (2, -0.125), 6: (3, 1.375)}
    curve = dict(zip(*values["scores"][0]["curve"].values(), strict=True))
    assert (curve[0.2], curve[0.5], curve[2]) == (0, 50, 100)


def test_chosen_distances(tmp_path, five_points):
    dsm = write_dsm(tmp_path / "d.tif", [[10.25, 9.5, 10.75, 12, nan]])
    assert evaluate(dsm, five_points, distance=(2, 0.1))["accuracy"] == {"0.1": 0, "2.0": 100}


@pytest.mark.parametrize("chunk", [97, 1000, 10**6])
def test_figures_equal_brute_force_whatever_the_chunk(scene, monkeypatch, chunk):
    monkeypatch.setattr(reference, "CHUNK", chunk)
    assert figures(evaluate(scene.dsm, scene.cloud)) == scene.expected


def test_many_tiles_and_points_on_cell_edges(tmp_path):
    random = np.random.default_rng(2)
    heights = random.normal(50, 0.3, (3, 2100)).astype(np.float32)
    x, y = WEST + random.integers(-5, 10600, 4000) / 20, NORTH - random.integers(-2, 17, 4000) / 20
    z = np.full(4000, 50)
    dsm, cloud = (
        write_dsm(tmp_path / "d.tif", heights, 0.25),
        write_cloud(tmp_path / "a.las", x, y, z),
    )
    expected = brute_force(heights, 0.25, x, y, z)
    assert figures(evaluate(dsm, cloud)) == pytest.approx(expected, abs=2e-4)


@given(st.lists(st.integers(-90_000, 90_000), min_size=1), st.integers(1, 5))
def test_tally_equals_numpy(millimetres, parts):
    errors, tally = np.array(millimetres) / 1000, ErrorTally([0.3], 1.0)
    for part in np.array_split(errors, parts):
        tally.add(part, *np.zeros((2, len(part)), np.uint8))
    found = tally.figures()
    assert found["median_error"] == pytest.approx(np.median(errors), abs=1e-6)
    assert found["le95"] == pytest.approx(np.percentile(np.abs(errors), 95), abs=1e-6)
    assert found["accuracy"]["0.3"] == pytest.approx(100 * np.mean(np.abs(errors) <= 0.3))


@pytest.mark.parametrize("seed", range(2))
def test_area_agrees_with_geos(seed):
    random = np.random.default_rng(seed)
    scatter = ",".join(f"{WEST + x} {NORTH + y}" for x, y in random.uniform(0, 100, (40, 2)))
    shape = ogr.CreateGeometryFromWkt(f"LINESTRING ({scatter})").Buffer(2, 2)
    rims = ogr.ForceToMultiLineString(shape.Clone())
    near_edges = np.repeat(rims.GetGeometryRef(0).GetPoints(), 8, axis=0)
    near_edges += random.normal(0, 0.05, near_edges.shape)
    x, y = np.vstack([near_edges, random.uniform(-10, 110, (600, 2)) + np.array([WEST, NORTH])]).T
    points = (ogr.CreateGeometryFromWkt(f"POINT ({a} {b})") for a, b in zip(x, y, strict=True))
    expected = [shape.Contains(point) for point in points]
    assert AreaIndex(Polygons(shape.ExportToWkt())).contains(x, y).tolist() == expected


def test_area_is_the_option_else_the_overlap_less_the_exclusion(tmp_path, five_points):
    dsm = write_dsm(
        tmp_path / "d.tif", [[10, 10, nan, 10]], record={"overlap": box_wkt(0, 0, 3, 1)}
    )
    wide = write_polygon(tmp_path / "wide.geojson", (0, 0), (9, 0), (9, 1), (0, 1))
    first = write_polygon(tmp_path / "first.geojson", (0, 0), (1, 0), (1, 1), (0, 1))

    def scope(**options):
        values = evaluate(dsm, five_points, **options)
        return values["area_source"], values["area_m2"], values["points"], values["measured_points"]

    assert scope() == ("overlap", 3, 3, 2)
    assert scope(exclude=first) == ("overlap", 2, 2, 1)
    assert scope(area=wide) == ("option", 9, 5, 3)  # the point beyond the DSM counts against it
    with pytest.raises(UserError, match="Nothing is left"):
        scope(exclude=wide)


def test_filled_cells_and_undeclared_voids_are_not_measured(tmp_path, five_points):
    bands = [[[10, 10, 10, 10, -9999]], [[0, 1, 1, 0, 0]]]
    dsm = write_dsm(tmp_path / "d.tif", bands, bands=("height", "filled"))
    rows = evaluate(dsm, five_points, compare=(dsm,))["scores"]
    assert [row["recall"] for row in rows] == [40, 40]


def test_a_calibrated_dsm_is_scored_on_held_out_blocks_only(tmp_path, five_points):
    record = {"calibration": {"blocks": box_wkt(0, 0, 3, 1)}}
    calibrated = write_dsm(tmp_path / "c.tif", [[10, 10, 10, 12, 12]], record=record)
    plain = write_dsm(tmp_path / "p.tif", [[10] * 5])
    values = evaluate(calibrated, five_points)
    assert (values["held_out"], values["points"], values["accuracy"]["1.0"]) == (True, 2, 0)
    rows = evaluate(plain, five_points, compare=(calibrated,))["scores"]
    assert [row["points"] for row in rows] == [2, 2]


def test_compared_dsms_and_the_ortho_dem_share_area_and_grid(tmp_path, five_points):
    dem = write_dsm(
        tmp_path / "dem.tif", np.full((3, 3), 7), cell=10, west=WEST - 10, north=NORTH + 10
    )
    dsm = write_dsm(tmp_path / "d.tif", [[10] * 5], record={"ortho_dem": dem})
    finer = write_dsm(tmp_path / "f.tif", np.full((3, 9), 11 / 0.3048), cell=1 / 3, unit="ft")
    rows = evaluate(dsm, five_points, compare=(finer,), label=("ours",))["scores"]
    assert [(r["name"], r["role"], r["recall"], r["median_error"]) for r in rows] == [
        ("ours", "dsm", 100, 0),
        ("f.tif", "compared", 60, 1),
        ("dem.tif", "ortho_dem", 100, -3),
    ]


def test_a_level_plane_is_scored_and_a_lost_dem_is_mentioned(tmp_path, five_points):
    level = write_dsm(
        tmp_path / "l.tif", [[10] * 5], record={"ortho_height": 6, "height_unit_m": 1}
    )
    assert evaluate(level, five_points)["scores"][1]["median_error"] == -4
    lost = write_dsm(
        tmp_path / "d.tif", [[10] * 5], record={"ortho_dem": str(tmp_path / "gone.tif")}
    )
    assert "gone.tif has moved or changed" in texts(evaluate(lost, five_points)["warnings"])


def test_slope_comes_from_the_reference(tmp_path):
    east, south = np.random.default_rng(0).uniform(0, 32, (2, 20_000))
    z = np.where(east < 16, 0, np.tan(np.radians(20)) * (east - 16))
    cloud = write_cloud(tmp_path / "a.las", WEST + east, NORTH - south, z)
    parts = evaluate(write_dsm(tmp_path / "d.tif", np.zeros((64, 64)), 0.5), cloud)["by_slope"]
    assert [part["slope"] for part in parts] == [(0, 5), (15, 30)]
    assert parts[0]["points"] == pytest.approx(np.sum(east < 16), abs=2)
    assert parts[0]["rmse"] == 0


def test_web_mercator_cells_are_measured_on_the_ground(tmp_path):
    north = 8_399_738  # 60 degrees, where the map is twice too long
    dsm = write_dsm(tmp_path / "d.tif", [[100]], cell=10, west=0, north=north, crs="EPSG:3857")
    values = evaluate(dsm, write_cloud(tmp_path / "a.las", [5], [north - 5], [100], "EPSG:3857"))
    assert (values["cell_size"], values["area_m2"]) == pytest.approx((5, 25), rel=0.01)


def test_a_dsm_in_feet_is_scored_in_metres(tmp_path):
    place = {"west": 1e6, "north": 8e5, "crs": "EPSG:2992"}
    dsm = write_dsm(tmp_path / "d.tif", [[101]], cell=10, **place)
    values = evaluate(
        dsm, write_cloud(tmp_path / "a.las", [1e6 + 5], [8e5 - 5], [100], "EPSG:2992")
    )
    assert (values["median_error"], values["cell_size"]) == pytest.approx((0.3048, 3.048))
    assert values["accuracy"] == {"0.3": 0, "0.5": 100, "1.0": 100}


@pytest.mark.parametrize(
    ("heights", "crs", "cause"),
    [([[nan] * 5], CRS, "no measured height"), ([[10] * 5], "", "needs a projected")],
)
def test_a_useless_dsm_is_an_error(tmp_path, five_points, heights, crs, cause):
    with pytest.raises(UserError, match=cause):
        evaluate(write_dsm(tmp_path / "d.tif", heights, crs=crs), five_points)
