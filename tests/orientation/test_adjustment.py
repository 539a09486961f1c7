"""Block adjustment, against the cameras that generated the images."""

import csv
import json
from pathlib import Path

import laspy
import numpy as np
import pytest
import shapely

from benchmarks import drone_block
from stereo_plugin.engine.commands import check, evaluate, orient, reconstruct
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.commands.survey import block_of
from stereo_plugin.engine.formats.cog import read_record, write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.geometry.triangulation import triangulate
from stereo_plugin.engine.synthetic.survey import CRS, ORIGIN, Survey, SurveyPlan
from stereo_plugin.protocol.events import Progress, ignore
from stereo_plugin.protocol.jobs.check import Check
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.orient import Orient
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct
from stereo_plugin.protocol.messages import UserError

PLAN = SurveyPlan(strips=2, size=80, overlap=0.9)
QUARTER_PIXEL = 0.2  # of parallax, in metres of height
PLACES = np.array([[x, y, z] for x in (-22, 0, 22) for y in (-22, 22) for z in (0, 12)], float)


@pytest.fixture(scope="module")
def survey():
    return Survey(PLAN)


@pytest.fixture(scope="module")
def town(survey, tmp_path_factory):
    return write_survey(tmp_path_factory.mktemp("block é"), survey, frames=True, truth=True)


@pytest.fixture
def spoilt(town, tmp_path):
    """The town's cameras with `errors`, by row and column."""

    def spoilt(errors):
        with Path(town.cameras).open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        for index, own in errors.items():
            for column, error in own.items():
                key = next(key for key in rows[index] if key.split("_")[0] == column)
                rows[index][key] = float(rows[index][key]) + error
        with (tmp_path / "given.csv").open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(rows)
        return {"cameras": str(tmp_path / "given.csv"), "crs": CRS}

    return spoilt


@pytest.fixture
def oriented(tmp_path):
    def oriented(report=ignore, **options):
        return orient.run(Orient(output=str(tmp_path / "cameras.csv"), **options), report).values

    return oriented


def noise(seed):
    rng = np.random.default_rng(seed)
    sizes = dict.fromkeys("xyz", 1) | dict.fromkeys(("omega", "phi", "kappa"), 0.5)
    return {row: {key: rng.normal(0, size) for key, size in sizes.items()} for row in range(4)}


def ground_errors(survey, images, cameras, pair=(0, 1)):
    """Where a pair of `cameras` puts some points, less where they are."""
    views = [photo.view for photo in block_of(Check(images=images, cameras=cameras)).photos]
    seen = [
        views[i].pixel_to_world(survey.exposures[i].camera.project(PLACES)[:, :2], ORIGIN[2])
        for i in pair
    ]
    return triangulate(views[pair[0]], views[pair[1]], np.stack(seen))[0] - ORIGIN - PLACES


def control_file(survey, path):
    lines = [CRS]
    for number, place in enumerate(PLACES[[0, 3, 8, 11, 5]]):
        for exposure in survey.exposures:
            col, row = exposure.camera.project(place[None])[0, :2]
            lines.append(
                " ".join(map(str, [*place + ORIGIN, col, row, exposure.name, f"P{number}"]))
            )
    path.write_text("\n".join(lines), encoding="utf-8")
    return str(path)


def test_cameras_that_fit_stay_exactly_as_given(town, tmp_path):
    def heights(name, **options):
        job = Reconstruct(
            images=town.frames,
            cameras=town.cameras,
            output=str(tmp_path / name),
            model="fast",
            max_pairs=1,
            **options,
        )
        result = reconstruct.run(job, ignore)
        return open_heights(job.output).read(), result

    (adjusted, result), (plain, _) = heights("a.tif"), heights("b.tif", adjust=False)
    np.testing.assert_array_equal(adjusted, plain)
    images = result.values["orientation"]["images"]
    assert [each["change"] for each in images] == [None] * 4
    assert all(each["tie_points"] > 100 and each["residual_px"] < 0.3 for each in images)
    assert "cameras" not in result.values and not list(tmp_path.glob("*.csv"))
    assert any("Nothing has checked the absolute height" in str(line) for line in result.summary)


