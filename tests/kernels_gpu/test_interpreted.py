"""Every Triton kernel, run by Triton's interpreter, against the torch back end."""

import pytest
import torch
from torch.testing import assert_close

from stereo_plugin.engine.matching.backends import triton_backend
from stereo_plugin.engine.matching.backends.torch_backend import Backend
from stereo_plugin.engine.matching.backends.triton_backend import MOST_LABELS
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import read_model
from stereo_plugin.engine.matching.self_check import check_kernels

CPU = torch.device("cpu")
# Views, rows, columns; labels; the lowest window; how far windows scatter.
cases = pytest.mark.parametrize(
    ("shape", "count", "lowest", "scatter"),
    [
        ((2, 1, 1), 8, -3, 1),
        ((2, 3, 7), 8, 2, 1),
        ((4, 3, 5), 16, -9, 4),
        ((2, 2, 9), 24, -30, 60),
        ((2, 3, 3), 40, -41, 3),
        ((2, 2, 3), 136, -70, 9),
        ((2, 1, 3), MOST_LABELS + 8, -200, 3),
    ],
)


@pytest.fixture
def large_programs(monkeypatch):
    """The interpreter's time goes by the number of programs, not by their size."""
    for size in ("_WARP", "_CORRELATED_PIXELS", "_COSTED_PIXELS"):
        monkeypatch.setattr(triton_backend, size, 1024)


def problem(shape, count, lowest, scatter):
    torch.manual_seed(count)
    offset = lowest + torch.randint(scatter, shape, dtype=torch.int32)
    # As in the model, each direction's penalties are a view of a larger tensor.
    penalties = torch.rand(shape[0], 6, *shape[1:])[:, 3:]
    penalties[:, 2] += 1
    return 3 * torch.rand(*shape, count), offset, penalties


def outcomes(function, *inputs):
    leaves = [each.clone().requires_grad_() for each in inputs]
    value = function(*leaves)
    weights = torch.randn(value.shape, generator=torch.Generator().manual_seed(0))
    gradients = torch.autograd.grad((value * weights).sum(), leaves, materialize_grads=True)
    return function(*inputs), value, *gradients


@pytest.mark.parametrize("sides", [1, 2])
@cases
def test_correlation_and_its_gradient(backend, sides, shape, count, lowest, scatter):
    offset = problem(shape, count, lowest, scatter)[1][: sides * shape[0] // 2]
    features = torch.randn(*shape, 24)
    found, expected = (
        outcomes(lambda f, each=each: each.correlate(f, offset, count), features)
        for each in (backend, Backend())
    )
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_half_precision_features_with_masked_pixels_give_float32_cosines(backend):
    _, offset, _ = problem((2, 3, 11), 16, -8, 3)
    features = (300 * torch.randn(2, 16, 3, 11)).half().permute(0, 2, 3, 1)  # squares overflow
    features[torch.rand(2, 3, 11) < 0.3] = 0
    assert_close(backend.correlate(features, offset, 16), Backend().correlate(features, offset, 16))


@pytest.mark.parametrize("vertical", [False, True])
@cases
def test_sweep_and_its_gradient(backend, vertical, shape, count, lowest, scatter):
    costs, offset, penalties = problem(shape, count, lowest, scatter)
    found, expected = (
        outcomes(lambda c, j, each=each: each.sweep(c, offset, j, vertical), costs, penalties)
        for each in (backend, Backend())
    )
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


@cases
def test_costs(backend, shape, count, lowest, scatter):
    scores, _, planes = problem(shape, count, lowest, scatter)
    inputs = scores, torch.tensor(7.0).expand(shape), count * planes[:, 0], planes[:, 1]
    assert_close(backend.costs(*inputs), Backend().costs(*inputs))


@cases
def test_peaks_take_the_first_of_a_tie(backend, shape, count, lowest, scatter):
    scores, offset, _ = problem(shape, count, lowest, scatter)
    beliefs = scores.mul(3).round()
    beliefs[0, 0, 0, 0] = beliefs[1, 0, 0, -1] = -1
    assert_close(backend.peaks(beliefs, scores, offset), Backend().peaks(beliefs, scores, offset))


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_peaks_of_nan_stay_inside_the_window(backend):
    scores, offset, _ = problem((2, 1, 3), 24, 0, 1)
    labels = backend.peaks(torch.full_like(scores, torch.nan), scores, offset).labels
    assert 0 <= labels.min() <= labels.max() < 24


def test_the_self_check_accepts_them(backend, large_programs):
    check_kernels(backend, CPU, counts=[16])


def test_a_model_matches_a_pair_with_nodata_as_with_the_torch_form(backend, large_programs):
    scene = torch.rand(15, 35, generator=torch.Generator().manual_seed(0))
    left, right = scene[:, 4:].clone(), scene[:, :-4]
    left[:6, :9] = torch.nan
    found, expected = (
        Matcher(read_model("fast").model, CPU, each).match(left, right, (-9, 3), threshold=0)
        for each in (backend, Backend())
    )
    assert found.disparity.nanmedian() == pytest.approx(-4, abs=0.5)
    assert_close(found, expected, atol=0.01, rtol=0, equal_nan=True)
