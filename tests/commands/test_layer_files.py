"""A GeoPackage is often an analyst's whole project."""

import pytest

from stereo_plugin.engine.cli import main
from stereo_plugin.engine.formats.library import gdal
from tests.evaluation.files import write_polygon


@pytest.fixture(params=["check", "changes", "export"])
def write_to(request, small_town):
    town = small_town
    words = {
        "check": [*town.frames, "--cameras", town.cameras, "--footprints"],
        "changes": [town.true_dsm, town.lidar, "--no-align", "-o"],
        "export": [town.true_dsm, "-o"],
    }[request.param]
    return lambda path: main([request.param, *words, str(path)])


def test_only_an_earlier_result_is_replaced(write_to, small_town, tmp_path, capsys):
    assert write_to(tmp_path / "result.gpkg") == write_to(tmp_path / "result.gpkg") == 0

    parcels = write_polygon(tmp_path / "parcels.geojson", (0, 0), (5, 0), (5, 5))
    gdal.VectorTranslate(str(tmp_path / "vectors.gpkg"), parcels)
    gdal.Translate(str(tmp_path / "rasters.gpkg"), small_town.dtm, options="-co RASTER_TABLE=dtm")
    for project in (tmp_path / "vectors.gpkg", tmp_path / "rasters.gpkg"):
        before = project.read_bytes()
        assert write_to(project) == 1
        assert "holds other layers" in capsys.readouterr().err
        assert project.read_bytes() == before


def test_a_replaced_shapefile_loses_its_stale_index(small_town, tmp_path):
    (tmp_path / "footprints.qix").write_bytes(b"of the earlier file")
    survey = [*small_town.frames, "--cameras", small_town.cameras]
    assert main(["check", *survey, "--footprints", str(tmp_path / "footprints.shp")]) == 0
    assert not (tmp_path / "footprints.qix").exists()
