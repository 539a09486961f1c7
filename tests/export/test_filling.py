import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.products.filling import fill_holes

ROWS, COLS = np.indices((40, 50), dtype="float32")


@given(st.floats(-0.7, 0.7), st.floats(-0.7, 0.7))
def test_a_hole_in_sloping_ground_is_filled_exactly(down, across):
    ground = 100 + down * ROWS + across * COLS
    holed = np.where(np.hypot(ROWS - 20, COLS - 25) < 9, np.nan, ground)
    np.testing.assert_allclose(fill_holes(holed, 1.0, 30), ground, atol=1e-3)


def test_the_strip_hidden_by_a_wall_becomes_ground_not_a_ramp():
    truth = np.where(COLS >= 25, 112, 100).astype("float32")
    holed = np.where((COLS >= 19) & (COLS < 25), np.nan, truth)
    np.testing.assert_allclose(fill_holes(holed, 0.5, 10)[7:-7], truth[7:-7], atol=1e-3)


def test_nothing_grows_outwards_and_wide_holes_stay():
    island = np.where(np.hypot(ROWS - 20, COLS - 25) < 18, 5, np.nan).astype("float32")
    np.testing.assert_array_equal(fill_holes(island, 1.0, 100), island)
    lake = np.where(np.isnan(island), 5, np.nan).astype("float32")
    assert np.isnan(fill_holes(lake, 1.0, 20)[20, 25])


def test_a_hilltop_is_continued_and_not_cut_off():
    hill = 50 - 0.01 * ((ROWS - 20) ** 2 + (COLS - 25) ** 2)
    holed = np.where(np.hypot(ROWS - 20, COLS - 25) < 12, np.nan, hill)
    assert np.nanmax(holed) < 48.6
    np.testing.assert_allclose(fill_holes(holed, 1.0, 30), hill, atol=0.1)


def test_a_hole_in_a_steep_slope_gets_no_cliff():
    slope = 1.5 * COLS
    holed = np.where(np.hypot(ROWS - 20, COLS - 25) < 12, np.nan, slope)
    np.testing.assert_allclose(fill_holes(holed, 1.0, 30), slope, atol=0.01)


def test_a_noisy_rim_is_met_without_overshoot_or_streaks():
    rows, cols = np.indices((120, 120))
    hole = np.hypot(rows - 60, cols - 60) < 50
    noise = np.random.default_rng(0).normal(0, 0.1, hole.shape).astype("float32")
    filled = fill_holes(np.where(hole, np.nan, noise), 0.25, 200)
    assert np.abs(filled[hole]).max() < 0.4
    assert np.abs(np.diff(filled[35:85, 35:85], 2)).max() < 0.005
