from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import hard_cases
from stereo_plugin.engine.commands import changes as workflow
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.vectors import open_layer
from stereo_plugin.engine.synthetic.survey import Survey
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.changes import Changes
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import (
    NORTH,
    WEST,
    texts,
    write_cloud,
    write_dsm,
    write_features,
    write_polygon,
    write_quality,
)

CELL = 0.25
# West, north, east and south sides in metres from the corner, and height.
STANDING = [(4, 4, 18, 14, 9), (34, 36, 44, 46, 6), (24, 20, 30, 30, 12)]
RAZED = (30, 4, 42, 12, 5)
BUILT = (6, 30, 16, 40, 7)


def town(houses, east, south, fatter=0):
    heights = 100 + 0.02 * east
    for left, top, right, bottom, height in houses:
        across = (east >= left - fatter) & (east < right + fatter)
        heights = heights + height * (across & (south >= top - fatter) & (south < bottom + fatter))
    return heights


@pytest.fixture(scope="module")
def lidar(tmp_path_factory):
    east, south = np.random.default_rng(0).uniform(0, 50, (2, 20_000))
    z = town([*STANDING, RAZED], east, south)
    path = tmp_path_factory.mktemp("old") / "old.laz"
    return write_cloud(path, WEST + east, NORTH - south, z, classification=np.where(z > 103, 6, 2))


def today(houses, fatter=0, noise=0.05):
    south, east = (np.indices((200, 200)) + 0.5) * CELL
    return town(houses, east, south, fatter) + np.random.default_rng(1).normal(0, noise, east.shape)


def changes(dsm, lidar, output, **options):
    job = Changes(dsm=dsm, references=(lidar,), output=str(output), **{"align": False, **options})
    values = workflow.run(job, ignore).values
    with open_layer(f"{output}|layername=changes") as layer:
        return values, [{**each.items(), "box": each.geometry().GetEnvelope()} for each in layer]


def test_what_rose_and_fell_is_described_after_aligning(tmp_path, lidar):
    heights = today([*STANDING, BUILT]) + 47
    dsm = write_dsm(tmp_path / "d.tif", heights, CELL, WEST + 2, NORTH - 1.5)
    values, (rose, fell) = changes(dsm, lidar, tmp_path / "c.gpkg", align=True)
    assert values["shift"] == pytest.approx([-2, 1.5, -47], abs=0.06)
    assert (rose["change"], rose["old_class_name"]) == ("rose", "Ground")
    assert (fell["change"], fell["old_class"]) == ("fell", 6)
    for found, (area, height) in ((rose, (100, 7)), (fell, (96, -5))):
        measures = [found[name] for name in ("area_m2", "height_m", "volume_m3")]
        assert measures == pytest.approx([area, height, area * height], rel=0.06)
    assert rose["box"] == pytest.approx((WEST + 6, WEST + 16, NORTH - 40, NORTH - 30), abs=0.3)
    assert values["rose"] == {
        "count": 1,
        "area_m2": rose["area_m2"],
        "volume_m3": rose["volume_m3"],
    }


@pytest.mark.parametrize("fatter", [1.5, -1.5])
def test_slivers_along_roof_edges_are_no_change(tmp_path, lidar, fatter):
    dsm = write_dsm(tmp_path / "d.tif", today([*STANDING, RAZED], fatter), CELL)
    assert changes(dsm, lidar, tmp_path / "c.gpkg")[1] == []


def test_unmeasured_and_filled_ground_is_unknown(tmp_path, lidar):
    heights, filled = today(STANDING), np.zeros((200, 200))
    heights[:64, :80] = np.nan  # over a standing house
    filled[:56, 112:176] = 1  # over the razed one
    dsm = write_dsm(tmp_path / "d.tif", [heights, filled], CELL, bands=("height", "filled"))
    values, found = changes(dsm, lidar, tmp_path / "c.gpkg")
    assert found == []
    assert values["unknown_m2"] == pytest.approx(16 * 20 + 14 * 16, abs=3)


def test_filters(tmp_path, lidar):
    dsm = write_dsm(tmp_path / "d.tif", today([*STANDING, BUILT, (20, 42, 25, 47, 8)]), CELL)

    def heights(**options):
        found = changes(dsm, lidar, tmp_path / "c.gpkg", **options)[1]
        return [round(each["height_m"]) for each in found]

    assert heights() == [7, -5, 8]
    assert heights(min_height=6) == [7, 8]
    assert heights(min_area=40) == [7, -5]
    north = write_polygon(tmp_path / "north.geojson", (0, 0), (50, 0), (50, 20), (0, 20))
    assert heights(exclude=north) == [7, 8]
    doubtful_south = np.where(np.indices((200, 200))[0] > 110, 0.1, 1)
    write_dsm(tmp_path / "d_quality.tif", doubtful_south, CELL)
    assert heights() == [-5]
    assert heights(min_confidence=0) == [7, -5, 8]


@pytest.mark.parametrize(("doubtful_rows", "count"), [(15, 1), (25, 0)])
def test_sure_spots_do_not_carry_a_mostly_doubtful_change(tmp_path, lidar, doubtful_rows, count):
    dsm = write_dsm(tmp_path / "d.tif", today([*STANDING, RAZED, BUILT]), CELL)
    confidence = np.ones((200, 200))
    confidence[120 : 120 + doubtful_rows] = 0.2  # of the new roof's 40
    write_dsm(tmp_path / "d_quality.tif", confidence, CELL)
    assert len(changes(dsm, lidar, tmp_path / "c.gpkg")[1]) == count


