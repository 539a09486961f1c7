import json
import shutil
import struct
from pathlib import Path

import laspy
import numpy as np
import pytest
from pyproj import Transformer
from scipy import ndimage

from benchmarks.large_frames import write_large_frames
from stereo_plugin.engine.commands import changes, check, export
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.commands.survey import block_of
from stereo_plugin.engine.core.calls import Caller
from stereo_plugin.engine.formats.cog import read_record, write_cog
from stereo_plugin.engine.formats.crs import same_horizontal
from stereo_plugin.engine.formats.handles import close_rasters
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.orientation.placement import place
from stereo_plugin.engine.surface.coarse_match import CoarseMatch
from stereo_plugin.engine.surface.samples import sample_tiles
from stereo_plugin.engine.synthetic.survey import CRS, ORIGIN, Survey, SurveyPlan
from stereo_plugin.protocol.events import Note, ignore
from stereo_plugin.protocol.jobs.changes import Changes
from stereo_plugin.protocol.jobs.check import Check
from stereo_plugin.protocol.jobs.export import Export
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import write_features

FOOT = 0.3048


@pytest.fixture(scope="module")
def plain(build, orthos, tmp_path_factory):
    return build(**orthos, points=str(tmp_path_factory.mktemp("points") / "cloud.laz"))


def test_orthophotos_give_the_true_surface_as_a_cog_with_its_record(plain, assert_true, orthos):
    assert_true(plain)
    dataset, record = gdal.Open(plain["output"]), read_record(plain["output"])
    assert dataset.GetMetadataItem("LAYOUT", "IMAGE_STRUCTURE") == "COG"
    assert np.isnan(dataset.GetRasterBand(1).GetNoDataValue())
    assert same_horizontal(dataset.GetProjection(), CRS)
    assert (record["ortho_dem"], record["height_datum"]) == ("dtm.tif", "unknown")
    files = sorted(path.name for path in Path(plain["output"]).parent.iterdir())
    assert files == ["dsm.tif", "dsm_quality.tif"]


def test_heights_lie_inside_both_images_and_leave_no_pinholes(plain, orthos):
    dsm = open_heights(plain["output"])
    measured = np.isfinite(dsm.read())
    assert not (measured & ~Polygons(dsm.record["overlap"]).mask(dsm.grid)).any()
    for image in map(open_image, orthos["images"]):
        shown = ndimage.binary_dilation(np.isfinite(image.read_grey()), iterations=2)
        col, row = image.grid.world_to_pixel(*(axis[measured] for axis in dsm.grid.centres()))
        assert shown[row.round().astype(int), col.round().astype(int)].all()
    pinholes = ~measured & (ndimage.uniform_filter(measured * 9.0, 3) > 7.5)
    assert pinholes.sum() < 0.002 * measured.sum()
    quality = open_heights(plain["quality"], may_be_quality=True)
    assert (quality.read(band=2)[measured] == 1).all() and np.isnan(quality.read()[~measured]).all()
    assert np.isnan(quality.read(band=3)).all()  # a lone pair has no spread


def test_points_are_dense_coloured_and_on_the_surface(plain, small_town, orthos):
    cloud, truth = laspy.read(plain["points"]), open_heights(small_town.true_dsm)
    assert same_horizontal(cloud.header.parse_crs().to_wkt(), CRS)
    assert len(cloud) == pytest.approx(plain["measured_km2"] * 1e6 / 0.2**2, rel=0.15)
    col, row = np.round(truth.grid.world_to_pixel(cloud.x, cloud.y)).astype(int)
    assert np.median(np.abs(cloud.z - truth.read()[row, col])) < 0.3
    colours = open_image(orthos["images"][0]).read_colour()
    for own, band in zip((cloud.red, cloud.green, cloud.blue), colours, strict=True):
        assert np.mean(own) / 257 == pytest.approx(band[band > 0].mean(), abs=8)


