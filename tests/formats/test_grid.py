import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.core.grid import Bounds, Grid, Window
from stereo_plugin.engine.formats.library import gdal

offsets, sizes = st.integers(-20, 20), st.integers(1, 25)
windows = st.builds(Window, offsets, offsets, sizes, sizes)
places, cells = st.floats(-6e6, 6e6), st.floats(0.05, 30)


@st.composite
def grids(draw, turns=st.floats(0, 6.3)):  # noqa: B008
    size, turn = draw(cells), draw(turns)
    cos, sin = size * np.cos(turn), size * np.sin(turn)
    return Grid((draw(places), cos, sin, draw(places), sin, -cos), draw(sizes), draw(sizes))


def pixels(window):
    return {
        (window.col + col, window.row + row)
        for col in range(window.width)
        for row in range(window.height)
    }


@given(windows, windows)
def test_intersection_is_the_common_pixels(first, second):
    common = first.intersection(second)
    assert pixels(common) == pixels(first) & pixels(second)
    assert common.is_empty == (not pixels(common))


@given(windows, sizes)
def test_tiles_cover_a_window_once(window, size):
    assert sorted(p for tile in window.tiles(size) for p in pixels(tile)) == sorted(pixels(window))


@given(grids(), offsets, offsets)
def test_pixel_centres_agree_with_gdal_and_round_trip(grid, col, row):
    world = grid.pixel_to_world(col, row)
    expected = gdal.ApplyGeoTransform(grid.transform, col + 0.5, row + 0.5)
    np.testing.assert_allclose(world, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(grid.world_to_pixel(*world), (col, row), atol=1e-6)


@given(grids(st.just(0)), windows)
def test_a_subgrid_is_found_again_from_its_bounds(grid, window):
    assert grid.window_of(grid.subgrid(window).bounds) == window


@given(places, places, st.floats(0.1, 900), st.floats(0.1, 900), cells)
def test_covering_is_snapped_and_tight(left, bottom, width, height, size):
    bounds = Bounds(left, bottom, left + width, bottom + height)
    covered = Grid.covering(bounds, size).bounds
    slack = (np.array(covered) - bounds) * [-1, -1, 1, 1] / size
    assert (slack > -1e-5).all() and (slack < 1).all()
    edges = np.array(covered) / size
    np.testing.assert_allclose(edges, edges.round(), rtol=0, atol=1e-5)


@given(grids(), st.integers(1, 4))
def test_a_downscaled_pixel_lies_amid_its_pixels(grid, factor):
    middle = (factor - 1) / 2
    np.testing.assert_allclose(
        grid.downscaled(factor).pixel_to_world(1, 2),
        grid.pixel_to_world(factor + middle, 2 * factor + middle),
        rtol=0,
        atol=1e-6,
    )
