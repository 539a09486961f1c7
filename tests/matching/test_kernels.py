"""The torch kernels against brute force, and the numba kernels against the torch ones."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.matching.backends.numba_backend import NumbaBackend
from stereo_plugin.engine.matching.backends.torch_backend import Backend

both_backends = pytest.mark.parametrize(
    "backend", [Backend(), NumbaBackend()], ids=lambda k: k.name
)
cases = given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.sampled_from([2, 4]), st.integers(2, 9), st.integers(2, 37)),
    count=st.sampled_from([8, 16, 40]),
    spread=st.sampled_from([0, 2, 40]),
)


def random_crf(seed, shape, count, spread):
    torch.manual_seed(seed)
    offset = torch.randint(-spread - 3, spread - 2, shape, dtype=torch.int32)
    penalties = torch.rand(shape[0], 3, *shape[1:])
    penalties[:, 2] += penalties[:, :2].amax(1)
    return 3 * torch.rand(*shape, count), offset, penalties


def value_and_gradients(function, *inputs):
    leaves = [each.clone().requires_grad_() for each in inputs]
    value = function(*leaves)
    weights = torch.randn(value.shape, generator=torch.Generator().manual_seed(0))
    return value, *torch.autograd.grad((value * weights).sum(), leaves)


@both_backends
@pytest.mark.parametrize("vertical", [False, True])
@given(seed=st.integers(0, 999), spread=st.sampled_from([0, 2, 9]))
def test_a_sweep_gives_a_chains_exact_min_marginals(backend, vertical, seed, spread):
    costs, offset, penalties = random_crf(seed, (1, 4, 1) if vertical else (1, 1, 4), 8, spread)
    labellings = torch.tensor(list(itertools.product(range(8), repeat=4)))
    energies = costs.view(4, 8)[torch.arange(4), labellings].sum(1)
    steps = (labellings + offset.view(4)).diff(dim=1)
    rise, fall, jump = penalties.view(3, 4)[:, :3]
    energies += ((steps == 1) * rise + (steps == -1) * fall + (steps.abs() > 1) * jump).sum(1)
    truth = torch.tensor(
        [[energies[labellings[:, i] == k].min() for k in range(8)] for i in range(4)]
    )

    found = backend.sweep(costs, offset, penalties, vertical).view(4, 8)

    torch.testing.assert_close(found - found.amin(1, keepdim=True), truth - energies.min())


@both_backends
def test_correlation_looks_left_from_the_left_view_and_right_from_the_right(backend):
    torch.manual_seed(0)
    features = torch.randn(2, 1, 12, 8)
    scores = backend.correlate(features, torch.full((2, 1, 12), -2, dtype=torch.int32), 8)
    for view, x, label in itertools.product(range(2), range(12), range(8)):
        partner = x + (label - 2) * (1 if view else -1)
        other = features[1 - view, 0, partner] if 0 <= partner < 12 else torch.zeros(8)
        truth = torch.cosine_similarity(features[view, 0, x], other, 0)
        assert scores[view, 0, x, label] == pytest.approx(float(truth), abs=1e-5)


@pytest.mark.parametrize("sides", [1, 2])
@cases
def test_numba_correlation_and_its_gradient_agree_with_torch(sides, seed, shape, count, spread):
    offset = random_crf(seed, shape, count, spread)[1][: sides * shape[0] // 2]
    features = torch.randn(*shape, 16)
    results = [
        value_and_gradients(lambda f, each=each: each.correlate(f, offset, count), features)
        for each in (NumbaBackend(), Backend())
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("vertical", [False, True])
@cases
def test_numba_sweep_and_its_gradient_agree_with_torch(vertical, seed, shape, count, spread):
    costs, offset, penalties = random_crf(seed, shape, count, spread)
    results = [
        value_and_gradients(
            lambda c, j, each=each: each.sweep(c, offset, j, vertical), costs, penalties
        )
        for each in (NumbaBackend(), Backend())
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@cases
def test_numba_peaks_agree_with_torch_also_on_ties(seed, shape, count, spread):
    scores, offset, _ = random_crf(seed, shape, count, spread)
    inputs = scores.mul(3).round(), scores, offset
    torch.testing.assert_close(NumbaBackend().peaks(*inputs), Backend().peaks(*inputs))


@cases
def test_numba_costs_agree_with_torch(seed, shape, count, spread):
    scores, _, weights = random_crf(seed, shape, count, spread)
    inputs = scores, *(4 * weights).unbind(1)
    with torch.no_grad():
        torch.testing.assert_close(NumbaBackend().costs(*inputs), Backend().costs(*inputs))
