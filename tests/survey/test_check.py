import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pyproj import Transformer

from stereo_plugin.engine.commands import check
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.core.grid import Bounds
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.polygons import Polygons, read_polygons
from stereo_plugin.engine.synthetic.survey import CRS, ORIGIN, Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.check import Check
from stereo_plugin.protocol.messages import UserError

ANGLES = ("omega", "phi", "kappa")


def checked(**options):
    return check.run(Check(**options), ignore).values


def refusal(**options):
    with pytest.raises(UserError) as caught:
        checked(**options)
    assert "\n" not in str(caught.value)
    return caught.value


def test_orthophotos_and_frames_describe_the_same_survey(orthos, frames, tmp_path):
    layer = str(tmp_path / "footprints.gpkg")
    for values in (checked(**orthos), checked(**frames, footprints=layer)):
        (pair,) = values["pairs"]
        assert pair["base_to_height"] == pytest.approx(0.25, abs=0.01)
        assert pair["overlap_percent"] == pytest.approx(85, abs=5)
        assert pair["cross_row_px"] < 0.15
        assert values["overlap_km2"] * 1e6 == pytest.approx(0.85 * 64**2, rel=0.07)
        assert values["resolution"] == pytest.approx(0.4, abs=0.02)
        assert Polygons(values["images"][0]["footprint"]).area == pytest.approx(64**2, rel=0.05)
    assert read_polygons(layer, CRS, Bounds(*ORIGIN[:2], *ORIGIN[:2])).area == pytest.approx(
        1.15 * 64**2, rel=0.07
    )


def test_check_needs_no_torch(frames):
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from stereo_plugin.engine.cli import main; sys.exit(main())"
    )
    arguments = ["check", str(Path(frames["images"][0]).parent), "--cameras", frames["cameras"]]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments, "--json"],
        capture_output=True,
        check=True,
        cwd=Path(__file__).parents[2],
    )
    assert json.loads(done.stdout)["kind"] == "frames"


def test_two_crops_of_a_mosaic_are_recognised_without_cameras(orthos, copy_images):
    crops = copy_images(orthos["images"], lambda index: {})
    for index, crop in enumerate(crops):
        size = {"srcWin": [70 * index, 20, 330, 380], "width": 330 - 60 * index}
        gdal.Translate(crop, orthos["images"][0], resampleAlg="cubic", **size)
    assert refusal(images=crops).code == "mosaic"


def test_true_orthophotos_are_recognised_through_their_noise(orthos, copy_images):
    copies, image = copy_images(orthos["images"]), open_image(orthos["images"][0])
    for index, copy in enumerate(copies):
        noise = np.random.default_rng(index).normal(0, 2, image.grid.shape)
        write_cog(copy, image.grid, (image.read_grey() * (1 + index) + noise).astype(np.float32))
    assert refusal(**orthos | {"images": copies}).code == "mosaic"


def test_a_problem_can_be_reported_beside_the_footprints(orthos):
    values = checked(images=orthos["images"], keep_going=True)
    assert values["problem"]["code"] == "no_cameras"
    assert [Polygons(image["footprint"]).area > 64**2 for image in values["images"]] == [True] * 2


@pytest.mark.parametrize(("unit", "per_degree"), [("gon", 400 / 360), ("radians", np.pi / 180)])
def test_the_angle_unit_that_fits_is_named(frames, edit_cameras, unit, per_degree):
    cameras = edit_cameras(lambda _, row: {name: row[name] * per_degree for name in ANGLES})
    error = refusal(**frames | cameras)
    assert error.code == "angle_unit" and f"--angle-unit {unit}" in str(error)
    assert checked(**frames | cameras, angle_unit=unit)["pairs"][0]["cross_row_px"] < 0.15


def test_the_convention_that_fits_is_named(frames, edit_cameras):
    error = refusal(**frames | edit_cameras(lambda _, row: {"kappa": row["kappa"] - 90}))
    assert "90 degrees are added to kappa" in str(error)


def test_cameras_in_another_crs_are_refused_until_it_is_named(orthos, frames, edit_cameras):
    def placed_in(crs):
        move = Transformer.from_crs(CRS, crs, always_xy=True).transform
        return lambda _, row: dict(zip("xy", move(row["x"], row["y"]), strict=True))

    assert refusal(**orthos | edit_cameras(placed_in("EPSG:31467"))).code == "wrong_crs"
    assert refusal(**frames | edit_cameras(placed_in("EPSG:4326"))).code == "wrong_crs"
    values = checked(**orthos | edit_cameras(placed_in("EPSG:4326"), crs="EPSG:4326"))
    assert values["pairs"][0]["base_to_height"] == pytest.approx(0.25, abs=0.01)


def test_a_base_in_the_wrong_direction_is_refused(orthos, edit_cameras):
    def turned(_, row):
        return {"x": ORIGIN[0] - (row["y"] - ORIGIN[1]), "y": ORIGIN[1] + row["x"] - ORIGIN[0]}

    assert refusal(**orthos | edit_cameras(turned)).code in ("wrong_crs", "cameras_misfit")


