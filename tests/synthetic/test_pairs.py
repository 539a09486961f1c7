import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from stereo_plugin.engine.synthetic.pairs import aerial_pair, clutter_pair

SHAPE = (128, 256)
both_generators = pytest.mark.parametrize("generate", [aerial_pair, clutter_pair])


def mismatch(pair, view, error):
    """The typical difference in gradient between a view and the other one warped onto it."""
    rows, columns = np.indices(SHAPE)
    partner = columns + (2 * view - 1) * (pair.disparity[view] + error)
    warped = map_coordinates(pair.images[1 - view], [rows, partner], order=1)
    return np.median(np.abs(np.gradient(warped - pair.images[view], axis=1))[pair.visible[view]])


@both_generators
def test_true_disparities_warp_better_than_ones_a_third_of_a_pixel_off(generate):
    pairs = [generate(seed, SHAPE) for seed in range(4)]
    for view in (0, 1):
        less, true, more = (sum(mismatch(p, view, e) for p in pairs) for e in (-0.33, 0, 0.33))
        assert true < min(less, more)


@both_generators
def test_a_seed_fixes_the_pair_and_photographs_change_its_look(generate):
    photographs = [np.random.default_rng(0).random((100, 300), np.float32)]
    first, again = generate(7, SHAPE, photographs), generate(7, SHAPE, photographs)
    assert np.array_equal(first.images, again.images)
    assert not np.array_equal(first.images, generate(7, SHAPE).images)
    assert np.isfinite(first.disparity).all()
    assert 0 <= first.images.min() < first.images.max() <= 1


@both_generators
def test_points_behind_nearer_ones_are_hidden(generate):
    pair = generate(2, SHAPE)
    rows, columns = np.indices(SHAPE)
    partner = columns - pair.disparity[0]
    beside = [side(partner).clip(0, SHAPE[1] - 1).astype(int) for side in (np.floor, np.ceil)]
    covered = np.minimum(*(pair.disparity[1][rows, at] for at in beside)) > pair.disparity[0] + 3
    assert covered.any()
    assert not pair.visible[0][covered].any()
