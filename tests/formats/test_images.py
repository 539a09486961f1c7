import pickle
from pathlib import Path

import numpy as np
import pytest

from stereo_plugin.engine.core.grid import Window
from stereo_plugin.engine.formats.images import list_images, open_image
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.protocol.messages import UserError

RGB = np.random.default_rng(0).integers(40, 220, (3, 90, 120), np.uint8)
GREY = RGB.mean(axis=0)
ROWS, COLS = np.indices(GREY.shape)
MARGIN = (ROWS + COLS < 40) | (COLS - ROWS > 90)
RGBA = ["PHOTOMETRIC=RGB", "ALPHA=YES"]


@pytest.mark.parametrize(
    ("values", "options", "gain"),
    [
        (RGB, [], 1),
        (RGB[::-1], [], 1),
        (RGB.astype("uint16") * 16, ["NBITS=12"], 16),
        (RGB.astype("uint16") * 257, [], 257),
        (RGB.sum(axis=0, dtype="uint16"), [], 3),
        (np.concatenate([RGB, RGB[:1] - 40]), RGBA, 1),  # infrared, at times 0, tagged as alpha
    ],
)
def test_any_depth_and_bands_give_the_same_picture(raster, values, options, gain):
    image = open_image(raster(values, options=options))
    np.testing.assert_allclose(image.read_grey() / gain, GREY, rtol=1e-5)
    assert np.corrcoef(image.read_colour().mean(axis=0).ravel(), GREY.ravel())[0, 1] > 0.999


def test_true_alpha_masks(raster):
    alpha = np.where(MARGIN, 0, 255).astype("uint8")
    image = open_image(raster(np.concatenate([RGB, alpha[None]]), options=RGBA))
    assert (np.isnan(image.read_grey()) == MARGIN).all()


def test_a_mask_band_masks(raster):
    path = raster(RGB)
    with gdal.Open(str(path), gdal.GA_Update) as dataset:
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.where(MARGIN, 0, 255))
    image = open_image(path)
    assert (np.isnan(image.read_grey()) == MARGIN).all()
    touched = MARGIN.reshape(45, 2, 60, 2).any(axis=(1, 3))
    assert (np.isnan(image.read_grey(downscale=2)) == touched).all()


def test_nodata_in_one_band_is_still_picture(raster):
    values = np.where(MARGIN, 0, RGB)
    values[2, 50:60] = 0
    assert (np.isnan(open_image(raster(values, nodata=0)).read_grey()) == MARGIN).all()


@pytest.mark.parametrize("fill", [0, 255])
def test_an_undeclared_border_is_empty_but_a_shadow_is_not(raster, fill):
    values = np.where(MARGIN, fill, RGB).astype("uint8")
    values[:, 40:60, 40:70] = fill
    image = open_image(raster(values))
    assert (np.isnan(image.read_grey()) == MARGIN).all()
    touched = MARGIN.reshape(45, 2, 60, 2).any(axis=(1, 3))
    assert np.isnan(image.read_grey(downscale=2)[touched]).all()


@pytest.mark.parametrize("downscale", [2, 3])
def test_a_margin_thinner_than_a_reduced_pixel_is_empty(raster, downscale):
    image = open_image(raster(np.where(COLS < 1, 0, RGB).astype("uint8")))
    empty = np.isnan(image.read_grey(downscale=downscale))
    assert empty[:, 0].all() and not empty[:, 1:].any()


def with_palette(path, colours, indexes, nodata=None):
    table = gdal.ColorTable()
    for index, colour in enumerate(colours):
        table.SetColorEntry(index, tuple(map(int, colour)))
    with gdal.GetDriverByName("GTiff").Create(str(path), *indexes.shape[::-1]) as dataset:
        dataset.GetRasterBand(1).SetColorTable(table)
        if nodata is not None:
            dataset.GetRasterBand(1).SetNoDataValue(nodata)
        dataset.WriteArray(indexes)
    return open_image(path)


