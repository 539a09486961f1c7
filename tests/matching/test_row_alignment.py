import numpy as np
import pytest
import torch
from scipy import ndimage

from stereo_plugin.engine.matching.matcher import Matcher

SEARCH = (0, 24)


def scene(seed=0):
    noise = np.random.default_rng(seed).standard_normal((160, 300), np.float32)
    return sum(scale * ndimage.gaussian_filter(noise, scale) for scale in (1.2, 3))


def right_view(lower_by):
    """Of a sloping plane, with its rows lowered by a function of the column."""
    rows, columns = np.indices(scene().shape)
    places = rows - lower_by(columns), columns + 8 + rows / 20
    return torch.from_numpy(ndimage.map_coordinates(scene(), places, mode="mirror"))


@pytest.fixture(scope="module")
def matcher():
    return Matcher.load("fast", "cpu")


@pytest.mark.parametrize("lower_by", [lambda x: 0.4, lambda x: -1.3, lambda x: (x - 150) / 150])
def test_a_shift_or_a_twist_across_the_rows_is_removed(matcher, lower_by):
    given, truth = right_view(lower_by), right_view(lambda x: 0)
    aligned = matcher.align_rows(torch.from_numpy(scene()), given, SEARCH)
    before, after = ((each - truth)[4:-4].std() for each in (given, aligned))
    assert after < 0.15 * before


def test_an_aligned_an_unrelated_or_a_tiny_image_is_left_as_it_is(matcher):
    left = torch.from_numpy(scene())
    for right in (right_view(lambda x: 0), torch.from_numpy(scene(1)), left[:20, :9]):
        assert matcher.align_rows(left[: len(right), : right.shape[1]], right, SEARCH) is right