@pytest.mark.parametrize("error", [{"phi": 0.04}, {"omega": -0.2}, {"kappa": 1.5}, {"x": 8}])
def test_one_wrong_camera_is_corrected_and_moves_no_other(survey, town, spoilt, oriented, error):
    values = oriented(images=town.frames, **spoilt({1: error}))
    assert [bool(each["change"]) for each in values["images"]] == [False, True, False, False]
    assert np.abs(ground_errors(survey, town.frames, values["output"])).max() < QUARTER_PIXEL
    assert np.abs(ground_errors(survey, town.frames, values["output"], (2, 3))).max() < 0.005


def test_a_camera_too_far_off_is_left_out_by_name_also_later(town, spoilt, oriented, tmp_path):
    values = oriented(images=town.frames, **spoilt({2: {"kappa": 3 * 90, "omega": 0.1}}))
    name = Path(town.frames[2]).name
    assert [each["image"] for each in values["left_out"]] == [name]
    assert not values["changed"]
    job = Reconstruct(
        images=town.frames,
        cameras=values["output"],
        output=str(tmp_path / "dsm.tif"),
        model="fast",
        max_pairs=1,
    )
    reconstruct.run(job, ignore)
    assert [each["image"] for each in read_record(job.output)["left_out"]] == [name]


@pytest.mark.long
def test_direct_georeferencing_is_recovered_and_kept_for_the_next_run(
    survey, town, spoilt, oriented
):
    options, stages = {"images": town.frames, **spoilt(noise(1))}, []
    values = oriented(**options)
    assert min(each["residual_before_px"] for each in values["images"]) > 6
    first, second = (
        ground_errors(survey, town.frames, values["output"], p) for p in ((0, 1), (2, 3))
    )
    assert np.abs(first - second).max() < QUARTER_PIXEL
    checked = check.run(Check(**options), stages.append).values
    assert max(pair["cross_row_px"] for pair in checked["pairs"]) < 0.2
    assert checked["orientation"]["images"] == values["images"]
    assert not any(isinstance(e, Progress) and "Tracking" in str(e.stage) for e in stages)


@pytest.mark.long
def test_ground_control_places_the_block_and_check_points_test_it(
    survey, town, spoilt, oriented, tmp_path
):
    control = control_file(survey, tmp_path / "gcp_list.txt")
    errors = {row: own | {"z": own["z"] + 47} for row, own in noise(2).items()}  # another datum
    values = oriented(images=town.frames, **spoilt(errors), control=control, check_points="P4")
    misses = np.abs(ground_errors(survey, town.frames, values["output"]))
    assert misses[:, :2].max() < 0.1 and misses[:, 2].max() < 2 * QUARTER_PIXEL
    assert [each["role"] for each in values["control"]] == ["control"] * 4 + ["check"]
    assert np.abs([each["residual_m"] for each in values["control"]]).max() < 2 * QUARTER_PIXEL
    assert values["height_checked"]
    assert check.run(Check(images=town.frames, cameras=values["output"]), ignore).values[
        "orientation"
    ]["height_checked"]
    with pytest.raises(UserError, match="no point 'P9'"):
        oriented(images=town.frames, cameras=town.cameras, control=control, check_points="P9")


@pytest.mark.long
def test_lidar_places_frames_without_its_held_out_blocks(survey, town, spoilt, oriented, tmp_path):
    given = {"images": town.frames, **spoilt(noise(3))}
    values = oriented(**given, calibrate_on=(town.lidar,))
    east, north, up = np.abs(ground_errors(survey, town.frames, values["output"])).max(axis=0)
    assert up < 0.25
    assert max(east, north) < 1  # from several metres; so small a town has few slopes to fix it
    first = Path(values["output"]).read_text("utf-8")

    cloud = laspy.read(town.lidar)
    cloud.z += 7 * ~shapely.contains_xy(
        shapely.from_wkt(values["calibration"]["blocks"]), *cloud.xyz.T[:2]
    )
    cloud.write(tmp_path / "lidar.laz")
    oriented(**given, calibrate_on=(str(tmp_path / "lidar.laz"),))
    assert Path(values["output"]).read_text("utf-8") == first

    dsm = str(tmp_path / "dsm.tif")
    reconstruct.run(
        Reconstruct(
            images=town.frames, cameras=values["output"], output=dsm, model="fast", max_pairs=1
        ),
        ignore,
    )
    score = evaluate.run(Evaluate(dsm=dsm, references=(town.lidar,)), ignore).values
    assert score["held_out"] and abs(score["median_error"]) < 0.1


