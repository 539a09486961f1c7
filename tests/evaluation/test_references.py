import json
import shutil
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest

from stereo_plugin.engine.core.grid import Bounds
from stereo_plugin.engine.formats.references import las, open_reference
from stereo_plugin.engine.formats.references.subset import matches
from stereo_plugin.protocol.jobs.evaluate import ReferenceJob
from stereo_plugin.protocol.messages import UserError
from stereo_plugin.protocol.references import ReferenceSource
from tests.evaluation.files import (
    CRS,
    NORTH,
    WEST,
    evaluate,
    figures,
    set_header_bounds,
    texts,
    write_cloud,
    write_dsm,
    write_features,
    write_polygon,
)


@pytest.fixture
def tiles(scene, tmp_path):
    """Three tiles of equal point count that all claim the same bounds."""
    folder = tmp_path / "tiles"
    folder.mkdir()
    for number, part in enumerate(np.split(np.argsort(scene.xyz[0]), 3)):
        write_cloud(folder / f"{number}.LAZ", *(axis[part] for axis in scene.xyz))
        with (folder / f"{number}.LAZ").open("r+b") as file:
            file.seek(179)
            file.write(bytes(48))
    return folder


def test_tiles_a_folder_and_a_virtual_cloud_equal_the_whole(scene, tiles):
    listed = [{"assets": {"data": {"href": f"./tiles/{number}.LAZ"}}} for number in range(3)]
    virtual = tiles.with_suffix(".vpc")
    virtual.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    for references in (sorted(tiles.iterdir()), [tiles], [virtual], [tiles, virtual]):
        assert figures(evaluate(scene.dsm, *references)) == scene.expected


def test_partial_cover_is_mentioned(scene, tiles):
    assert "% of the area at most" in texts(evaluate(scene.dsm, tiles / "1.LAZ")["warnings"])


def test_copies_count_once(scene, tiles):
    (tiles / "0.copc.laz").write_bytes(b"QGIS was closed while it wrote this")
    shutil.copy(tiles / "1.LAZ", tiles / "1 - Copy.laz")
    values = evaluate(scene.dsm, tiles)
    assert figures(values) == scene.expected
    assert "copies of other files: 2" in texts(values["notes"])


@pytest.mark.parametrize(
    "bounds", [(0, 0, 0, 0), (10, 10, 20, 20), (WEST - 3, NORTH, WEST - 1, NORTH + 3)]
)
def test_wrong_header_bounds_change_nothing(scene, tmp_path, monkeypatch, bounds):
    monkeypatch.setattr(las, "SMALL_FILE", 10)
    cloud = Path(shutil.copy(scene.cloud, tmp_path))
    set_header_bounds(cloud, *bounds)
    assert figures(evaluate(scene.dsm, cloud)) == scene.expected


def test_a_distant_tile_is_skipped(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(las, "SMALL_FILE", 10)
    x, y, z = scene.xyz
    reader = las.LasReader(ReferenceSource(write_cloud(tmp_path / "far.laz", x + 1000, y, z)))
    assert not list(reader.chunks(Bounds(WEST, NORTH - 30, WEST + 40, NORTH), 1000))


def test_copc_is_read_by_its_octree(tmp_path, monkeypatch):
    pdal = shutil.which("pdal", path=str(Path(sys.executable).parent))
    if not pdal:
        pytest.skip("PDAL is needed to write COPC")
    monkeypatch.setattr(las, "SMALL_FILE", 10)
    east, south = np.random.default_rng(0).uniform(0, 400, (2, 150_000))
    plain = write_cloud(tmp_path / "a.las", WEST + east, NORTH - south, east / 100, crs=None)
    indexed = str(tmp_path / "b.copc.laz")
    subprocess.run([pdal, "translate", plain, indexed, "--writers.copc.forward=all"], check=True)
    corner = Bounds(WEST, NORTH - 50, WEST + 50, NORTH)

    def heights(path):
        chunks = open_reference([path], ReferenceJob(reference_crs=CRS), CRS).chunks(corner)
        return np.sort(np.concatenate([points.z for points in chunks]))

    assert heights(indexed) == pytest.approx(heights(plain))
    read = las.LasReader(ReferenceSource(indexed)).chunks(corner, 10_000)
    assert sum(len(columns["z"]) for columns in read) < 100_000
    Path(indexed).write_bytes(Path(indexed).read_bytes()[:-5])
    with pytest.raises(UserError, match="cut short"):
        heights(indexed)


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.03, 0.5, 0.999])
def test_a_truncated_file_is_an_error(scene, tmp_path, suffix, kept):
    cloud = Path(write_cloud(tmp_path / f"cut.{suffix}", *scene.xyz))
    cloud.write_bytes(cloud.read_bytes()[: int(kept * cloud.stat().st_size)])
    with pytest.raises(UserError, match=r"cut\.la. cannot be read"):
        evaluate(scene.dsm, scene.cloud, cloud)


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize("blank", [slice(6000, 10_096), slice(6000, None)])
def test_a_download_with_blank_parts_is_an_error(scene, tmp_path, suffix, blank):
    cloud = Path(write_cloud(tmp_path / f"a.{suffix}", *scene.xyz))
    data = np.fromfile(cloud, np.uint8)
    data[blank] = 0
    data.tofile(cloud)
    with pytest.raises(UserError, match="blank"):
        evaluate(scene.dsm, cloud)


