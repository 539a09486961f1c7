from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.orthophoto import errors_of, write_survey
from stereo_plugin.engine.commands import export
from stereo_plugin.engine.commands.orthophoto import run
from stereo_plugin.engine.commands.sample import camera_set
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cameras import write_cameras
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.images import open_image, with_all_bands
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.products.orthophoto import stage
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.export import Export
from stereo_plugin.protocol.jobs.orthophoto import Orthophoto
from stereo_plugin.protocol.messages import UserError


@pytest.fixture(scope="module")
def ortho(small_town, tmp_path_factory):
    def ortho(**options):
        output = str(tmp_path_factory.mktemp("ortho é") / "ortho.tif")
        run(Orthophoto(**{"dsm": small_town.true_dsm, "output": output, **options}), ignore)
        return with_all_bands(open_image(output))

    return ortho


@pytest.fixture(scope="module")
def from_frames(ortho, frames):
    return ortho(**frames)


def ratios(image, reference, shift=(0, 0)):
    """Of the first bands, where both show something."""
    own = image.read_bands(image.grid.window_of(reference.grid.shifted(*shift).bounds))[0]
    found = own / reference.read_bands(reference.grid.window)[0].clip(1)
    assert np.isfinite(found).mean() > 0.3
    return found[np.isfinite(found)]


def test_roofs_stand_on_their_footprints_without_ghosts(ortho, tmp_path):
    survey = Survey(SurveyPlan())
    seen, hidden, distances = errors_of(survey, ortho(**write_survey(survey, tmp_path)).source)
    assert 0.9 < seen < 1 and hidden < 0.005
    assert np.mean(distances <= 1) > 0.95


def test_orthophotos_and_satellite_images_give_the_same_picture(
    ortho, from_frames, orthos, frames, with_rpcs
):
    satellite = {"images": with_rpcs(frames["images"]), "crs": "EPSG:25832"}
    for options in (orthos, satellite):
        assert np.percentile(np.abs(ratios(ortho(**options), from_frames) - 1), 90) < 0.06


def test_exposure_is_balanced_and_four_bands_of_16_bit_are_kept(
    ortho, from_frames, frames, tmp_path
):
    images = tuple(str(tmp_path / Path(source).name) for source in frames["images"])
    for source, copy, exposure in zip(frames["images"], images, (10, 16), strict=True):
        colours = gdal.Open(source).ReadAsArray()
        bands = exposure * np.uint16([*colours, colours[1] // 2])
        write_cog(copy, Grid.of_pixels(*bands.shape[:0:-1]), bands, nodata=None)
    image = ortho(**frames | {"images": images})
    np.testing.assert_allclose(
        np.percentile(ratios(image, from_frames), [2, 98]), 160**0.5, rtol=0.05
    )
    with gdal.Open(image.source) as dataset:
        bands = dataset.ReadAsArray()
        assert dataset.GetMetadataItem("LAYOUT", "IMAGE_STRUCTURE") == "COG"
        assert dataset.GetRasterBand(4).GetMaskFlags() == gdal.GMF_PER_DATASET
    assert bands.dtype == "uint16" and bands[3].sum() / bands[1].sum() == pytest.approx(
        0.5, abs=0.01
    )


def test_colours_are_tagged_and_tiles_leave_no_seams(ortho, from_frames, frames, monkeypatch):
    assert from_frames.layout.colours == open_image(frames["images"][0]).layout.colours
    monkeypatch.setattr(stage, "_TILE", 100)
    tiled, whole = (each.read_bands(each.grid.window) for each in (ortho(**frames), from_frames))
    assert np.isclose(tiled, whole, atol=1, equal_nan=True).mean() > 0.999


def test_an_exported_dsm_in_another_crs_moves_the_picture_by_its_shift(
    ortho, from_frames, frames, small_town, tmp_path
):
    moved = str(tmp_path / "moved.tif")
    options = {"shift": (2, -4, 7), "height_unit": "ft", "crs": "EPSG:25833"}
    export.run(
        Export(dsm=small_town.true_dsm, output=moved, resampling="nearest", **options), ignore
    )
    found = ratios(ortho(**frames, dsm=moved), from_frames, (2, -4))
    assert np.percentile(np.abs(found - 1), 80) < 0.02


def test_the_cameras_that_the_dsm_was_made_with_count(
    ortho, from_frames, frames, small_town, tmp_path
):
    cameras = replace(camera_set(Survey(SurveyPlan()).exposures), record={"left_out": []})
    write_cameras(tmp_path / "dsm_cameras.csv", cameras)
    true = open_heights(small_town.true_dsm)
    record = {"images": ["1_01.tif", "1_02.tif"], "cameras": "dsm_cameras.csv"}
    write_cog(tmp_path / "dsm.tif", true.grid, true.read(), record=record)
    image = ortho(images=frames["images"], dsm=str(tmp_path / "dsm.tif"))
    assert np.percentile(np.abs(ratios(image, from_frames) - 1), 99) < 0.02

    record |= {"cameras": "lost.csv", "orientation": {"height_checked": True}}
    write_cog(tmp_path / "fitted.tif", true.grid, true.read(), record=record)
    with pytest.raises(UserError, match=r"Give lost\.csv"):
        ortho(**frames, dsm=str(tmp_path / "fitted.tif"))


def test_refusals(ortho, frames, small_town, copy_images, tmp_path):
    true = open_heights(small_town.true_dsm)
    write_cog(tmp_path / "far.tif", true.grid.shifted(3000, 0), true.read())
    with pytest.raises(UserError, match=r"No image shows any of .*far"):
        ortho(**frames, dsm=str(tmp_path / "far.tif"))
    with pytest.raises(UserError, match="would show no more"):
        ortho(**frames, resolution=0.001)
    mixed = copy_images(frames["images"], lambda index: {"bandList": [1, 2, 3][: 1 + 2 * index]})
    with pytest.raises(UserError, match="differ in their bands"):
        ortho(**frames | {"images": mixed})


@pytest.mark.long
def test_a_cluster_gives_the_same_picture(ortho, from_frames, frames, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=1, local_directory=tmp_path, **settings) as cluster:
        image = ortho(**frames, scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(*(e.read_bands(e.grid.window) for e in (image, from_frames)))
