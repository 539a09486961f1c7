import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pyproj import Transformer

from stereo_plugin.engine.commands.export import run
from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats import crs
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.engine.products import export_files
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.export import Export
from stereo_plugin.protocol.messages import UserError

UTM = "EPSG:26910"
EAST, NORTH = 497000, 4880000
GRID = Grid.covering(Bounds(EAST, NORTH, EAST + 100, NORTH + 80), 1, UTM)
HOLE, LAKE = np.s_[10:20, 10:22], np.s_[50:60, 70:80]
US_FOOT = 1200 / 3937


def ground(x, y):
    return 300 + 0.2 * (x - EAST) - 0.1 * (y - NORTH)


def ring(left, bottom, right, top):
    corners = [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]
    return [[EAST + x, NORTH + y] for x, y in corners]


@pytest.fixture
def export(tmp_path):
    """Exports a plane with a hole, and a lake that the reconstruction left out."""
    heights = ground(*GRID.centres()).astype("float32")
    heights[HOLE] = heights[LAKE] = np.nan
    whole, lake = (Polygons.from_rings([ring(*box)]) for box in [(0, 0, 100, 80), (70, 20, 80, 30)])
    dsm = tmp_path / "my dsm é.tif"
    write_cog(dsm, GRID, heights, record={"overlap": whole.difference(lake).wkt, "model": "sgm"})

    def export(name="out.tif", **options):
        run(Export(**{"dsm": str(dsm), "output": str(tmp_path / name), **options}), ignore)
        return open_heights(tmp_path / name)

    export.heights = heights
    return export


def assert_is_ground(out, to_metres=1.0, shift=(0, 0, 0)):
    to_utm = Transformer.from_crs(crs.horizontal(out.grid.crs), UTM, always_xy=True)
    x, y = to_utm.transform(*out.grid.centres())
    errors = np.abs(out.read() * to_metres - shift[2] - ground(x - shift[0], y - shift[1]))
    assert np.isfinite(errors).mean() > 0.8
    assert np.nanmedian(errors) < 1e-3 and np.nanmax(errors) < 0.3  # the rims are one-sided


DRIVERS = {"tif": "GTiff", "asc": "AAIGrid", "img": "HFA", "gpkg": "GPKG", "bil": "EHdr"}
DRIVERS |= {"nc": "netCDF", "sdat": "SAGA"}


@pytest.mark.parametrize("suffix", DRIVERS)
def test_formats_keep_heights_record_and_flags(export, suffix):
    if gdal.GetDriverByName(DRIVERS[suffix]) is None:
        pytest.skip("this GDAL lacks the driver")
    out = export(f"a.{suffix}", fill=True, dsm_height_crs="EPSG:5703")
    np.testing.assert_allclose(out.read_measured(), export.heights, atol=1e-4)
    np.testing.assert_allclose(out.read()[HOLE], ground(*GRID.centres())[HOLE], atol=1e-4)
    assert np.isnan(out.read()[LAKE]).all()
    assert out.record["model"] == "sgm" and "1988" in crs.vertical_datum(out.grid.crs)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.vrt", "a.what", "a"])
def test_a_format_that_would_lose_heights_is_refused(export, name):
    with pytest.raises(UserError, match="cannot be written as"):
        export(name)


@pytest.mark.parametrize("driver", ["TileDB", "Zarr"])
def test_a_format_that_is_a_folder_is_refused(export, tmp_path, driver):
    with pytest.raises(UserError, match="makes a folder"):
        export(format=driver)
    assert [path.name for path in tmp_path.iterdir()] == ["my dsm é.tif"]


def test_filled_cells_stay_flagged_through_a_second_export(export):
    first = export("first.tif", fill=True)
    out = export(dsm=first.source, resolution=2)
    assert np.isfinite(out.read()[5:10, 5:11]).all()
    assert np.isnan(out.read_measured()[5:10, 5:11]).all()


def test_another_crs_in_feet(export):
    out = export(crs="EPSG:2992")
    assert out.metres_per_height_unit == 0.3048 and out.grid.cell_size == pytest.approx(3.3)
    assert_is_ground(out, 0.3048)
    overlap = Polygons(out.record["overlap"], out.grid.crs).to_crs(UTM)
    assert overlap.bounds == pytest.approx(GRID.bounds, abs=0.01)


def test_degrees(export):
    assert_is_ground(export(crs="EPSG:4269"))


@pytest.mark.parametrize("options", [{"height_unit": "us-ft"}, {"height_crs": "EPSG:6360"}])
def test_heights_in_feet_beside_metres(export, options):
    out = export(dsm_height_crs="EPSG:5703", **options)
    assert_is_ground(out, US_FOOT)
    stored = gdal.Open(out.source).GetSpatialRef()
    assert stored.GetTargetLinearUnits("VERT_CS") == pytest.approx(US_FOOT)


