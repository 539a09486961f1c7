import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.engine.geometry.parallax_axis import parallax_axis
from stereo_plugin.engine.orientation.lidar.chequerboard import Chequerboard, ReferenceSites
from stereo_plugin.engine.orientation.lidar.ground import grid_ground


def on_a_slope(xy):
    return np.column_stack([xy, 100 + xy @ [0.2, -0.1]])


@given(st.floats(0, 2 * np.pi))
def test_the_parallax_line_is_found_among_level_and_wrong_ties(angle):
    rng, true = np.random.default_rng(0), np.array([np.cos(angle), np.sin(angle)])
    shifts = [rng.uniform(3, 30, (40, 1)) * true, np.zeros((300, 2)), rng.uniform(-30, 30, (15, 2))]
    axis = parallax_axis(np.concatenate(shifts) + rng.normal(0, 0.2, (355, 2)))
    assert abs(axis @ true) > np.cos(np.radians(0.5))


@pytest.mark.parametrize("reach", [1, 30])
def test_level_or_scattered_ties_have_no_line(reach):
    assert parallax_axis(np.random.default_rng(0).uniform(-reach, reach, (300, 2))) is None


def test_ground_is_bridged_under_a_roof_but_not_invented_beyond_the_tile():
    xy = np.random.default_rng(0).uniform(0, 80, (30_000, 2))
    grid = Grid.covering(Bounds(0, 0, 160, 80), 1.0)
    heights = grid_ground(grid, [on_a_slope(xy[np.abs(xy - 40).max(axis=1) > 18])], widest_gap=60)
    true = on_a_slope(np.dstack(grid.centres()).reshape(-1, 2))[:, 2].reshape(grid.shape)
    assert np.abs(heights - true)[25:55, 25:55].max() < 0.1
    assert np.isnan(heights[:, 100:]).all()


@given(st.tuples(st.integers(-9999, 9999), st.integers(-9999, 9999)))
def test_the_fit_sees_no_point_outside_the_recorded_blocks(site):
    board = Chequerboard(cell=0.27, block_cells=8)
    grid = Grid.covering(Bounds(*board.centre(site), *board.centre(site)).padded(6), 0.2701)
    grid = grid.shifted(0.00003, 0.00007)  # off the blocks' edges
    points = on_a_slope(np.dstack(grid.centres()).reshape(-1, 2))
    recorded = Polygons.from_rings(board.black_outlines(site)).mask(grid).ravel()
    everything, only = (
        ReferenceSites.gather(board, [site], [p]) for p in (points, points[recorded])
    )
    assert everything.known.any()
    assert np.array_equal(everything.heights, only.heights)
