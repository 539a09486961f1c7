"""What the CPU puts in place of the networks' steps, against their definitions in torch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.matching import features, layers, refinement
from stereo_plugin.engine.matching.backends.numba_backend import NumbaBackend

shapes = st.tuples(st.integers(1, 2), st.integers(1, 21), st.integers(1, 61))


@torch.no_grad()
def assert_replaced_alike(step, *arguments):
    expected = step(*arguments)
    with NumbaBackend().networks(1):
        found = step(*arguments)
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-4)


def maps(shape, channels, scale=1):
    views, height, width = shape
    return torch.randn(views, scale * height, scale * width, channels).permute(0, 3, 1, 2)


@pytest.mark.parametrize(("size", "dilation"), [(1, 1), (3, 1), (3, 3), (4, 1)])
@given(
    shape=shapes,
    inputs=st.sampled_from([3, 16, 24, 48]),
    outputs=st.sampled_from([8, 16, 24, 48, 64]),
    adds=st.booleans(),
    relu=st.booleans(),
    planar=st.booleans(),
)
def test_convolution(size, dilation, shape, inputs, outputs, adds, relu, planar):
    torch.manual_seed(0)
    layer = layers.convolution(inputs, outputs, size, dilation)
    torch.nn.init.normal_(layer.bias)
    hidden, plus = maps(shape, inputs, 2 - size % 2), maps(shape, outputs) if adds else None
    hidden = hidden.contiguous() if planar else hidden
    assert_replaced_alike(layers.convolve, layer, hidden, plus, relu)


@given(shape=shapes)
def test_adding_an_enlarged_map(shape):
    assert_replaced_alike(layers.add_doubled, maps(shape, 24, 2), maps(shape, 24))


@given(shape=shapes)
def test_input_channels_with_nodata(shape):
    torch.manual_seed(0)
    images = maps(shape, 1, 4)[:, 0].repeat(1, 3, 3)
    images[images > 1] = torch.nan
    assert_replaced_alike(features.block_means, images)
    assert_replaced_alike(features.input_channels, images, features.local_statistics(images))


@given(shape=shapes, reach=st.integers(1, 8), sharpness=st.sampled_from([1, 100]))
def test_mixing_disparities(shape, reach, sharpness):
    torch.manual_seed(0)
    disparity = 3 * torch.randn(shape)
    assert_replaced_alike(refinement.blended, disparity, sharpness * maps(shape, 10), reach)
    assert_replaced_alike(refinement.enlarged, disparity, sharpness * maps(shape, 16))
