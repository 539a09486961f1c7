"""Every Triton kernel, run by Triton's interpreter, against the torch form."""

import pytest
import torch
from torch.testing import assert_close

from stereo_plugin.engine.matching.kernels import triton_form
from stereo_plugin.engine.matching.kernels.torch_form import Kernels
from stereo_plugin.engine.matching.kernels.triton_form import MOST_LABELS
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
        monkeypatch.setattr(triton_form, size, 1024)


def problem(shape, count, lowest, scatter):
    torch.manual_seed(count)
    first = lowest + torch.randint(scatter, shape, dtype=torch.int32)
    # As in the model, each direction's prices are a view of a larger tensor.
    jumps = torch.rand(shape[0], 6, *shape[1:])[:, 3:]
    jumps[:, 2] += 1
    return 3 * torch.rand(*shape, count), first, jumps


def outcomes(function, *inputs):
    leaves = [each.clone().requires_grad_() for each in inputs]
    value = function(*leaves)
    weights = torch.randn(value.shape, generator=torch.Generator().manual_seed(0))
    gradients = torch.autograd.grad((value * weights).sum(), leaves, materialize_grads=True)
    return function(*inputs), value, *gradients


@cases
def test_correlation_and_its_gradient(kernels, shape, count, lowest, scatter):
    _, first, _ = problem(shape, count, lowest, scatter)
    features = torch.randn(*shape, 24)
    found, expected = (
        outcomes(lambda f, form=form: form.correlate(f, first, count), features)
        for form in (kernels, Kernels())
    )
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_half_precision_features_with_masked_pixels_give_float32_cosines(kernels):
    _, first, _ = problem((2, 3, 11), 16, -8, 3)
    features = (300 * torch.randn(2, 16, 3, 11)).half().permute(0, 2, 3, 1)  # squares overflow
    features[torch.rand(2, 3, 11) < 0.3] = 0
    assert_close(kernels.correlate(features, first, 16), Kernels().correlate(features, first, 16))


@pytest.mark.parametrize("vertical", [False, True])
@cases
def test_sweep_and_its_gradient(kernels, vertical, shape, count, lowest, scatter):
    costs, first, jumps = problem(shape, count, lowest, scatter)
    found, expected = (
        outcomes(lambda c, j, form=form: form.sweep(c, first, j, vertical), costs, jumps)
        for form in (kernels, Kernels())
    )
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


@cases
def test_costs(kernels, shape, count, lowest, scatter):
    scores, _, planes = problem(shape, count, lowest, scatter)
    inputs = scores, torch.tensor(7.0).expand(shape), count * planes[:, 0], planes[:, 1]
    assert_close(kernels.costs(*inputs), Kernels().costs(*inputs))


@cases
def test_peaks_take_the_first_of_a_tie(kernels, shape, count, lowest, scatter):
    scores, first, _ = problem(shape, count, lowest, scatter)
    beliefs = scores.mul(3).round()
    beliefs[0, 0, 0, 0] = beliefs[1, 0, 0, -1] = -1
    assert_close(kernels.peaks(beliefs, scores, first), Kernels().peaks(beliefs, scores, first))


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_peaks_of_nan_stay_inside_the_window(kernels):
    scores, first, _ = problem((2, 1, 3), 24, 0, 1)
    labels = kernels.peaks(torch.full_like(scores, torch.nan), scores, first).labels
    assert 0 <= labels.min() <= labels.max() < 24


def test_the_self_check_accepts_them(kernels, large_programs):
    check_kernels(kernels, CPU, counts=[16])


def test_a_model_matches_a_pair_with_nodata_as_with_the_torch_form(kernels, large_programs):
    scene = torch.rand(15, 35, generator=torch.Generator().manual_seed(0))
    left, right = scene[:, 4:].clone(), scene[:, :-4]
    left[:6, :9] = torch.nan
    found, expected = (
        Matcher(read_model("fast").model, CPU, form).match(left, right, (-9, 3), threshold=0)
        for form in (kernels, Kernels())
    )
    assert found.disparity.nanmedian() == pytest.approx(-4, abs=0.5)
    assert_close(found, expected, atol=0.01, rtol=0, equal_nan=True)
