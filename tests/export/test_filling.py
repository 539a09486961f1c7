import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.products.filling import fill_holes

ROWS, COLS = np.indices((40, 50), dtype="float32")


@given(st.floats(-0.7, 0.7), st.floats(-0.7, 0.7))
def test_a_hole_in_sloping_ground_is_filled_exactly(down, across):
    ground = 100 + down * ROWS + across * COLS
    holed = np.where(np.hypot(ROWS - 20, COLS - 25) < 9, np.nan, ground)
    np.testing.assert_allclose(fill_holes(holed, 1.0, 30), ground, atol=1e-4)


def test_the_strip_hidden_by_a_wall_becomes_ground_not_a_ramp():
    truth = np.where(COLS >= 25, 112, 100).astype("float32")
    holed = np.where((COLS >= 19) & (COLS < 25), np.nan, truth)
    np.testing.assert_array_equal(fill_holes(holed, 0.5, 10)[7:-7], truth[7:-7])


def test_nothing_grows_outwards_and_wide_holes_stay():
    island = np.where(np.hypot(ROWS - 20, COLS - 25) < 18, 5, np.nan).astype("float32")
    np.testing.assert_array_equal(fill_holes(island, 1.0, 100), island)
    lake = np.where(np.isnan(island), 5, np.nan).astype("float32")
    assert np.isnan(fill_holes(lake, 1.0, 20)[20, 25])