@pytest.mark.parametrize(
    ("pairs", "spread", "heights"), [(2, 10, [7, -5]), (2, 24, [7]), (3, 40, []), (6, 40, [7, -5])]
)
def test_a_change_that_its_few_pairs_dispute_is_dropped(tmp_path, lidar, pairs, spread, heights):
    dsm = write_dsm(tmp_path / "d.tif", today([*STANDING, BUILT]), CELL)
    write_quality(dsm, np.full((200, 200), 0.1), pairs, spread, cell=CELL)
    found = changes(dsm, lidar, tmp_path / "c.gpkg")[1]
    assert [round(each["height_m"]) for each in found] == heights


@pytest.mark.parametrize(("deviation", "heights"), [(1.5, [7, -5]), (2, [7]), (2.5, [])])
def test_a_change_exceeds_three_standard_deviations(tmp_path, lidar, deviation, heights):
    dsm = write_dsm(tmp_path / "d.tif", today([*STANDING, BUILT]), CELL)
    write_quality(dsm, np.full((200, 200), deviation), cell=CELL)
    found = changes(dsm, lidar, tmp_path / "c.gpkg")[1]
    assert [round(each["height_m"]) for each in found] == heights


def test_each_cell_has_its_own_threshold_and_unsure_eaves_stay_in_the_outline(tmp_path, lidar):
    dsm = write_dsm(tmp_path / "d.tif", today([*STANDING, BUILT]), CELL)
    deviations = np.full((200, 200), 4.0)
    deviations[123:157, 27:61] = 0.1  # the new roof, but for 0.75 m along its edge
    write_quality(dsm, deviations, cell=CELL)
    (found,) = changes(dsm, lidar, tmp_path / "c.gpkg")[1]
    assert found["area_m2"] == pytest.approx(100, abs=3)


@pytest.mark.parametrize(("change", "found"), [(-6, []), (6, ["rose"])])
def test_an_island_amid_unmeasured_ground_may_rise_but_not_fall(tmp_path, lidar, change, found):
    heights = today([*STANDING, RAZED])
    island = heights[140:160, 40:60] + change
    heights[100:, :100] = np.nan
    heights[140:160, 40:60] = island
    dsm = write_dsm(tmp_path / "d.tif", heights, CELL)
    assert [each["change"] for each in changes(dsm, lidar, tmp_path / "c.gpkg")[1]] == found


def test_a_change_across_tiles_is_one_polygon(tmp_path, lidar):
    heights = np.pad(today([*STANDING, RAZED, BUILT]), ((0, 0), (980, 0)), constant_values=np.nan)
    dsm = write_dsm(tmp_path / "d.tif", heights, CELL, WEST - 980 * CELL)
    (found,) = changes(dsm, lidar, tmp_path / "c.gpkg")[1]
    assert found["area_m2"] == pytest.approx(100, abs=3)


def test_noise_is_not_reported_as_change(tmp_path, lidar):
    heights = today([*STANDING, RAZED])
    heights += np.kron(np.random.default_rng(0).normal(0, 1.5, (10, 10)), np.ones((20, 20)))
    values, found = changes(
        write_dsm(tmp_path / "d.tif", heights, CELL), lidar, tmp_path / "c.gpkg"
    )
    assert found == []
    assert "even where nothing changed" in texts(values["warnings"])


@pytest.mark.long
def test_four_views_of_an_unchanged_town_with_all_hard_cases_show_no_change_on_land(tmp_path):
    plan = replace(hard_cases.PLANS["all"], seed=1, pixel=0.3, lidar_density=3)
    files = write_survey(tmp_path, survey := Survey(plan))
    dsm = str(hard_cases.reconstructed(files, tmp_path / "d.tif", "fast"))
    # The pairs can agree on a patch of waves, so the river is left out as the docs advise.
    corners = survey.outlines("water")[0].corners.tolist()
    outline = {"type": "Polygon", "coordinates": [[*corners, corners[0]]]}
    river = write_features(tmp_path / "river.geojson", [outline])
    assert changes(dsm, files.lidar, tmp_path / "c.gpkg", align=True, exclude=river)[1] == []

    # That is not for want of heights: against the bare terrain, the wider tower rose.
    tower = survey.outlines("towers")[-1]
    tall = changes(dsm, files.dtm, tmp_path / "c.gpkg", min_height=50)[1]
    boxes = [each["box"] for each in tall]
    assert any(w < tower.x < e and s < tower.y < n for w, e, s, n in boxes)


def test_the_style_is_embedded_and_other_layers_are_never_lost(tmp_path, lidar):
    dsm = write_dsm(tmp_path / "d.tif", today(STANDING), CELL)
    changes(dsm, lidar, tmp_path / "c.gpkg")
    with open_layer(f"{tmp_path / 'c.gpkg'}|layername=layer_styles") as styles:
        style = ElementTree.fromstring(styles.GetNextFeature()["styleQML"])
    assert [each.get("value") for each in style.iter("category")] == ["rose", "fell"]

    wells = write_features(tmp_path / "wells.geojson", [{"type": "Point", "coordinates": [0, 0]}])
    gdal.VectorTranslate(str(tmp_path / "project.gpkg"), wells).Close()
    with pytest.raises(UserError, match="other layers"):
        changes(dsm, lidar, tmp_path / "project.gpkg")


@pytest.mark.parametrize("suffix", ["geojson", "shp"])
def test_other_formats(tmp_path, lidar, suffix):
    dsm = write_dsm(tmp_path / "d.tif", today(STANDING), CELL)
    (found,) = changes(dsm, lidar, tmp_path / f"changes.{suffix}")[1]
    assert found["change"] == "fell"
    assert (tmp_path / "changes.qml").is_file()
