import struct

import laspy
import numpy as np
import pyproj
import pytest

from stereo_plugin.engine.formats.crs import with_heights
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import (
    CRS,
    brute_force,
    evaluate,
    figures,
    texts,
    write_cloud,
    write_dsm,
)

FOOT, US_FOOT = 0.3048, 1200 / 3937
UTM_IN_FEET = "+proj=utm +zone=32 +ellps=GRS80 +units=ft"
UTM_KEYS = {1024: 1, 3072: 25832}


def test_feet_throughout_and_the_result_says_so(scene, tmp_path):
    cloud = write_cloud(tmp_path / "a.laz", *np.divide(scene.xyz, FOOT), UTM_IN_FEET)
    values = evaluate(scene.dsm, cloud)
    assert figures(values) == scene.expected
    assert "horizontal one is taken (foot)" in texts(values["notes"])


@pytest.mark.parametrize(("crs", "scale"), [("EPSG:25833", 1e-4), ("EPSG:4258", 1e-9)])
def test_another_crs(scene, tmp_path, crs, scale):
    x, y = pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform(*scene.xyz[:2])
    cloud = write_cloud(tmp_path / "a.laz", x, y, scene.xyz[2], crs, scale)
    assert figures(evaluate(scene.dsm, cloud)) == scene.expected


@pytest.mark.parametrize(
    ("unit", "stated", "options"),
    [
        (US_FOOT, {"crs": "EPSG:25832+6360"}, {}),
        (US_FOOT, {"crs": "EPSG:25833+6360"}, {"reference_crs": CRS}),
        (US_FOOT, {"geo_keys": {**UTM_KEYS, 4096: 6360}}, {}),
        (US_FOOT, {"geo_keys": {**UTM_KEYS, 4096: 5703, 4099: 9003}}, {}),
        (FOOT, {"geo_keys": {**UTM_KEYS, 4099: 9002}}, {}),
        (FOOT, {}, {"reference_z_unit": "foot"}),
    ],
)
def test_heights_in_feet(scene, tmp_path, unit, stated, options):
    x, y, z = scene.xyz
    values = evaluate(
        scene.dsm, write_cloud(tmp_path / "a.las", x, y, z / unit, **stated), **options
    )
    assert figures(values) == scene.expected
    assert "no height unit" not in texts(values["notes"])


def test_a_projection_spelled_out_in_keys(scene, tmp_path):
    keys = {1024: 1, 2048: 4258, 3072: 32767, 3074: 32767, 3075: 1, 3076: 9001}
    keys |= {3080: 9.0, 3081: 0.0, 3082: 400_000.0, 3083: 0.0, 3092: 0.9996}
    x, y, z = scene.xyz
    cloud = write_cloud(tmp_path / "a.las", x - 100_000, y, z, geo_keys=keys)
    assert figures(evaluate(scene.dsm, cloud)) == scene.expected


@pytest.mark.parametrize("stated", [{"crs": None}, {"geo_keys": {1024: 1, 3072: 32767}}])
def test_a_missing_crs_is_asked_for(scene, tmp_path, stated):
    cloud = write_cloud(tmp_path / "a.las", *scene.xyz, **stated)
    with pytest.raises(UserError, match=r"a\.las states no CRS.*EPSG:25832"):
        evaluate(scene.dsm, cloud)
    assert figures(evaluate(scene.dsm, cloud, reference_crs=CRS)) == scene.expected
    assert figures(evaluate(scene.dsm, f"{cloud}|crs={CRS}")) == scene.expected


def test_a_crs_that_contradicts_the_coordinates_is_named(scene, tmp_path):
    with pytest.raises(UserError, match="look like feet"):
        evaluate(scene.dsm, write_cloud(tmp_path / "a.las", *np.divide(scene.xyz, FOOT)))
    with pytest.raises(UserError, match="does not hold degrees"):
        evaluate(scene.dsm, write_cloud(tmp_path / "b.las", *scene.xyz, "EPSG:4326"))


@pytest.fixture
def ellipsoidal_dsm(scene, tmp_path):
    crs = with_heights(CRS, "ellipsoidal")
    return write_dsm(tmp_path / "d.tif", scene.heights + 32, 0.5, crs=crs)


def test_a_datum_is_never_converted_without_its_grid(scene, ellipsoidal_dsm, tmp_path):
    # No grid of NAVD88 covers Germany, whatever is installed.
    cloud = write_cloud(tmp_path / "a.las", *scene.xyz, geo_keys={**UTM_KEYS, 4096: 5103})
    with pytest.raises(UserError, match="NAVD88") as refusal:
        evaluate(ellipsoidal_dsm, cloud)
    assert refusal.value.code == "missing_grid"


def test_a_datum_is_converted_with_its_grid(scene, ellipsoidal_dsm, tmp_path):
    grid = tmp_path / "geoid.gtx"
    grid.write_bytes(struct.pack(">4d2i4f", 40, 0, 20, 20, 2, 2, *[32] * 4))
    crs = f"+proj=utm +zone=32 +datum=WGS84 +geoidgrids={grid} +vunits=m"
    values = evaluate(ellipsoidal_dsm, scene.cloud, reference_crs=crs)
    assert figures(values) == scene.expected
    assert "are converted" in texts(values["notes"])


@pytest.mark.parametrize(
    ("scale", "offset", "cause"),
    [(1, 47, "geoid"), (1, -2.3, "national height datums"), (1 / FOOT, 0, "feet"), (1, 0.1, None)],
)
def test_a_large_offset_is_flagged_with_its_cause(scene, tmp_path, scale, offset, cause):
    x, y, z = scene.xyz
    values = evaluate(scene.dsm, write_cloud(tmp_path / "a.las", x, y, z * scale + offset))
    assert cause in texts(values["warnings"]) if cause else not values["warnings"]


@pytest.mark.parametrize(
    ("name", "crs", "unit", "complaint"),
    [
        ("montpellier", "EPSG:2154", 1, None),
        ("autzen_trim.laz", "EPSG:2994", FOOT, None),
        ("autzen_thin.copc.laz", "EPSG:2992", US_FOOT, "look like feet"),
        ("ground_77050_627755.copc.laz", "EPSG:2154", 1, "states no CRS"),
        ("delft_ahn3_2.laz", "EPSG:28992", 1, "states no CRS"),
        ("toulouse_l93.las", "EPSG:2154", 1, "states no CRS"),
    ],
)
def test_real_deliveries(shared_data, tmp_path, name, crs, unit, complaint):
    path = shared_data / "lidar" / name
    clouds = [laspy.read(file) for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    x, y, z = np.vstack([cloud.xyz[np.asarray(cloud.return_number) == 1] for cloud in clouds]).T
    # A level DSM over the middle of the cloud, its heights in metres.
    side = 2000 if "thin" in name else 60
    place = {"west": np.median(x).round() - side / 2, "north": np.median(y).round() + side / 2}
    heights = np.full((20, 20), np.median(z * unit), np.float32)
    dsm = write_dsm(tmp_path / "d.tif", heights, side / 20, crs=crs, unit="m", **place)
    if complaint:
        with pytest.raises(UserError, match=complaint):
            evaluate(dsm, path)
    values = evaluate(dsm, path, reference_crs=crs if complaint else None)
    expected = brute_force(heights, side / 20, x, y, z * unit, **place)
    assert figures(values) == pytest.approx(expected, abs=1e-3)