def test_swapping_left_and_right_changes_only_noise(plain, build, orthos, tmp_path):
    renamed = [tmp_path / "2_ortho.tif", tmp_path / "1_ortho.tif"]
    for source, copy in zip(orthos["images"], renamed, strict=True):
        shutil.copy(source, copy)
    cameras = tmp_path / "cameras.csv"
    cameras.write_text(
        Path(orthos["cameras"]).read_text().replace("1_01,", "2,").replace("1_02,", "1,")
    )
    swapped = build(**orthos | {"images": tuple(map(str, renamed)), "cameras": str(cameras)})
    change = open_heights(swapped["output"]).read() - open_heights(plain["output"]).read()
    assert abs(np.nanmedian(change)) < 0.02 and np.nanmedian(np.abs(change)) < 0.15


def test_frames_with_five_pixels_of_cross_row_error(build, assert_true, frames, edit_cameras):
    def moved(index, row):
        return {"cy_px": row["cy_px"] + 5 * (index - 0.5)}

    notes = []
    assert_true(build(notes.append, **frames | edit_cameras(moved), height_crs="EPSG:7837"))
    errors = [n.message.values.get("error") for n in notes if isinstance(n, Note)]
    assert max(filter(None, errors)) == pytest.approx(5, abs=0.2)


def test_a_level_plane_under_steep_ground_and_a_climbing_aircraft(build, assert_true, tmp_path):
    survey = Survey(SurveyPlan(seed=4, direction=115, slope=0.3, climb=40, level_plane=True))
    files = write_survey(tmp_path, survey, truth=True)
    inputs = {"images": files.orthophotos, "cameras": files.cameras}
    assert_true(build(**inputs, ortho_height=survey.ortho_height), files.true_dsm)
    with pytest.raises(UserError, match="was not projected on"):
        build(**inputs, ortho_dem=files.dtm)


def test_other_grids_depths_bands_and_crss(build, assert_true, orthos, tmp_path):
    first, second, dem = (str(tmp_path / name) for name in ("1_01.tif", "1_02.tif", "dem.tif"))
    deep = {"outputType": gdal.GDT_UInt16, "scaleParams": [[0, 255, 0, 4095]]}
    gdal.Translate(first, orthos["images"][0], bandList=[3, 2, 1, 2], **deep)
    finer = {"xRes": 0.13, "yRes": 0.13, "resampleAlg": "cubic"}
    gdal.Warp(second, orthos["images"][1], dstSRS="EPSG:25833", **finer)
    gdal.Warp(dem, orthos["ortho_dem"], dstSRS="EPSG:4326", resampleAlg="cubic", dstNodata=-9999)
    assert_true(build(images=(first, second), cameras=orthos["cameras"], ortho_dem=dem))


def test_metres_over_a_map_in_feet(build, assert_true, frames, edit_cameras):
    feet = "+proj=utm +zone=32 +ellps=GRS80 +units=ft"
    cameras = edit_cameras(lambda _, row: {axis: row[axis] / FOOT for axis in "xy"}, crs=feet)
    values = build(**frames | cameras, height_crs="EPSG:7837")
    assert values["resolution"] == pytest.approx(0.4 / FOOT, abs=0.11)
    assert "Haupthoehennetz 2016" in read_record(values["output"])["height_datum"]
    assert_true(values)


def test_frames_in_web_mercator_keep_their_heights(build, assert_true, frames, edit_cameras):
    to_mercator = Transformer.from_crs(CRS, 3857, always_xy=True).transform
    cameras = edit_cameras(
        lambda _, row: dict(zip("xy", to_mercator(row["x"], row["y"]), strict=True)), "EPSG:3857"
    )
    values = build(**frames | cameras, extent=(-180, -90, 180, 90), extent_crs="EPSG:4326")
    assert values["overlap_km2"] == pytest.approx(0.0035, rel=0.2)
    assert_true(values, pixel=2.5)  # the town was rendered on a flat earth, which costs 0.2 m


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"resolution": 500}, "larger than the area"),
        ({"downscale": 16}, "too small to match"),
        ({"output": "cameras.prj"}, "must end in .tif"),
    ],
)
def test_options_that_cannot_work_are_named(build, orthos, options, cause):
    with pytest.raises(UserError, match=cause):
        build(**orthos, **options)


