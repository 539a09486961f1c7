"""Labels from a surface, against geometry that can be worked out by hand."""

import numpy as np
import pytest
import torch

from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.core.points import Points
from stereo_plugin.engine.learning.multi_view import PairCounts, PatchPair, Surface, labelled
from stereo_plugin.engine.learning.projection import PairRays, project
from stereo_plugin.engine.patches.reference import ReferencePatch

SIDE, STEP = 97, 16
LEAN = 0.25  # cells per unit of height, so that a unit of height is half a pixel of disparity


def parallel_rays():
    """One pixel for each cell. The left image sees a high point further right."""
    rows, cols = np.mgrid[:SIDE:STEP, :SIDE:STEP].astype(float)
    nodes = [[cols, rows, np.full_like(cols, lean), 0 * cols] for lean in (-LEAN, LEAN)]
    return PairRays(np.array(nodes), STEP)


def tower():
    heights = np.zeros((SIDE, SIDE), np.float32)
    heights[30:60, 40:60] = 24
    return heights


def labels_of(surface, own):
    pair = PatchPair(torch.ones(2, SIDE, SIDE), (-8, 24), parallel_rays(), 1 / (2 * LEAN), own)
    return labelled(pair, surface)[1]


def sure(heights):
    return Surface(heights, np.zeros_like(heights), np.zeros_like(heights))


def test_a_slope_is_met_at_its_exact_disparity():
    cols = np.arange(SIDE)
    found = project(np.tile(0.3 * cols, (SIDE, 1)), parallel_rays(), (SIDE, SIDE))
    for view, lean in enumerate((-LEAN, LEAN)):
        height = 0.3 * cols / (1 - 0.3 * lean)
        expected = np.tile(2 * LEAN * height[:80], (SIDE, 1))
        np.testing.assert_allclose(found.disparity[view, :, :80], expected, atol=0.01)


def test_a_tower_hides_the_ground_beside_it_from_the_other_view():
    labels = labels_of(sure(tower()), tower())
    left, right = labels.disparity[:, 45]
    assert left[47:65].numpy() == pytest.approx(12, abs=0.01)
    assert right[35:53].numpy() == pytest.approx(12, abs=0.01)
    assert left[10:39].numpy() == pytest.approx(0, abs=0.01)
    assert not labels.visible[0, 45, 35:39].any() and not labels.visible[1, 45, 61:65].any()
    assert labels.visible[0, 45, 47:65].all() and labels.visible[0, 45, 5:33].all()


def test_a_pair_gets_labels_where_it_failed_and_keeps_its_own_level():
    own = tower() + 3
    own[35:55, 45:55] = np.nan
    labels = labels_of(sure(tower()), own)
    assert labels.disparity[0, 45, 56].item() == pytest.approx(13.5, abs=0.01)
    assert labels.missed[0, 45, 56] == 1 and labels.missed[0, 10, 56] == 0


def test_doubt_lowers_the_weight_and_water_is_no_match():
    surface = sure(np.zeros((SIDE, SIDE), np.float32))
    surface.deviation[:20] = 6
    surface.heights[40:] = np.nan
    surface.no_match[70:] = 1
    disparity, visible, weight, _ = (each[0, :, 48] for each in labels_of(surface, tower()))
    assert weight[10] < 0.1 and weight[30] == 1 and weight[50] == 0
    assert (weight[80], visible[80]) == (1, 0) and disparity[80].isnan()


def test_a_wide_hole_is_water_only_if_most_pairs_found_nothing_in_it():
    heights, pairs = np.zeros((SIDE, SIDE), np.float32), np.full((SIDE, SIDE), 4)
    heights[:30] = heights[-30:] = np.nan
    finding = pairs.copy()
    finding[-30:] = 1
    counts = PairCounts(pairs, finding, agreeing=pairs * np.isfinite(heights))
    woods, land, water = Surface.corroborated(heights, heights, counts).no_match[[10, 48, -10], 48]
    assert 0 == land < woods < 0.5 and water == 1


def test_a_pair_is_not_taught_the_heights_that_others_carried_out_from_the_shore():
    surface, own = sure(np.zeros((SIDE, SIDE), np.float32)), np.zeros((SIDE, SIDE))
    surface.heights[70:], surface.no_match[70:] = np.nan, 1
    own[20:30] = own[62:] = np.nan
    visible = labels_of(surface, own).visible[0, :, 48]
    assert visible[10:62].all() and not visible[62:].any()


def houses(x, y):
    return 100 + 0.05 * x + 6 * ((x % 20 < 9) & (y % 16 < 8))


@pytest.fixture
def scene():
    grid = Grid((0, 0.5, 0, 60, 0, -0.5), 120, 120, "EPSG:25832")
    x, y = np.random.default_rng(0).uniform(0, 60, (2, 12_000))
    return grid, houses(*grid.centres()).astype(np.float32) - 100, x, y


def test_a_reference_is_aligned_and_loses_what_has_changed(scene):
    grid, truth, x, y = scene
    measured = truth.copy()
    measured[10:30, 62:76] += 5  # built since
    measured[80:100, 20:60] = np.nan  # where the images failed
    classes = np.where((x > 50) & (y < 10), 9, 1)
    reference = ReferencePatch(Points(x + 1.5, y - 1, houses(x, y) + 47, classes))
    laid = reference.laid_on(sure(measured), grid, 100)
    is_sure = np.isfinite(laid.heights) & (laid.deviation < 0.2)
    assert is_sure.mean() > 0.4 and is_sure[80:100, 20:60].mean() > 0.4
    assert np.quantile(np.abs(laid.heights - truth)[is_sure], 0.99) < 0.1
    assert np.isnan(laid.heights[10:30, 62:76]).all() and not laid.no_match[:90].any()
    assert laid.no_match[104:116, 104:116].all()


def test_a_reference_does_not_teach_heights_on_water_that_it_has_not_classified(scene):
    grid, truth, x, y = scene
    measured = sure(truth.copy())
    measured.heights[90:], measured.no_match[90:] = np.nan, 1
    laid = ReferencePatch(Points(x, y, houses(x, y), np.ones(len(x)))).laid_on(measured, grid, 100)
    assert np.isnan(laid.heights[90:]).all() and laid.no_match[90:].all()


def test_a_reference_of_another_place_is_refused(scene):
    grid, truth, x, y = scene
    other = ReferencePatch(Points(x, y, 100 + 8 * np.sin(x / 3) * np.cos(y / 5), np.ones(len(x))))
    assert other.laid_on(sure(truth), grid, 100) is None