@pytest.mark.parametrize("downscale", [1, 2, 3, 6])
@pytest.mark.parametrize(
    ("fill", "nodata"), [(0, None), (255, None), (4, None), (0, 0), (128, 77)], ids=str
)
def test_a_palette_image_has_its_colours_and_no_margin(tmp_path, fill, nodata, downscale):
    colours = np.random.default_rng(1).integers(40, 220, (256, 3))
    colours[77] = fill
    indexes = np.where(MARGIN, 77, np.where(RGB[0] == 77, 78, RGB[0]))
    if nodata != 77:
        indexes[42:60, 48:72] = 77  # a shadow or a bright roof
    grey = with_palette(tmp_path / "a.tif", colours, indexes, nodata).read_grey(None, downscale)
    blocks = 90 // downscale, downscale, 120 // downscale, downscale
    assert np.isnan(grey[MARGIN.reshape(blocks).any(axis=(1, 3))]).all()
    means = colours[indexes].mean(axis=2).reshape(blocks).mean(axis=(1, 3))
    picture = np.s_[42 // downscale :, 24 // downscale : 96 // downscale]
    # Beyond a downscale of 4, a mean is taken from samples.
    np.testing.assert_allclose(grey[picture], means[picture], atol=0.01 if downscale <= 4 else 20)


def test_a_margin_survives_gdals_own_conversion_to_a_palette(raster, tmp_path):
    table = gdal.ColorTable()
    with gdal.Open(str(raster(np.where(MARGIN, 0, RGB).astype("uint8")))) as source:
        bands = [source.GetRasterBand(number) for number in (1, 2, 3)]
        target = gdal.GetDriverByName("MEM").Create("", 120, 90)
        gdal.ComputeMedianCutPCT(*bands, 256, table)
        gdal.DitherRGB2PCT(*bands, target.GetRasterBand(1), table)
    colours = [table.GetColorEntry(index) for index in range(table.GetCount())]
    grey = with_palette(tmp_path / "a.tif", colours, target.ReadAsArray()).read_grey()
    assert np.isnan(grey[MARGIN]).all() and np.isfinite(grey[50:]).all()


@pytest.mark.parametrize(
    ("step", "vrts", "images"),
    [
        (40, {"a.vrt": "a", "b.vrt": "b"}, "a.vrt b.vrt c.tif"),
        (40, {"mosaic.vrt": "abc"}, "a.tif b.tif c.tif"),
        (40, {"a.vrt": "a", "mosaic.vrt": "abc"}, "a.vrt b.tif c.tif"),
        (120, {"tiled.vrt": "ab"}, "c.tif tiled.vrt"),
    ],
)
def test_a_folder_lists_each_image_once(raster, tmp_path, step, vrts, images):
    files = {
        name: str(raster(RGB, f"{name}.tif", transform=(step * place, 1, 0, 90, 0, -1)))
        for place, name in enumerate("abc")
    }
    for name, sources in vrts.items():
        gdal.BuildVRT(str(tmp_path / name), [files[source] for source in sources]).Close()
    assert [Path(each).name for each in list_images([str(tmp_path)])] == images.split()


def test_a_folder_of_vrts_is_read(raster, tmp_path):
    (folder := tmp_path / "virtual").mkdir()
    for name in "ab":
        gdal.Translate(str(folder / f"{name}.vrt"), str(raster(RGB, f"{name}.tif"))).Close()
    greys = [open_image(each).read_grey() for each in list_images([str(folder)])]
    np.testing.assert_allclose(greys, [GREY, GREY], rtol=1e-5)


def test_a_jpeg_border_is_empty_whatever_the_window(raster):
    image = open_image(raster(np.where(MARGIN, 0, GREY).astype("uint8"), "a.jpg"))
    whole = image.read_grey()
    assert np.isnan(whole[MARGIN]).all() and np.isfinite(whole[50:, :100]).all()
    for tile in Window(0, 0, 120, 90).tiles(32):
        np.testing.assert_array_equal(image.read_grey(tile), whole[tile.slices])


def test_a_downscaled_window_is_the_mean_and_may_overhang(raster):
    image = pickle.loads(pickle.dumps(open_image(raster(RGB))))
    grey = image.read_grey(Window(-2, 20, 10, 5), downscale=4)
    means = GREY[:88].reshape(22, 4, 30, 4).mean(axis=(1, 3))
    np.testing.assert_allclose(grey[:2, 2:], means[20:, :8], atol=0.51)
    assert np.isnan(grey[2:]).all() and np.isnan(grey[:, :2]).all()


@pytest.mark.parametrize("name", ["cut.tif", "cut.jpg", "cut.png"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_truncated_file_is_an_error(raster, name, share):
    path = raster(RGB, name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=f"{name} cannot be read"):
        open_image(path).read_grey()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"gone\.tif does not exist"):
        open_image(tmp_path / "gone.tif")


def test_a_satellite_image_has_rpcs_and_no_grid(shared_data):
    image = open_image(shared_data / "surveys/pleiades-reunion/img_01.tif")
    assert image.grid is None and len(image.rpc["LINE_NUM_COEFF"].split()) == 20