def test_a_shift_moves_the_grid_and_snapping_resamples(export):
    shift = (0.3, -0.6, 1.5)
    out = export(shift=shift)
    np.testing.assert_array_equal(out.read(), export.heights + 1.5)
    assert Polygons(out.record["overlap"]).bounds == pytest.approx(out.grid.bounds, abs=1e-6)
    snapped = export("snapped.tif", shift=shift, snap=True)
    assert not any(edge % 1 for edge in snapped.grid.bounds)
    assert_is_ground(snapped, shift=shift)


def test_a_datum_is_converted_only_when_known_and_with_its_grid(export, tmp_path):
    with pytest.raises(UserError, match="is unknown"):
        export(height_crs="EPSG:5703")
    with pytest.raises(UserError, match="needs the grid"):
        export(dsm_height_crs="ellipsoidal", height_crs="EPSG:5703")
    assert not (tmp_path / "out.tif").exists()
    region = Grid((-126, 1, 0, 47, 0, -1), 6, 6, "EPSG:4269")
    write_cog(tmp_path / "geoid.tif", region, np.full((6, 6), -23, "float32"))
    geoid = f"+proj=longlat +datum=NAD83 +geoidgrids={tmp_path}/geoid.tif +vunits=m"
    out = export(dsm_height_crs="ellipsoidal", height_crs=geoid)
    np.testing.assert_allclose(out.read(), export.heights + 23, atol=1e-3)


def test_height_above_a_dtm_in_feet(export, tmp_path):
    coarse = Grid.covering(GRID.bounds.padded(20), 5, UTM)
    feet = (ground(*coarse.centres()) - 7) / 0.3048
    write_cog(tmp_path / "dtm.tif", coarse, feet, unit="ft")
    out = export(above_dtm=str(tmp_path / "dtm.tif"))
    np.testing.assert_allclose(out.read(), 7 + 0 * export.heights, atol=1e-3)
    write_cog(tmp_path / "far.tif", coarse.shifted(5000, 0), feet)
    with pytest.raises(UserError, match=r"far\.tif has no height where"):
        export(above_dtm=str(tmp_path / "far.tif"))


def test_the_hillshade_agrees_with_gdal(export, tmp_path):
    hills = (9 * np.sin(np.arange(100) / 7) * np.cos(np.arange(80) / 5)[:, None]).astype("float32")
    write_cog(tmp_path / "hills.tif", GRID, hills)
    hilly = str(tmp_path / "hills.tif")
    export(dsm=hilly, hillshade=str(tmp_path / "shade.tif"), height_unit="ft")
    theirs = gdal.DEMProcessing("", hilly, "hillshade", format="MEM", alg="ZevenbergenThorne")
    difference = np.float32(Image.open(tmp_path / "shade.tif")) - theirs.ReadAsArray()
    assert np.abs(difference[1:-1, 1:-1]).max() <= 1


def test_sheets_partition_the_dsm(export, tmp_path, layer_of):
    boxes = {"west/1": (-50, 0, 50, 100), "east": (50, 0, 150, 100), "lake": (72, 22, 78, 28)}
    sheets = [(ring(*box), {"series": "A", "sheet": name}) for name, box in boxes.items()]
    index = layer_of("index", UTM, *sheets)
    export(sheets=index)
    assert {each.name for each in tmp_path.glob("out_*")} == {"out_west-1.tif", "out_east.tif"}
    west, east = (open_heights(tmp_path / f"out_{name}.tif").read() for name in ("west-1", "east"))
    np.testing.assert_array_equal(np.hstack([west, east])[20:, 50:150], export.heights)
    with pytest.raises(UserError, match="not unique"):
        export(sheets=index, sheet_field="series")


def test_tiles_leave_no_seams(export, monkeypatch):
    options = {"crs": "EPSG:26911", "resolution": 1.7, "fill": True, "max_hole": 12}
    whole = export("whole.tif", **options).read()
    monkeypatch.setattr(export_files, "_TILE", 16)
    np.testing.assert_allclose(export(**options).read(), whole, atol=1e-3)


def test_refusals_leave_the_files_alone(export):
    out = export()
    with pytest.raises(UserError, match="also an input"):
        export(dsm=out.source)
    with pytest.raises(UserError, match="larger cells"):
        export(resolution=1e-4)
    with pytest.raises(UserError, match="no map coordinates"):
        export(crs="EPSG:5703")
    with pytest.raises(UserError, match="--sheets"):
        export(sheet_field="name")
    np.testing.assert_array_equal(open_heights(out.source).read(), export.heights)


