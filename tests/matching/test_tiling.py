import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stereo_plugin.engine.matching.network import ALIGNMENT
from stereo_plugin.engine.matching.tiling import plan_tiles


@settings(max_examples=200)
@given(
    height=st.integers(1, 1500),
    width=st.integers(1, 2500),
    lowest=st.integers(-400, 400),
    span=st.integers(0, 500),
    most_pixels=st.integers(50_000, 900_000),
)
def test_cores_cover_the_image_once_and_find_all_their_partners(
    height, width, lowest, span, most_pixels
):
    covered = np.zeros((height, width), np.uint8)
    for tile in plan_tiles((height, width), (lowest, lowest + span), most_pixels, 64):
        rows, columns = tile.core
        covered[tile.core] += 1
        assert tile.rows.start <= rows.start < rows.stop <= tile.rows.stop
        assert tile.left_columns.start <= columns.start < columns.stop <= tile.left_columns.stop
        partners = range(max(columns.start - lowest - span, 0), min(columns.stop - lowest, width))
        if partners:
            assert tile.right_columns.start <= partners[0] <= partners[-1] < tile.right_columns.stop
        for cut in (tile.rows, tile.left_columns, tile.right_columns):
            assert cut.start % ALIGNMENT == cut.stop % ALIGNMENT == 0
    assert (covered == 1).all()


def test_tiles_of_a_large_pair_keep_to_their_size():
    for tile in plan_tiles((5000, 6000), (0, 128), 10**6, 64):
        assert np.empty((5008, 6000), bool)[tile.rows, tile.left_columns].size <= 10**6
