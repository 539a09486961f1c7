import laspy
import numpy as np
import pytest
from pyproj import Transformer

from stereo_plugin.engine.core.grid import Bounds, Grid, Window
from stereo_plugin.engine.formats import crs, heights
from stereo_plugin.engine.formats.cog import CogWriter, read_record, write_cog
from stereo_plugin.engine.formats.crs import with_heights
from stereo_plugin.engine.formats.datums import convert_heights
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.references.geokeys import set_las_crs
from stereo_plugin.protocol.messages import UserError

UTM = "EPSG:25832"
GRID = Grid.covering(Bounds(497000, 5420000, 497200, 5420160), 2, UTM)
MARS = "IAU_2015:49910"


def ramp(x, y):
    return (300 + 0.2 * (x - 497000) - 0.1 * (y - 5420000)).astype("float32")


def test_a_cog_keeps_blocks_crs_and_record(tmp_path):
    grid = Grid.covering(Bounds(0, 0, 1100, 600), 1, "EPSG:25832+7837")
    record = {"inputs": ["<ä & b>.tif"], "size": np.float32(2)}
    with CogWriter(tmp_path / "a.tif", grid, record=record) as writer:
        writer.write(Window(500, 510, 30, 20), np.full((20, 30), 7.0))
    assert [each.name for each in tmp_path.iterdir()] == ["a.tif"]
    assert gdal.Info(str(tmp_path / "a.tif")).count("LAYOUT=COG") == 1
    dsm = open_heights(tmp_path / "a.tif")
    assert np.nansum(dsm.read()) == 7 * 600 and dsm.read()[510, 500] == 7
    assert crs.vertical_datum(dsm.grid.crs) == "Deutsches Haupthoehennetz 2016"
    assert dsm.record == {"inputs": ["<ä & b>.tif"], "size": 2}


@pytest.mark.parametrize("system", [crs.with_heights(UTM, "ellipsoidal"), MARS, "EPSG:2263"])
def test_a_crs_survives_the_file(tmp_path, system):
    write_cog(tmp_path / "a.tif", Grid(GRID.transform, 2, 2, system), np.ones((2, 2), "float32"))
    found = open_heights(tmp_path / "a.tif").grid.crs
    assert crs.same_horizontal(found, system)
    assert crs.vertical_datum(found) == crs.vertical_datum(system)


def test_a_record_of_another_version_is_refused(raster):
    path = raster(np.ones((2, 2)))
    assert read_record(path) is None
    with gdal.Open(str(path), gdal.GA_Update) as dataset:
        dataset.SetMetadataItem("STEREO_DSM_RECORD", '{"version": 3}')
    with pytest.raises(UserError, match="newer"):
        read_record(path)


@pytest.mark.parametrize("void", [-9999, -32768, -3.4e38])
def test_undeclared_voids_are_never_averaged_in(raster, void):
    values = np.full(GRID.shape, 100, "float32")
    values[30:40, 30:40] = void
    dem = open_heights(raster(values, transform=GRID.transform, crs=UTM))
    warped = dem.warp(Grid.covering(GRID.bounds, 3, UTM))
    assert np.isnan(warped).any() and np.nanmin(warped) == pytest.approx(100)


@pytest.mark.parametrize("cells_at_once", [1 << 23, 900])
def test_a_dem_is_warped_from_another_crs(raster, monkeypatch, cells_at_once):
    monkeypatch.setattr(heights, "_CELLS_AT_ONCE", cells_at_once)
    dem = open_heights(raster(ramp(*GRID.centres()), transform=GRID.transform, crs=UTM))
    inner = crs.transform_bounds(UTM, "EPSG:25833", GRID.bounds.padded(-30))
    grid = Grid.covering(inner, 1.5, "EPSG:25833")
    truth = ramp(*Transformer.from_crs(25833, 25832, always_xy=True).transform(*grid.centres()))
    np.testing.assert_allclose(dem.warp(grid), truth, atol=0.005)


@pytest.mark.parametrize(
    ("system", "across", "up"),
    [
        ("EPSG:2263", 1200 / 3937, 1200 / 3937),
        ("EPSG:2992", 0.3048, 0.3048),
        ("EPSG:2992+5703", 0.3048, 1),
        ("EPSG:26910+6360", 1, 1200 / 3937),
        (MARS, 1, 1),
    ],
)
def test_horizontal_and_vertical_units_are_separate(system, across, up):
    assert crs.metres_per_unit(system) == pytest.approx(across, rel=1e-12)
    assert crs.metres_per_height_unit(system) == pytest.approx(up, rel=1e-12)


def test_a_dem_in_feet_arrives_in_metres(raster):
    values = np.full(GRID.shape, 3937, "float32")
    dem = open_heights(raster(values, transform=GRID.transform, crs="EPSG:26910+6360"))
    for system in ("EPSG:26910+5703", "EPSG:26910"):
        grid = Grid(GRID.transform, 5, 5, system)
        np.testing.assert_allclose(dem.heights_on(grid), 1200, rtol=1e-6)


def test_a_datum_without_its_grid_is_refused():
    with pytest.raises(UserError, match=r"needs the grid is_lmi_Icegeoid"):
        convert_heights(
            "EPSG:8088+8089", crs.with_heights("EPSG:8088", "ellipsoidal"), 27e5, 3e5, 9
        )


def test_a_datum_is_converted_with_its_grid_and_only_on_it(raster):
    separation = np.full((5, 5), 48, "float32")
    geoid = raster(separation, "geoid.tif", transform=(7, 1, 0, 51, 0, -1), crs="EPSG:4326")
    orthometric = f"+proj=utm +zone=32 +datum=WGS84 +geoidgrids={geoid} +vunits=m"
    ellipsoidal = crs.with_heights("EPSG:32632", "ellipsoidal")
    converted = convert_heights(orthometric, ellipsoidal, 497000, 5420000, [100, np.nan])
    np.testing.assert_allclose(converted, [148, np.nan])
    with pytest.raises(UserError) as refusal:
        convert_heights(orthometric, ellipsoidal, 497000, 1000, 100)
    assert refusal.value.code == "missing_grid"


def test_earth_and_mars_do_not_mix():
    with pytest.raises(UserError, match="cannot be converted"):
        crs.transform_xy(MARS, UTM, 0, 0)


def test_a_photograph_is_no_dem(raster):
    with pytest.raises(UserError, match="colour image"):
        open_heights(raster(np.ones((3, 4, 4), "uint8"), options=["PHOTOMETRIC=RGB"]))


def test_parallax_never_passes_as_heights(tmp_path):
    write_cog(tmp_path / "a.tif", GRID, np.ones(GRID.shape), bands=("parallax",))
    with pytest.raises(UserError, match="holds parallax"):
        open_heights(tmp_path / "a.tif")


@pytest.mark.parametrize("heights", [None, "EPSG:7837", "ellipsoidal"])
def test_a_point_cloud_states_its_crs_in_wkt_1(heights):
    crs, header = with_heights("EPSG:25832", heights), laspy.LasHeader(point_format=7)
    set_las_crs(header, crs)
    assert header.vlrs[0].string.startswith(("PROJCS[", "COMPD_CS["))
    assert header.parse_crs().equals(crs)