def test_mars_at_half_size(build, assert_true, frames, small_town, edit_cameras, tmp_path):
    mars, truth = "+proj=eqc +R=3396190 +units=m", str(tmp_path / "truth.tif")
    gdal.Translate(truth, small_town.true_dsm, outputSRS=mars)
    values = build(**frames | edit_cameras(lambda _, row: {}, crs=mars), downscale=2, model="sgm")
    assert values["resolution"] == pytest.approx(0.8, abs=0.02)
    assert_true(values, truth, pixel=1.6)


@pytest.mark.parametrize("is_raw", [True, False])
def test_rpc_images_need_no_cameras(build, assert_true, small_town, with_rpcs, is_raw):
    images = with_rpcs(small_town.frames if is_raw else small_town.orthophotos)
    values = build(images=images, ortho_dem=None if is_raw else small_town.dtm)
    assert read_record(values["output"])["height_datum"] == "ellipsoidal"
    assert_true(values)
    with pytest.raises(UserError, match=r"true_dsm\.tif has no RPCs"):
        build(images=(*images, small_town.true_dsm))


def test_rpc_heights_are_converted_to_the_named_datum_or_refused(
    build, small_town, with_rpcs, tmp_path
):
    images, grid = with_rpcs(small_town.frames), tmp_path / "geoid.gtx"
    grid.write_bytes(struct.pack(">4d2i4f", 40, 0, 20, 20, 2, 2, *[47] * 4))
    geoid = f"+proj=longlat +datum=WGS84 +geoidgrids={grid} +vunits=m"
    dsm = open_heights(build(images=images, height_crs=geoid)["output"])
    ellipsoidal = open_heights(small_town.true_dsm).warp(dsm.grid, "near")
    assert np.nanmedian(dsm.read() - ellipsoidal) == pytest.approx(-47, abs=0.08)
    with pytest.raises(UserError) as refusal:
        build(images=images, height_crs="EPSG:5703")  # American heights, in Germany
    assert refusal.value.code == "missing_grid"


def test_area_exclusion_and_extent_in_other_crss(build, assert_true, orthos, tmp_path):
    to_degrees = Transformer.from_crs(CRS, 4326, always_xy=True).transform

    def square(name, half):
        corners = ORIGIN[:2] + half * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
        shape = {"type": "Polygon", "coordinates": [[to_degrees(*xy) for xy in corners]]}
        (tmp_path / name).write_text(json.dumps(shape))
        return str(tmp_path / name)

    extent = (*to_degrees(*ORIGIN[:2] - (0, 50)), *to_degrees(*ORIGIN[:2] + 50))
    areas = {"area": square("area.geojson", 18), "exclude": square("lake.geojson", 6)}
    values = build(**orthos, **areas, extent=extent, extent_crs="EPSG:4326")
    assert values["overlap_km2"] * 1e6 == pytest.approx((36**2 - 12**2) / 2, rel=0.01)
    dsm = open_heights(values["output"])
    x, y = np.array(dsm.grid.centres())[:, np.isfinite(dsm.read())] - ORIGIN[:2, None]
    distance = np.maximum(abs(x), abs(y))
    assert x.min() > 0 and distance.min() > 5.99 and distance.max() < 18.01
    assert_true(values)


def test_excluded_water_stays_empty_through_filling_and_changes(build, orthos, tmp_path):
    corners = ORIGIN[:2] + 8 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
    lake = write_features(
        tmp_path / "lake.geojson", [{"type": "Polygon", "coordinates": [corners.tolist()]}]
    )
    dsm, filled = build(**orthos, exclude=lake)["output"], str(tmp_path / "filled.tif")
    export.run(Export(dsm=dsm, output=filled, fill=True), ignore)
    raster = open_heights(filled)
    heights, water = raster.read(), Polygons.from_rings([corners]).mask(raster.grid)
    assert np.isnan(heights[water]).all()

    write_cog(tmp_path / "old.tif", raster.grid, np.where(water, np.float32(200), heights))
    job = Changes(dsm=filled, references=(str(tmp_path / "old.tif"),), output=f"{filled}.gpkg")
    assert changes.run(job, ignore).values["fell"]["count"] == 0


