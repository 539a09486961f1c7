"""The forms for a GPU without Triton, run on the CPU against the definition."""

import pytest
import torch

from stereo_plugin.engine.matching.kernels import batched_form, chains
from stereo_plugin.engine.matching.kernels.batched_form import BatchedKernels
from stereo_plugin.engine.matching.kernels.graph_form import GraphKernels
from stereo_plugin.engine.matching.kernels.torch_form import Kernels
from stereo_plugin.engine.matching.self_check import Disagreement, check_kernels, check_model

CPU = torch.device("cpu")


def problem(shape, count=8):
    torch.manual_seed(sum(shape))
    jumps = torch.rand(shape[0], 3, *shape[1:]) + torch.tensor([0, 0, 1])[:, None, None]
    return torch.rand(*shape, count), torch.randint(-6, 6, shape, dtype=torch.int32), jumps


def test_batched_kernels_and_gradients_agree_also_in_bands_of_rows(monkeypatch):
    monkeypatch.setattr(batched_form, "_PRODUCTS_AT_ONCE", 1000)
    check_kernels(BatchedKernels(), CPU, counts=[8, 24])


def test_replayed_kernels_and_gradients_agree(graphs):
    check_kernels(GraphKernels(10**7), CPU, counts=[16])
    assert len(graphs) == 2


def test_a_sweep_is_the_same_to_the_bit_however_long_its_stretches(monkeypatch):
    inputs = problem((4, 3, 21))
    for steps in (1, 4, 32):
        monkeypatch.setattr(chains, "_LONGEST_STRETCH", steps)
        assert BatchedKernels().sweep(*inputs, False).equal(Kernels().sweep(*inputs, False))


def test_tiles_of_many_shapes_share_a_graph_and_leave_nothing_in_it(graphs):
    kernels = GraphKernels(10**7)
    costs, first, jumps = problem((2, 40, 20))
    kernels.sweep(costs * torch.nan, first, jumps, False)
    for shape in [(2, 33, 1), (2, 40, 35), (4, 18, 16)]:
        inputs = problem(shape)
        assert kernels.sweep(*inputs, False).equal(Kernels().sweep(*inputs, False))
    assert len(graphs) == 1


def test_graphs_beyond_the_budget_are_dropped_least_recently_used_first(graphs):
    kernels = GraphKernels(2 * chains.Stretch(8, 32, CPU).bytes)
    captures = []
    for count in (24, 32, 24, 16, 24, 32):
        kernels.sweep(*problem((2, 2, 2), count), False)
        captures.append(len(graphs))
    assert captures == [1, 2, 2, 3, 3, 4]


def test_half_precision_reaches_the_features_and_nothing_after_them():
    class Watched(BatchedKernels):
        def correlate(self, features, first, count):
            assert features.dtype == torch.float16 and features.is_contiguous()
            return super().correlate(features, first, count)

        def sweep(self, costs, first, jumps, vertical):
            assert costs.dtype == jumps.dtype == torch.float32
            return super().sweep(costs, first, jumps, vertical)

    check_model(Watched(torch.float16), CPU)


def test_the_self_check_finds_a_sweep_that_confuses_rising_and_falling():
    class Confused(Kernels):
        def sweep(self, costs, first, jumps, vertical):
            return super().sweep(costs, first, jumps[:, [1, 0, 2]], vertical)

    with pytest.raises(Disagreement, match="row sweep"):
        check_kernels(Confused(), CPU)


def test_the_self_check_finds_a_wrong_gradient():
    class Forgetful(BatchedKernels):
        def hand_down(self, shares, sources):
            super().hand_down(shares[1:], sources[1:])

    with pytest.raises(Disagreement, match="row sweep"):
        check_kernels(Forgetful(), CPU)


def test_the_self_check_finds_networks_that_give_nan():
    class Overflowing(BatchedKernels):
        def correlate(self, features, first, count):
            return super().correlate(features * torch.inf, first, count)

    with pytest.raises(Disagreement, match="disparities"):
        check_model(Overflowing(), CPU)
