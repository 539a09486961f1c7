"""The fused surface, held against the pairs and images that saw it."""

import numpy as np
import pytest
from scipy import ndimage

from stereo_plugin.engine.commands import reconstruct
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.surface import tile_index
from stereo_plugin.engine.surface.confirmation import confirmed
from stereo_plugin.engine.surface.islands import unfounded
from stereo_plugin.engine.surface.refinement import flattened, refined
from stereo_plugin.engine.surface.repetition import ambiguous
from stereo_plugin.engine.surface.sampling import ImageStack, rays_to, visibility
from stereo_plugin.engine.surface.votes import PairLayers, Reliability, count_votes

SIZE = 96  # cells of two pixels; heights count in cells
SLOPES = (-0.25, 0.25)  # of the two images' rays, so a pixel of disparity is one cell of height
FLAT = np.zeros((SIZE, SIZE), np.float32)
RIM = 16  # pixels of image round the cells


def noise(seed, blur=1.0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(224, 224)), blur)


def photographed(texture, surface=lambda x, y: 0 * x):
    """Two images of a gentle surface, whose rays lean along the rows."""
    rows, cols = np.indices(texture.shape, float)
    nodes = np.arange(0, SIZE + 1, 8)
    greys, pixels = [], np.empty((2, 2, len(nodes), len(nodes), 2), np.float32)
    for image, slope in enumerate(SLOPES):
        shown = cols
        for _ in range(8):
            shown = cols + 2 * slope * surface((shown - RIM) / 2, (rows - RIM) / 2)
        greys.append((1 + image) * ndimage.map_coordinates(texture, [rows, shown]) + 50 * image)
        for level in range(2):
            pixels[image, level] = RIM + 2 * np.dstack(np.meshgrid(nodes - slope * level, nodes))
    slopes = np.zeros(pixels[:, 0].shape, np.float32)
    slopes[..., 0] = np.reshape(SLOPES, (2, 1, 1))
    return ImageStack(np.float32(greys), pixels, slopes, np.array([[0, 1]]), 8, 0.0, 1.0)


def kept(by_pair, reliability=1.0, both_see=True, confidence=0.6):
    """What is kept of the first pair's heights."""
    by_pair, ones = np.float32(by_pair), np.ones(len(by_pair), np.float32)
    layers = PairLayers(by_pair, 0 * by_pair + confidence, np.ones(by_pair.shape, bool), ones)
    return confirmed(by_pair[0], count_votes(by_pair[0], layers, reliability * ones, both_see), 1)


def test_water_goes_while_its_shore_and_a_pier_stay():
    by_pair = np.stack([FLAT] * 6)
    by_pair[:2, :, 48:] = -9  # waves that move alike in two pairs
    by_pair[2:, :, 48:] = np.nan
    by_pair[2, 10:16, 80:86] = by_pair[3, 10:16, 80:86] = -9  # and by chance in others
    by_pair[:, 60:72, 70:82] = 3
    found = kept(by_pair)
    assert found[:, :48].all() and found[61:71, 71:81].all()
    found[60:72, 70:82] = False
    assert not found[:, 48:].any()


def test_a_pair_counts_against_a_height_only_if_it_should_have_found_it():
    by_pair = [FLAT, FLAT * np.nan, FLAT * np.nan]
    assert not kept(by_pair).any()
    assert kept(by_pair, both_see=False).all()
    assert kept(by_pair, reliability=np.float32([1, 0.3, 0.3])).all()


def test_one_certain_pair_refutes_two_but_a_doubtful_one_does_not():
    by_pair = [FLAT, FLAT, FLAT - 8]
    assert kept(by_pair).all()
    assert not kept(by_pair, confidence=0.9).any()


def test_a_lorry_at_an_almost_steady_speed_goes_but_a_roof_stays():
    by_pair = np.stack([FLAT, FLAT + 0.6, FLAT - 0.6])  # the pairs' own errors of orientation
    by_pair[:, 20:30, 20:50] += 12
    by_pair[:, 60:70, 20:50] += np.reshape([12, 12.7, 11.3], (3, 1, 1))
    found = kept(by_pair, confidence=0.9)
    assert found[:55].all() and not found[64:66, 25:45].any()


def test_waves_go_also_where_one_pair_alone_sees_them():
    by_pair, both_see = np.stack([FLAT] * 3), np.ones((3, SIZE, SIZE), bool)
    by_pair[0, :, 20:], by_pair[1:, :, 20:] = -9, np.nan
    both_see[1:, :, 60:] = False
    found = kept(by_pair, both_see=both_see)
    assert found[:, :20].all() and not found[:, 21:].any()


