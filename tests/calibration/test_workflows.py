import shutil
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest

from stereo_plugin.engine.commands import check, evaluate, parallax, reconstruct
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.evaluation.area import AreaIndex
from stereo_plugin.engine.formats.cog import read_record, write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.check import Check
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.parallax import Parallax
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct
from stereo_plugin.protocol.messages import UserError


def calibrated(files, output, **options):
    usual = {"images": files.orthophotos, "calibrate_on": (files.lidar,), "model": "sgm"}
    return reconstruct.run(Reconstruct(output=str(output), **usual | options), ignore)


def refusal(files, folder, **options):
    output = folder / "out" / "dsm.tif"
    output.parent.mkdir()
    output.write_text("an earlier result")
    with pytest.raises(UserError) as raised:
        calibrated(files, output, **options)
    assert [file.read_text() for file in output.parent.iterdir()] == ["an earlier result"]
    return raised.value


def with_lidar(files, path, edit):
    edit(laspy.read(files.lidar)).write(path)
    return replace(files, lidar=str(path))


@pytest.mark.long
def test_lidar_alone_does_as_well_as_the_cameras_even_if_the_dem_was_not_quite_its_ground(tmp_path):
    survey = Survey(SurveyPlan(direction=200, slope=0.1))
    grid, dem = survey.dtm
    dem += 0.5 + 0.3 * np.sin(grid.centres()[0] / 15)
    files = write_survey(tmp_path, survey)
    dsm, true = str(tmp_path / "dsm.tif"), str(tmp_path / "true.tif")
    result = calibrated(files, dsm)
    calibrated(files, true, calibrate_on=(), cameras=files.cameras, ortho_dem=files.dtm)

    scored = evaluate.run(Evaluate(dsm=dsm, references=(files.lidar,), compare=(true,)), ignore)
    ours, theirs = scored.values["scores"][:2]
    assert scored.values["held_out"]
    assert ours["recall"] > theirs["recall"] - 3
    assert ours["accuracy"]["0.5"] > theirs["accuracy"]["0.5"] - 3 > 60
    record = read_record(dsm)
    assert record["calibration"]["pairs"][0]["base_to_height"] == pytest.approx(0.25, abs=0.01)
    assert all(Path(dsm).with_name(record[key]).is_file() for key in ("ortho_dem", "cameras"))
    assert "uncertain" in str(result.summary[1])

    again = str(tmp_path / "again.tif")
    found = {name: result.values[name] for name in ("cameras", "ortho_dem")}
    calibrated(files, again, calibrate_on=(), **found)
    rescored = evaluate.run(Evaluate(dsm=again, references=(files.lidar,)), ignore).values
    assert rescored["held_out"] and rescored["points"] == pytest.approx(ours["points"], rel=0.01)


def test_a_check_can_calibrate_too(small_town):
    options = {"ortho_dem": small_town.dtm, "calibrate_on": (small_town.lidar,), "model": "sgm"}
    (pair,) = check.run(Check(images=small_town.orthophotos, **options), ignore).values["pairs"]
    assert pair["base_to_height"] == pytest.approx(0.25, abs=0.01)


def test_lidar_in_the_held_out_blocks_does_not_touch_the_heights(small_town, tmp_path):
    options = {"ortho_dem": small_town.dtm, "downscale": 2}
    result = calibrated(small_town, tmp_path / "a.tif", **options)
    used = AreaIndex(Polygons(result.values["calibration"]["blocks"]))

    def spoil(cloud):
        held_out = ~used.contains(*cloud.xyz.T[:2])
        assert 0.4 < held_out.mean() < 0.9
        cloud.z = cloud.z + 7 * held_out
        return cloud[~held_out | (np.arange(len(held_out)) % 3 == 0)]

    calibrated(with_lidar(small_town, tmp_path / "b.laz", spoil), tmp_path / "b.tif", **options)
    first, second = (open_heights(tmp_path / name).read() for name in ("a.tif", "b.tif"))
    assert np.isfinite(first).mean() > 0.3
    assert np.array_equal(first, second, equal_nan=True)