def test_water_is_flattened_to_its_shore_or_to_a_field(export, layer_of):
    levels = [(ring(70, 20, 80, 30), {"level": None}), (ring(30, 30, 40, 40), {"level": "301,5"})]
    lakes = layer_of("lakes", UTM, *levels)
    out = export(flatten=lakes, flatten_field="Level")
    heights, pond = out.read(), np.s_[40:50, 30:40]
    assert np.ptp(heights[LAKE]) == 0 and (heights[pond] == 301.5).all()
    assert heights[LAKE][0, 0] == pytest.approx(ground(EAST + 70, NORTH + 30), abs=0.3)
    export.heights[pond] = np.nan
    np.testing.assert_array_equal(out.read_measured(), export.heights)
    assert out.record["exports"][0]["flatten"] == "lakes.geojson"
    with pytest.raises(UserError, match="no field 'depth'"):
        export(flatten=lakes, flatten_field="depth")
    with pytest.raises(UserError, match="'high' is no height"):
        export(flatten=layer_of("b", UTM, (ring(0, 0, 9, 9), {"z": "high"})), flatten_field="z")
    with pytest.raises(UserError, match="'-9999' is no height"):
        export(flatten=layer_of("c", UTM, (ring(0, 0, 9, 9), {"z": -9999})), flatten_field="z")
    with pytest.raises(UserError, match="along its shore"):
        export(flatten=layer_of("all", UTM, (ring(-5, -5, 105, 85), {})))


def test_each_lake_of_a_multipolygon_has_its_own_level(export, layer_of):
    rings = [ring(70, 20, 80, 30), ring(30, 30, 40, 40)]
    lakes = Path(layer_of("lakes", UTM, *((each, {}) for each in rings)))
    apart, layer = export(flatten=str(lakes)).read(), json.loads(lakes.read_text())
    dissolved = {"type": "MultiPolygon", "coordinates": [[each] for each in rings]}
    layer["features"] = [{"type": "Feature", "properties": {}, "geometry": dissolved}]
    lakes.write_text(json.dumps(layer))
    np.testing.assert_array_equal(export(flatten=str(lakes)).read(), apart)


def test_a_hillshade_is_no_patch(export, tmp_path):
    export(hillshade=str(tmp_path / "shade.tif"))
    with pytest.raises(UserError, match="is a hillshade"):
        export(patch=(str(tmp_path / "shade.tif"),))


@pytest.mark.skipif(not gdal.GetDriverByName("AAIGrid"), reason="this GDAL lacks the driver")
def test_what_an_input_reads_is_an_input_too(export, tmp_path):
    tile, grid = export("tile.tif").source, export("grid.asc").source
    gdal.BuildVRT(tmp_path / "mosaic.vrt", [tile]).Close()
    with pytest.raises(UserError, match=r"tile\.tif is also an input"):
        export("tile.tif", dsm=str(tmp_path / "mosaic.vrt"), shift=(0, 0, 1))
    with pytest.raises(UserError, match=r"grid\.prj is also an input"):
        export("grid.bil", dsm=grid, crs="EPSG:26911")
    assert crs.same_horizontal(export("grid.bil", dsm=grid).grid.crs, UTM)
    assert (tmp_path / "grid.prj").exists()


@pytest.fixture
def spoiled(export, tmp_path):
    heights = export.heights.copy()
    heights[35:45, 45:55] += 30
    write_cog(tmp_path / "spoiled.tif", GRID, heights)
    return str(tmp_path / "spoiled.tif")


def test_a_refill_mends_its_polygon_only_and_moves_with_a_shift(export, spoiled, layer_of):
    spot = layer_of("spot", UTM, (ring(43, 33, 57, 47), {}))
    out = export(dsm=spoiled, refill=spot, shift=(20, 0, 0))
    np.testing.assert_allclose(out.read(), export.heights, atol=1e-3)
    assert np.isnan(out.read_measured()[33:47, 43:57]).all()
    assert np.nansum(out.filled.read()) == 14 * 14


def test_a_patch_in_feet_fades_in_and_is_flagged(export, spoiled, tmp_path):
    part = Grid.covering(Bounds(EAST + 30, NORTH + 20, EAST + 70, NORTH + 60), 0.5, UTM)
    write_cog(tmp_path / "patch.tif", part, (ground(*part.centres()) + 0.8) / 0.3048, unit="ft")
    out = export(dsm=spoiled, patch=(str(tmp_path / "patch.tif"),))
    rise = (out.read() - export.heights)[40]
    np.testing.assert_allclose(rise[40:60], 0.8, atol=1e-3)
    assert not rise[:30].any() and np.abs(np.diff(rise)).max() < 0.16
    assert np.isnan(out.read_measured()[20:60, 30:70]).all()


@pytest.mark.parametrize("edit", ["flatten", "refill"])
def test_an_edit_that_misses_the_dsm_is_refused(export, layer_of, edit):
    with pytest.raises(UserError, match=r"Nothing of .*far"):
        export(**{edit: layer_of("far", UTM, (ring(900, 0, 910, 10), {}))})
