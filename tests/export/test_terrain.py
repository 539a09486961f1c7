import threading

import laspy
import numpy as np
import pytest
import shapely
from scipy import ndimage

from stereo_plugin.engine.commands import evaluate
from stereo_plugin.engine.commands.terrain import run
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cog import CogWriter, write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.library import RasterFile, cache_for, gdal
from stereo_plugin.engine.formats.vectors import open_layer
from stereo_plugin.engine.products.terrain import stage
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.terrain import Terrain
from stereo_plugin.protocol.messages import UserError

EAST, NORTH = 500_000, 5_400_000


def grid_of(shape, cell):
    return Grid((EAST, cell, 0, NORTH, 0, -cell), shape[1], shape[0], "EPSG:25832")


def noise(shape, deviation=0.04):
    return np.random.default_rng(0).normal(0, deviation, shape)


@pytest.fixture
def terrain_of(tmp_path):
    def terrain_of(heights, cell=1.0, unit="m", /, **options):
        write_cog(
            tmp_path / "dsm.tif", grid_of(heights.shape, cell), np.float32(heights), unit=unit
        )
        run(
            Terrain(dsm=str(tmp_path / "dsm.tif"), output=str(tmp_path / "dtm.tif"), **options),
            ignore,
        )
        return open_heights(tmp_path / "dtm.tif")

    return terrain_of


def test_houses_whose_walls_are_rounded_off_go(terrain_of):
    rows, cols = np.indices((180, 180))
    ground, houses = 100 + 0.01 * rows, 7.0 * ((rows % 30 > 12) & (cols % 30 > 12))
    heights = ground + ndimage.gaussian_filter(houses, 2) + noise(ground.shape)
    assert np.mean(np.abs(terrain_of(heights, 0.8).read() - ground) < 1.5) > 0.95


@pytest.mark.parametrize("tile", [512, 96])
@pytest.mark.parametrize(
    "hall", [np.s_[40:190, 60:210], np.s_[:150, :150]], ids=["inside", "corner"]
)
def test_a_hall_of_150_m_goes(terrain_of, monkeypatch, hall, tile):
    monkeypatch.setattr(stage, "_TILE", tile)
    rows, cols = np.indices((230, 250))
    ground = 100 + 0.04 * rows + 0.02 * cols
    heights = ground + noise(ground.shape)
    heights[hall] += 5
    dtm = terrain_of(heights)
    assert np.abs(dtm.read() - ground).max() < 0.5
    flags = dtm.filled.read()
    assert flags[hall].all() and flags.sum() < 1.02 * 150**2


@pytest.mark.parametrize("cell", [0.5, 2.0])
def test_ridges_and_embankments_stay_while_a_house_on_a_slope_goes(terrain_of, cell):
    y, x = np.indices((int(100 / cell), int(160 / cell))) * cell
    ridge = np.maximum(25 - 0.8 * np.abs(x - 35 - 0.2 * y), 0)
    ground = 0.2 * y + ridge + np.clip(6 - np.abs(x - 110 + 0.3 * y) / 1.5, 0, 4)
    house = (np.abs(x - 140) < 8) & (np.abs(y - 50) < 10)
    dtm = terrain_of(np.where(house, 17, ground) + noise(x.shape), cell)
    assert np.abs(dtm.read() - ground).max() < 0.5


def test_false_matches_and_a_wood_leave_no_trace(terrain_of):
    heights = 50 + noise((120, 120))
    heights[30:90, 30:90] += 15 + ndimage.gaussian_filter(noise((60, 60), 8), 1)
    heights[10, 10], heights[100:102, 50] = 35, 80
    heights[95:110, 95:110] = np.nan
    assert np.abs(terrain_of(heights).read() - 50).max() < 0.3


