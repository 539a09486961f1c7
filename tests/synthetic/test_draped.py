"""Draped pairs, against the one thing that their disparities claim."""

import numpy as np
import pytest
from scipy import ndimage

from stereo_plugin.engine.synthetic.draped import draped_pair

SHAPE = (64, 160)


def mismatch(pair, view, error):
    """Of the fine detail, between one view and the other warped by disparities `error` px off."""
    rows, columns = np.indices(SHAPE)
    partners = columns + (2 * view - 1) * (pair.disparity[view] + error)
    warped = ndimage.map_coordinates(pair.images[1 - view], [rows, partners], mode="nearest")
    difference = warped - pair.images[view]
    return np.median(abs(difference - ndimage.uniform_filter(difference, 5))[pair.visible[view]])


@pytest.mark.parametrize("has_heights", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_disparities_lead_to_the_same_ground_within_a_quarter_pixel(seed, has_heights):
    noise = np.random.default_rng(seed).random((200, 200), np.float32)
    photograph = ndimage.gaussian_filter(noise, 1.5)[..., None].repeat(3, 2)
    blocks = 30 * np.kron(noise[:5, :5], np.ones((40, 40), np.float32))
    pair = draped_pair(seed, SHAPE, photograph, blocks if has_heights else None)
    assert np.isfinite(pair.disparity).all() and np.ptp(pair.disparity) > 2
    assert 0.5 < pair.visible.mean() < 1
    for view in (0, 1):
        assert mismatch(pair, view, 0) < min(mismatch(pair, view, e) for e in (-0.25, 0.25))