def test_pairs_are_aligned_and_fused_and_a_cloud_stops_none(build, assert_true, tmp_path):
    files = write_survey(tmp_path, Survey(SurveyPlan(strips=2, overlap=0.92)), True, True)
    clouded = open_image(files.orthophotos[3])
    cloud = np.random.default_rng(0).normal(230, 2, clouded.grid.shape) + 0 * clouded.read_grey()
    close_rasters()
    write_cog(clouded.source, clouded.grid, cloud.astype(np.float32))
    with gdal.Open(files.orthophotos[1], gdal.GA_Update) as moved:
        west, *rest = moved.GetGeoTransform()
        moved.SetGeoTransform([west + 0.4, *rest])
    notes = []
    values = build(
        notes.append,
        images=files.orthophotos,
        cameras=files.cameras,
        ortho_dem=files.dtm,
        adjust=False,
    )
    warnings = [str(note.message) for note in notes if isinstance(note, Note) and note.warning]
    assert len(warnings) == 3 and all(clouded.name in text for text in warnings)
    for entries in (values["left_out"], read_record(values["output"])["left_out"]):
        assert [entry["right"] for entry in entries] == [clouded.name] * 3
        assert all(
            "cloud" in entry["reason"] and "focal" not in entry["reason"] for entry in entries
        )
    # 0.4 m east is 0.35 m along the strip, which a base of 0.25 turns into 1.4 m of height.
    shifts = {(pair["left"], pair["right"]): pair["height_shift"] for pair in values["pairs"]}
    gap = shifts["1_01_ortho", "1_02_ortho"] - shifts["1_01_ortho", "2_01_ortho"]
    assert gap == pytest.approx(1.4, abs=0.15)
    quality = open_heights(values["quality"], may_be_quality=True)
    assert np.nanmedian(quality.read(band=2)) == 3 and np.nanmedian(quality.read(band=3)) < 0.3


def test_a_refusal_leaves_the_old_output_alone(build, orthos, tmp_path):
    output = tmp_path / "dsm.tif"
    output.write_text("yesterday's")
    for options in ({"cameras": None}, {"resolution": 0.01}, {"points": str(tmp_path / "p.xyz")}):
        with pytest.raises(UserError):
            build(**orthos | options, output=output)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["yesterday's"]
    with pytest.raises(UserError, match="also an input"):
        build(**orthos, output=orthos["ortho_dem"])


def test_sampled_tiles_are_rectified_and_within_their_range(frames):
    matcher = Matcher.load("fast", "cpu")
    placed = place(block_of(Check(**frames)), Caller(ignore))
    tiles = list(sample_tiles(placed, matcher, Caller(ignore), count=2, size=160))
    assert len({tile.place for tile in tiles}) == 2
    matches = matcher.match(*tiles[0][:3])
    assert matches.disparity.isfinite().sum() > 0.6 * tiles[0].left.isfinite().sum()


def test_a_low_cameras_coarse_match_does_not_reach_far_beyond_its_frames(tmp_path):
    frames = write_large_frames(tmp_path, width=480, height=1200, bands=1)
    job = Check(images=tuple(map(str, frames)), cameras=str(tmp_path / "cameras.csv"))
    placed = place(block_of(job), Caller(ignore))
    coarse = CoarseMatch.of(placed.pairs[0], placed.ties[0, 1])
    assert 1200 < coarse.load().tile.shape[0] * coarse.reduction < 1600


def test_the_overlap_the_area_and_the_share_fit_one_another(build, tmp_path):
    files = write_survey(tmp_path, Survey(SurveyPlan(slope=0.3)), frames=True)
    inputs, notes = {"images": files.frames, "cameras": files.cameras}, []
    values = build(notes.append, **inputs)
    (announced,) = [n.message.values["area"] for n in notes if "Stereo overlap" in str(n)]
    assert announced == check.run(Check(**inputs), ignore).values["overlap_km2"]
    dsm = open_heights(values["output"])
    measured = np.isfinite(dsm.read()).sum() * dsm.grid.cell_size**2 / 1e6
    assert values["measured_km2"] == pytest.approx(measured, rel=0.001)
    assert values["coverage_percent"] == pytest.approx(100 * measured / announced, rel=0.001)