def test_a_survey_in_feet_on_a_level_plane_is_calibrated_on_a_raster(tmp_path):
    survey, foot = Survey(SurveyPlan(direction=100, level_plane=True)), 1200 / 3937

    def in_feet(name, grid, values):
        transform = np.subtract(grid.transform, [200_000, 0, 0, 5_360_000, 0, 0]) / foot
        write_cog(
            tmp_path / name, replace(grid, transform=tuple(transform), crs="EPSG:2263"), values
        )
        return str(tmp_path / name)

    images = tuple(in_feet(f"={i}.tif", *survey.orthophoto(i, survey.frame(i))) for i in (0, 1))
    grid, heights = survey.true_dsm(0.4)
    truth, dsm = in_feet("truth.tif", grid, heights / foot), str(tmp_path / "dsm.tif")
    level = survey.ortho_height / foot
    job = Reconstruct(
        images=images, calibrate_on=(truth,), ortho_height=level, model="sgm", output=dsm
    )
    cameras = reconstruct.run(job, ignore).values["cameras"]
    assert (
        evaluate.run(Evaluate(dsm=dsm, references=(truth,)), ignore).values["accuracy"]["0.5"] > 75
    )
    assert "\n=" not in Path(cameras).read_text()


def test_orthophotos_made_on_some_other_surface_are_refused(tmp_path):
    files = write_survey(tmp_path, Survey(SurveyPlan(level_plane=True, slope=0.15)))
    error = refusal(files, tmp_path)
    assert error.code == "calibration_surface"
    assert "Ask the supplier for the DEM" in str(error)


def test_flat_land_is_refused(tmp_path):
    survey = Survey(SurveyPlan(size=40, slope=0, hills=0))
    survey.town.features.clear()
    assert refusal(write_survey(tmp_path, survey), tmp_path).code in ("calibration_flat", "mosaic")


def test_a_reference_that_covers_one_corner_is_refused(small_town, tmp_path):
    def one_corner(cloud):
        return cloud[np.hypot(cloud.x - 500_010, cloud.y - 5_419_985) < 6]

    files = with_lidar(small_town, tmp_path / "corner.laz", one_corner)
    error = refusal(files, tmp_path, ortho_dem=files.dtm)
    assert error.code in ("calibration_weak", "calibration_flat")


def test_lidar_without_a_ground_class_needs_the_dem(small_town, tmp_path):
    files = with_lidar(small_town, tmp_path / "raw.laz", lambda c: c[c.classification != 2])
    assert refusal(files, tmp_path).code == "calibration_no_ground"


def test_raw_frames_without_a_place_are_refused(small_town, tmp_path):
    assert refusal(small_town, tmp_path, images=small_town.frames).code == "no_cameras"


def test_the_reference_is_never_written_over(small_town, tmp_path):
    reference = shutil.copy(small_town.true_dsm, tmp_path / "dsm_ground.tif")
    with pytest.raises(UserError, match="also an input"):
        calibrated(small_town, tmp_path / "dsm.tif", calibrate_on=(str(reference),))


def test_a_parallax_map_shows_the_relief_and_never_passes_for_heights(small_town, tmp_path):
    output = str(tmp_path / "parallax.tif")
    result = parallax.run(
        Parallax(images=small_town.orthophotos, output=output, model="sgm"), ignore
    )
    assert result.values["direction_degrees"] == pytest.approx(60, abs=1)  # the flight's bearing
    assert "not height" in str(result.summary[0])
    mapped = open_image(output)
    rise = open_heights(small_town.true_dsm).warp(mapped.grid) - open_heights(small_town.dtm).warp(
        mapped.grid
    )
    values = mapped.read_grey()
    with pytest.raises(UserError, match="parallax"):
        open_heights(output)
    assert np.nanmedian(values[rise > 4] / rise[rise > 4]) == pytest.approx(0.25, abs=0.02)
    assert np.nanmedian(np.abs(values[rise < 0.1])) < 0.05