def test_frames_with_a_rough_georeference_are_not_taken_for_orthophotos(
    orthos, frames, copy_images
):
    copies = copy_images(frames["images"], lambda _: {"outputSRS": CRS})
    for index, copy in enumerate(copies):
        angle = np.radians(30 + index)
        across, down = 0.2 * np.array(
            [[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]]
        )
        x, y = ORIGIN[:2] - (184 - 48 * index) * across - 160 * down
        with gdal.Open(copy, gdal.GA_Update) as dataset:
            dataset.SetGeoTransform([x, across[0], down[0], y, across[1], down[1]])
    assert refusal(**frames | {"images": copies}).code == "kind_unclear"
    assert refusal(**orthos | {"images": copies}).code == "not_orthophotos"
    assert checked(**frames | {"images": copies}, frames=True)["kind"] == "frames"
    assert refusal(**orthos | {"images": frames["images"]}).code == "not_orthophotos"


def test_orthophotos_are_not_taken_for_frames(orthos, frames):
    assert refusal(**frames | {"images": orthos["images"]}, frames=True).code == "not_frames"


def test_no_base_no_overlap_and_low_cameras(orthos, frames, edit_cameras, copy_images):
    one_place = edit_cameras(lambda _, row: {"x": ORIGIN[0], "y": ORIGIN[1]})
    assert refusal(**orthos | one_place).code == refusal(**frames | one_place).code == "no_base"
    assert refusal(**orthos | edit_cameras(lambda _, row: {"z": 50})).code == "cameras_too_low"
    halves = copy_images(orthos["images"], lambda index: {"srcWin": [250 * index, 0, 180, 400]})
    assert refusal(**orthos | {"images": halves}).code == "no_overlap"
    assert refusal(**orthos, extent=(0, 0, 10, 10)).code == "no_overlap"
    assert refusal(**orthos | {"images": orthos["images"][:1] * 2}).code == "image_count"


def test_a_blank_image_is_named(frames, copy_images):
    copies = copy_images(frames["images"], lambda i: {"scaleParams": [[0, 255, 9, 255 - 246 * i]]})
    error = refusal(**frames | {"images": copies})
    assert error.code == "blank_image" and copies[1] in str(error)


def test_a_dem_on_another_datum_is_never_used_as_it_is(orthos, tmp_path):
    dem = str(tmp_path / "geoid.tif")
    gdal.Translate(dem, orthos["ortho_dem"], outputSRS="EPSG:25832+5703")  # American heights
    assert refusal(**orthos | {"ortho_dem": dem}, height_crs="ellipsoidal").code == "missing_grid"


@pytest.mark.parametrize(
    ("name", "images", "options"),
    [
        ("drone-oblique", "frames/*_01[34][06].tif", {"cameras": "reconstruction.json"}),
        ("pleiades-reunion", "img_*", {}),
    ],
)
def test_real_deliveries_fit_their_cameras(shared_data, name, images, options):
    folder = shared_data / "surveys" / name
    files = {option: str(folder / file) for option, file in options.items()}
    (pair,) = checked(images=tuple(map(str, folder.glob(images))), **files)["pairs"]
    assert pair["cross_row_px"] < 1 and pair["cross_row_left_px"] < 0.4


@pytest.mark.long
def test_real_frames_and_orthophotos_are_told_apart(shared_data):
    folder = shared_data / "surveys" / "ngi-mountains"
    raw, rectified = (
        tuple(map(str, folder.glob(f"{kind}/*_018*"))) for kind in ("frames", "orthos")
    )
    cameras, dem = str(folder / "ngi_xyz_opk.csv"), str(folder / "coarse_dem.tif")
    assert refusal(images=raw, cameras=cameras, ortho_dem=dem).code == "not_orthophotos"
    error = refusal(images=rectified, cameras=cameras, frames=True, focal_length=833.33)
    assert error.code == "not_frames"


def test_frames_from_very_different_heights_find_their_ground(tmp_path):
    files = write_survey(tmp_path, Survey(SurveyPlan(climb=200, base_to_height=0.3)), frames=True)
    (pair,) = checked(images=files.frames, cameras=files.cameras)["pairs"]
    assert pair["cross_row_px"] < 0.3 and pair["overlap_percent"] > 85


@pytest.mark.parametrize("option", ["crs", "extent_crs"])
def test_a_vertical_crs_is_no_place_on_the_map(orthos, option):
    error = refusal(**orthos, extent=(0, 0, 1, 1), **{option: "EPSG:7837"})
    assert "DHHN2016 height has no map coordinates" in str(error)


@pytest.mark.long
def test_a_narrow_overlap_of_correct_orthophotos_is_not_left_out(shared_data):
    folder = shared_data / "surveys" / "ngi-mountains"
    files = {
        "cameras": str(folder / "ngi_xyz_opk.csv"),
        "ortho_dem": str(folder / "coarse_dem.tif"),
    }
    values = checked(images=(str(folder / "orthos"),), **files)
    assert len(values["pairs"]) == 6 and not values["left_out"]