def test_heights_contours_points_and_score(terrain_of, tmp_path):
    grid = grid_of((120, 160), 0.5)
    x, y = grid.centres()
    ground, house = 100 + 0.1 * (x - EAST), np.zeros(grid.shape, bool)
    house[40:80, 60:100] = True
    cloud = laspy.create(point_format=6)
    cloud.header.offsets = EAST, NORTH, 0
    cloud.x, cloud.y, cloud.z = x.ravel(), y.ravel(), (ground + 6 * house).ravel()
    cloud.write(tmp_path / "cloud.laz")
    files = {"heights": "ndsm.tif", "contours": "lines.gpkg", "points": "cloud.laz"}
    files = {option: str(tmp_path / name) for option, name in files.items()}
    dtm = terrain_of((ground + 6 * house) / 0.3048, 0.5, "ft", contour_interval=5, **files)

    above = open_heights(files["heights"])
    np.testing.assert_allclose(above.read() * above.metres_per_height_unit, 6 * house, atol=0.02)
    with open_layer(files["contours"]) as layer:
        lines = {each["height"]: each.GetGeometryRef().ExportToWkt() for each in layer}
    assert sorted(lines) == [330, 335, 340, 345, 350]
    for feet, line in lines.items():
        east = shapely.get_coordinates(shapely.from_wkt(line))[:, 0] - EAST
        np.testing.assert_allclose(east, 10 * (feet * 0.3048 - 100), atol=0.2)
    classified = str(tmp_path / "dtm_points.laz")
    np.testing.assert_array_equal(laspy.read(classified).classification, 2 - house.ravel())

    scores = evaluate.run(
        Evaluate(dsm=dtm.source, references=(classified,), reference_crs="EPSG:25832"), ignore
    ).values
    assert scores["recall"] > 98 and scores["accuracy"]["0.3"] == 100
    with pytest.raises(UserError, match="holds heights above dtm"):
        run(Terrain(dsm=above.source, output=str(tmp_path / "again.tif")), ignore)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 200), (7, 7)])
def test_tiny_and_empty_rasters(terrain_of, shape):
    np.testing.assert_allclose(terrain_of(np.full(shape, 7.0), 0.5).read(), 7, atol=1e-3)
    with pytest.raises(UserError, match="holds no heights"):
        terrain_of(np.full(shape, np.nan))


@pytest.mark.parametrize(
    ("transform", "crs", "cause"),
    [
        ((9, 1e-5, 0, 49, 0, -1e-5), "", "1e-05 m wide"),
        ((EAST, 1, 0, NORTH, 0, -1), "EPSG:4326", "no degrees"),
    ],
)
def test_a_lost_or_wrong_crs_is_named(tmp_path, transform, crs, cause):
    write_cog(tmp_path / "dsm.tif", Grid(transform, 9, 9, crs), np.ones((9, 9), "f4"))
    with pytest.raises(UserError, match=cause):
        run(Terrain(dsm=str(tmp_path / "dsm.tif"), output=str(tmp_path / "dtm.tif")), ignore)


def test_too_many_contours_are_refused_before_the_work(terrain_of, tmp_path, monkeypatch):
    monkeypatch.delattr(stage, "find_ground")
    with pytest.raises(UserError, match="larger interval"):
        terrain_of(np.indices((99, 99))[0], contours=str(tmp_path / "c.shp"), contour_interval=0.01)


def test_contours_keep_a_suffix_in_capitals(terrain_of, tmp_path):
    terrain_of(0.1 * np.indices((30, 30))[0], contours=str(tmp_path / "LINES.SHP"))
    with open_layer(tmp_path / "LINES.SHP") as layer:
        assert len(layer) == 5


def test_no_thread_outlives_a_full_disk(terrain_of, monkeypatch):
    def write(writer, *values, write=CogWriter.write):
        if "ground" in writer.path.name:
            raise OSError("full")
        write(writer, *values)

    monkeypatch.setattr(CogWriter, "write", write)
    threads = threading.active_count()
    with pytest.raises(OSError, match="full") as fault:
        terrain_of(np.ones((9, 9)))
    assert fault.traceback and threading.active_count() == threads


def test_only_strips_keep_the_large_cache(tmp_path):
    write_cog(tmp_path / "tiles.tif", grid_of((9, 600), 1), np.ones((9, 600), "f4"))
    gdal.Translate(tmp_path / "strips.tif", tmp_path / "tiles.tif").Close()
    tiles, strips = (RasterFile.at(tmp_path / name) for name in ("tiles.tif", "strips.tif"))
    usual = gdal.GetCacheMax()
    with cache_for([tiles]):
        assert gdal.GetCacheMax() < usual
    with cache_for([tiles, strips]):
        assert gdal.GetCacheMax() == usual