def test_a_pit_on_blank_ground_goes_but_a_textured_tower_stays():
    heights, rng = FLAT.copy(), np.random.default_rng(0)
    heights[20:30, 20:30], heights[60:70, 60:70] = -40, 40
    greys = np.float32(noise(0)[:SIZE, :SIZE] + rng.normal(0, 0.05, (2, SIZE, SIZE)))
    greys[:, 20:30, 20:30] = rng.normal(0, 0.05, (2, 10, 10))
    found = unfounded(heights, greys, np.array([[0, 1]]), 1.0)
    assert (found == (heights < 0)).all()


def test_a_lake_does_not_make_a_pair_unreliable_but_failing_everywhere_does():
    by_pair = np.stack([FLAT] * 3)
    by_pair[1, :, 48:] = np.nan
    by_pair[2, :, ::2] = 7
    reliability = Reliability(4)
    layers = PairLayers(by_pair, 0 * by_pair, np.ones(by_pair.shape, bool), np.ones(3))
    reliability.add([0, 1, 3], FLAT, layers)
    assert reliability.by_pair() == pytest.approx([1, 1, 1, 0.5])


def test_a_wall_hides_the_ground_behind_it_from_one_image():
    heights, stack = FLAT.copy(), photographed(noise(0))
    heights[:, 40:44] = 21  # hides 21 * 0.25 cells
    sees = visibility(heights, heights, stack, rays_to(heights, stack, 0.5))
    assert np.flatnonzero(~sees[0, 50]).tolist() == [44, 45, 46, 47, 48]
    assert np.flatnonzero(~sees[1, 50]).tolist() == [35, 36, 37, 38, 39]


def test_panes_are_ambiguous_but_not_gravel_or_lines_along_the_base():
    texture, panes = noise(0), np.sin(np.arange(224) * 2 * np.pi / 6)
    texture[16:112, 16:112] = panes[16:112] + 0.1 * texture[16:112, 16:112]
    texture[144:208, 144:208] = panes[144:208, None] + 0.1 * texture[144:208, 144:208]
    stack = photographed(texture)
    found = ambiguous(rays_to(FLAT, stack, 1.0), stack.greys, FLAT > 0)
    assert found[:48, :48].all() and not found[58:].any() and not found[:, 58:].any()


def test_refinement_restores_ridges_whatever_the_exposure():
    def surface(x, y):
        return 0.4 * np.sin(y * 2 * np.pi / 7)

    stack, truth = photographed(noise(0), surface), surface(*np.indices(FLAT.shape)[::-1])
    sees = np.ones((2, SIZE, SIZE), bool)
    found = refined(FLAT, rays_to(FLAT, stack, 1.0), sees, stack.greys, 1.0)
    assert (found - truth)[4:-4, 4:-4].std() < 0.6 * truth.std()


def test_flattening_removes_ripples_and_keeps_slopes_walls_and_holes():
    cols = np.indices(FLAT.shape)[1]
    truth = np.float32(2000 + 0.5 * cols + 5 * (cols > 60))
    truth[20:30, 20:30] = np.nan
    errors = flattened(truth + np.float32(0.03) * np.sin(2 * cols), 1.0) - truth
    assert (np.isnan(errors) == np.isnan(truth)).all()
    assert np.nanmax(np.abs(errors)) < 0.04 and np.nanmedian(np.abs(errors)) < 0.005


def test_windows_leave_no_seams_and_deviations_foretell_errors(
    build, frames, small_town, monkeypatch
):
    fuse_tiles, pieces = reconstruct.fuse_tiles, []

    def also_in_pieces(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(tile_index, "BLOCK", 96)
            pieces.extend(fuse_tiles(*arguments).windows)
        return fuse_tiles(*arguments)

    monkeypatch.setattr(reconstruct, "fuse_tiles", also_in_pieces)
    values = build(**frames)
    dsm = open_heights(values["output"])
    heights, deviations = (
        dsm.read(),
        open_heights(values["quality"], may_be_quality=True).read(band=4),
    )
    assert len(pieces) > 1
    for piece in pieces:  # to a twentieth of a pixel of parallax
        assert piece.heights == pytest.approx(heights[piece.window.slices], abs=0.04, nan_ok=True)

    errors = np.abs(heights - open_heights(small_town.true_dsm).warp(dsm.grid, "near"))
    errors, deviations = errors[np.isfinite(errors)], deviations[np.isfinite(errors)]
    assert 0.5 < np.mean(errors < deviations) < 0.9
    fifths = np.array_split(errors[np.argsort(deviations)], 5)
    assert fifths[-1].mean() > 3 * fifths[0].mean()