def test_a_reference_that_misses_is_an_error(scene, tmp_path):
    x, y, z = scene.xyz
    with pytest.raises(
        UserError, match=r"far\.laz has no usable point in the area: it lies near 501"
    ):
        evaluate(scene.dsm, write_cloud(tmp_path / "far.laz", x + 1500, y, z))
    with pytest.raises(UserError, match="classes"):
        evaluate(scene.dsm, scene.cloud, classes="9")
    with pytest.raises(UserError, match="does not exist"):
        evaluate(scene.dsm, tmp_path / "absent.laz")
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="holds no tiles"):
        evaluate(scene.dsm, tmp_path / "empty")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Points that can be told apart by their heights, which are powers of two."""
    return write_cloud(
        tmp_path_factory.mktemp("mixed") / "a.laz",
        *np.full((2, 7), [[WEST], [NORTH]]),
        [1, 2, 4, 8, 16, 32, 64],
        classification=[2, 5, 2, 7, 18, 6, 65],
        return_number=[1, 1, 2, 1, 1, 1, 0],
        number_of_returns=[1, 2, 2, 1, 1, 1, 0],
        withheld=[0, 0, 0, 0, 0, 1, 0],
        intensity=[9, 8, 7, 6, 5, 4, 3],
    )


@pytest.mark.parametrize(
    ("settings", "options", "heights"),
    [
        ("", {}, [1, 2, 64]),
        ("", {"returns": "last"}, [1, 4, 64]),
        ("", {"returns": "all", "keep_withheld": True}, [1, 2, 4, 32, 64]),
        ("", {"ignore_classes": "none"}, [1, 2, 8, 16, 64]),
        ("", {"ignore_classes": "7, 18, 65"}, [1, 2]),
        ("", {"classes": "2,7"}, [1, 8]),
        ("|zoffset=-0.5|subset=Intensity < 9 AND Z < 10", {}, [1.5]),
    ],
)
def test_choice_of_points(mixed, settings, options, heights):
    reference = open_reference([mixed + settings], ReferenceJob(**options), CRS)
    (points,) = reference.chunks(Bounds(WEST, NORTH, WEST, NORTH).padded(1))
    assert points.z == pytest.approx(heights)


@pytest.mark.parametrize(
    ("subset", "passed"),
    [
        ("Classification in (2, 6)", [0, 2, 5]),
        ("Classification NOT IN (2) and\n not (Z >= 16)", [1, 3]),
        ('"ReturnNumber" <> NumberOfReturns OR Withheld = 1', [1, 5]),
        ("Z = 2 ^ 3 or -Z < -6e1", [3, 6]),
    ],
)
def test_qgis_filters(mixed, subset, passed):
    assert np.flatnonzero(matches(subset, laspy.read(mixed).points, mixed)).tolist() == passed


@pytest.mark.parametrize("subset", ["Red > 3", "Z >", "print(Z)", "Z = 'a'"])
def test_a_filter_that_cannot_be_applied_is_an_error(mixed, subset):
    with pytest.raises(UserError, match="Cannot apply the filter"):
        matches(subset, laspy.read(mixed).points, mixed)


def test_a_source_survives_being_text():
    source = ReferenceSource(
        "C:/é 1%20.gpkg", "a|b=%", "x", "EPSG:2154+5720", -0.1, "a || b LIKE '%20'"
    )
    assert ReferenceSource.parse(str(source)) == source
    with pytest.raises(UserError):
        ReferenceSource.parse("a.laz|zoffset=1,5")


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{x} {y} {z}"),
        ("", "{x},{y},{z},17"),
        ("", "{number}\t{x}\t{y}\t{z}"),
        ("Survey of 2024\n\nID;Height;Northing;Easting\n", "P{number};{z};{y};{x}"),
    ],
)
def test_text(scene, tmp_path, header, line):
    rows = enumerate(zip(*scene.xyz, strict=True))
    lines = [
        line.format(number=at, x=f"{x:.3f}", y=f"{y:.3f}", z=f"{z:.3f}") for at, (x, y, z) in rows
    ]
    path = tmp_path / "points.xyz"
    path.write_text(header + "\n".join(lines).replace(".", "," if ";" in line else "."))
    assert figures(evaluate(scene.dsm, path, reference_crs=CRS)) == scene.expected


def test_point_layers(scene, tmp_path):
    points = np.transpose(scene.xyz).tolist()
    solid = write_features(tmp_path / "3d.geojson", [{"type": "MultiPoint", "coordinates": points}])
    assert figures(evaluate(scene.dsm, solid)) == scene.expected

    flat = [{"type": "Point", "coordinates": point[:2]} for point in points * 2]
    fields = [{"Elevation": z + wrong, "wrong": wrong} for wrong in (0, 1) for _, _, z in points]
    layer = write_features(tmp_path / "2d.geojson", flat, fields)
    assert figures(evaluate(scene.dsm, layer + "|subset=wrong = 0")) == scene.expected

    with pytest.raises(UserError, match="does not hold points"):
        evaluate(scene.dsm, write_polygon(tmp_path / "area.geojson", (0, 0), (1, 0), (1, 1)))


def test_a_raster_gives_a_point_per_cell(scene, tmp_path):
    values = evaluate(scene.dsm, write_dsm(tmp_path / "r.tif", scene.heights - 0.25, 0.5))
    assert values["points"] == np.isfinite(scene.heights).sum()
    assert (values["recall"], values["median_error"], values["nmad"]) == (100, 0.25, 0)


def test_a_coarser_raster_adds_no_error_on_slopes(tmp_path):
    def ramp(name, cell):
        east = (np.arange(40 // cell) + 0.5) * cell
        return write_dsm(tmp_path / name, east / 2 + east[:, None] / 4, cell)

    values = evaluate(ramp("fine.tif", 2), ramp("coarse.tif", 4))
    assert (values["points"], values["rmse"]) == (18 * 18, 0)