@pytest.mark.long
def test_an_orthophotos_wrong_centre_and_shift_are_corrected(
    survey, town, spoilt, oriented, tmp_path
):
    images = [str(tmp_path / Path(source).name) for source in town.orthophotos]
    for source, copy in zip(town.orthophotos, images, strict=True):
        gdal.Translate(copy, source)
    with gdal.Open(images[3], gdal.GA_Update) as moved:
        west, *rest = moved.GetGeoTransform()
        moved.SetGeoTransform([west + 0.6, *rest])
    values = oriented(images=tuple(images), ortho_dem=town.dtm, **spoilt({0: {"x": 40}}))
    assert [bool(each["change"]) for each in values["images"]] == [True, False, False, True]
    job = Check(images=tuple(images), ortho_dem=town.dtm, cameras=values["output"])
    views = [photo.view for photo in block_of(job).photos]
    assert np.hypot(*(views[0].position - survey.exposures[0].centre)[:2]) < 5
    assert views[3].pixel_offset == pytest.approx((3, 0), abs=0.15)


@pytest.mark.long
def test_a_clouded_image_is_left_out(town, oriented, tmp_path):
    clouded = open_image(town.orthophotos[3])
    cloud = np.random.default_rng(0).normal(230, 2, clouded.grid.shape) + 0 * clouded.read_grey()
    write_cog(tmp_path / f"{clouded.name}.tif", clouded.grid, cloud.astype(np.float32))
    images = (*town.orthophotos[:3], str(tmp_path / f"{clouded.name}.tif"))
    values = oriented(images=images, cameras=town.cameras, ortho_dem=town.dtm)
    assert [each["image"] for each in values["left_out"]] == [Path(images[3]).name]
    assert str(tmp_path) not in json.dumps(
        json.loads(Path(values["output"] + ".json").read_bytes())
    )


@pytest.mark.long
def test_a_wrong_lens_under_consumer_gps_leaves_flat_ground_flat(oriented, tmp_path):
    flight = drone_block.DroneBlock(k1=0.03, size=(480, 360))
    images = tuple(map(str, flight.write(tmp_path / "flight")))
    angles = flight.angles + np.random.default_rng(0).normal(0, 0.5, flight.angles.shape)
    rows = np.column_stack([flight.gps + drone_block.ORIGIN, angles]).tolist()
    lines = [",".join(map(str, [Path(i).name, *row])) for i, row in zip(images, rows, strict=True)]
    (tmp_path / "log.csv").write_text("\n".join(["name,x,y,z,omega,phi,kappa", *lines]))
    given = {"cameras": str(tmp_path / "log.csv"), "focal_length": flight.focal_px}
    values = oriented(images=images, crs=drone_block.CRS, **given)
    views = [
        photo.view for photo in block_of(Check(images=images, cameras=values["output"])).photos
    ]
    assert views[0].interior.distortion[0] == pytest.approx(0.03, abs=0.005)

    points = []
    for first in (index for index in range(flight.count) if (index + 1) % flight.per_strip):
        middle = flight.centres[first : first + 2].mean(axis=0) * (1, 1, 0)
        for place in middle + np.array([[-20, 0, 0], [0, 0, 0], [20, 0, 0]]):
            pair = first, first + 1
            seen = [views[i].pixel_to_world(flight.project(i, place)[None], 200.0) for i in pair]
            points.append(triangulate(views[first], views[first + 1], np.stack(seen))[0][0])
    x, y, z = (np.array(points) - drone_block.ORIGIN).T
    plane = np.column_stack([x, y, np.ones_like(x)])
    assert np.abs(z - plane @ np.linalg.lstsq(plane, z)[0]).max() < 2 * flight.gsd


@pytest.mark.long
def test_a_satellite_triplet_agrees_before_any_shift(shared_data, tmp_path):
    images = tuple(map(str, (shared_data / "surveys" / "pleiades-provence").glob("img_*")))
    job = Reconstruct(images=images, output=str(tmp_path / "dsm.tif"), model="fast")
    values = reconstruct.run(job, ignore).values
    assert np.ptp([pair["height_shift"] for pair in values["pairs"]]) < 0.3
    again = check.run(Check(images=images, cameras=values["cameras"]), ignore).values
    assert again["kind"] == "satellite"
    assert not any(each["change"] for each in again["orientation"]["images"])
