import pytest
from PIL import Image
from pyproj import Proj

from stereo_plugin.engine.formats.control import ControlPoint, read_control
from stereo_plugin.engine.formats.crs import crs_code
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.protocol.messages import UserError

ROWS = """
500010.5 5420020.5 200.25 10.5 20 A.JPG north
500010.5 5420020.5 200.25 30 40.5 b.jpg north
500010.5 5420020.5 200.25 900 900 other.jpg north
500030.5 5420000.5 201 5 6 b.jpg south
"""


@pytest.fixture
def read(tmp_path):
    for name in "ab":
        Image.new("L", (80, 60)).save(tmp_path / f"{name}.jpg")

    def read_text(text):
        (tmp_path / "gcp_list.txt").write_text(text)
        images = [open_image(tmp_path / f"{name}.jpg") for name in "ab"]
        return read_control(tmp_path / "gcp_list.txt", images)

    return read_text


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize(
    "crs", ["EPSG:32632", "WGS84 UTM 32N", "+proj=utm +zone=32 +datum=WGS84 +units=m +no_defs"]
)
def test_rows_become_points_with_marks(read, crs, separator):
    control = read(crs + ROWS.replace(" ", separator))
    assert crs_code(control.crs) == "EPSG:32632"
    assert control.points == (
        ControlPoint("north", (500010.5, 5420020.5, 200.25), {0: (10.5, 20), 1: (30, 40.5)}),
        ControlPoint("south", (500030.5, 5420000.5, 201), {1: (5, 6)}),
    )


def test_points_without_names_are_numbered(read):
    control = read("EPSG:32632" + ROWS.replace(" north", "").replace(" south", ""))
    assert [(point.name, len(point.marks)) for point in control.points] == [("1", 2), ("2", 1)]


def test_a_place_is_in_degrees(read):
    place = read("EPSG:32632" + ROWS).place_of("south")
    assert Proj(32632)(*place) == pytest.approx((500030.5, 5420000.5), abs=0.01)


def test_a_cloud_is_refused_by_its_size(read, monkeypatch):
    monkeypatch.setattr("stereo_plugin.engine.formats.control._MOST_MARKS", 3)
    with pytest.raises(UserError, match="more than 3 rows"):
        read("EPSG:32632" + ROWS)


def test_heights_in_feet_become_metres(read):
    assert read("EPSG:2263" + ROWS).points[1].position[2] == pytest.approx(201 * 1200 / 3937)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ROWS, "CRS"),
        ("EPSG:32632" + ROWS.replace("30 40.5", "300 405"), "line 3.*outside b.*resized"),
        ("EPSG:32632" + ROWS.replace("south", "north"), "line 5.*other coordinates"),
        ("EPSG:32632" + ROWS.replace(" 201 ", " NaN "), "line 5"),
        ("EPSG:32632\n1 2 3\n4 5 6\n", "marks no point"),
    ],
)
def test_faults_are_named(read, text, words):
    with pytest.raises(UserError, match=words):
        read(text)
