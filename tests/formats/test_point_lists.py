import numpy as np
import pytest

from stereo_plugin.engine.core.grid import Bounds
from stereo_plugin.engine.formats.crs import crs_code
from stereo_plugin.engine.formats.references.text import TextReader
from stereo_plugin.protocol.messages import UserError
from stereo_plugin.protocol.references import ReferenceSource

POINTS = [[497104.0, 5419951.0, 274.25], [497190.0, 5419925.0, 283.5], [497233.0, 5419991.0, 270.0]]
AREA = Bounds(497_000, 5_419_900, 497_300, 5_420_000)


def reader_of(folder, head, line, encoding="utf-8"):
    rows = [line.format(n=n + 1, x=x, y=y, z=z) for n, (x, y, z) in enumerate(POINTS)]
    (folder / "points.txt").write_text(head + "\n".join(rows), encoding)
    return TextReader(ReferenceSource(str(folder / "points.txt")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{n},{y},{x},{z},CHK"),
        ("", "{n}.0,{y},{x},{z},CHK"),
        ("", "P{n} {y} {x} {z}"),
        ("", "{n},{x},{y},{z},kerb"),
        ("", "500000{n},{x},{y},{z}"),
        ("", "{n}00001 {x:.0f} {y:.0f} {z}"),
        ("", "{x:.0f} {y:.0f} {z} 17"),
        ("", "{x:.0f} {y} {z} 17"),
        ("3\n", "{x} {y} {z} 17 255 255 255"),
        ("x y z\n3\n", "{x} {y} {z}"),
        ("Check points, May 2024\n", "Point {n}\t{x}\t{y}\t{z}"),
        ("Punkt;Ostwert;Nordwert;Höhe\n", "{n};{x};{y};{z}"),
        ("#Label,X/Easting,Y/Northing,Z/Altitude,X_est\n", "{n},{x},{y},{z},0.5"),
        ("WGS84 UTM 32N\n", "{x} {y} {z} 10.5 20 a.JPG p{n}\n{x} {y} {z} 30.5 40 b.JPG p{n}"),
    ],
)
def test_a_list_gives_each_point_once(tmp_path, head, line, encoding):
    chunks = list(reader_of(tmp_path, head, line, encoding).chunks(AREA, 2))
    found = np.hstack([[chunk[axis] for axis in "xyz"] for chunk in chunks])
    assert found.T.tolist() == POINTS


def points_in(folder, text):
    (folder / "points.csv").write_text(text, "utf-8")
    (chunk,) = TextReader(ReferenceSource(str(folder / "points.csv"))).chunks(AREA, 10)
    return np.transpose([chunk[axis] for axis in "xyz"]).tolist()


def test_grouped_digits_and_a_row_of_means(tmp_path):
    text = "id;x;y;z\n1;497 104,000;5 419 951,000;274,250\nMean;497 104,000;5 419 951,000;274,250"
    assert points_in(tmp_path, text) == POINTS[:1]
    assert points_in(tmp_path, "id,x,y,z\n1,497104,5419951,274.25\nMean,1,2,3") == POINTS[:1]


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!"])
def test_a_bad_first_row_is_not_taken_for_a_title_or_a_comment(tmp_path, cell):
    with pytest.raises(UserError, match=f"line 1: '{cell}'"):
        points_in(tmp_path, f"{cell},2.5,3\n4,5,6\n7,8,9")


def test_a_list_states_its_crs_and_its_height_unit(tmp_path):
    header = reader_of(tmp_path, "EPSG:25832\nx,y,z\nm,m,US ft\n", "{x},{y},{z}").header
    assert (crs_code(header.crs), header.metres_per_z) == ("EPSG:25832", 1200 / 3937)
