"""The back ends for a GPU without Triton, run on the CPU against the definition."""

import pytest
import torch

from stereo_plugin.engine.matching.backends import batched_backend, chains
from stereo_plugin.engine.matching.backends.batched_backend import BatchedBackend
from stereo_plugin.engine.matching.backends.graph_backend import GraphBackend
from stereo_plugin.engine.matching.backends.torch_backend import Backend
from stereo_plugin.engine.matching.self_check import Disagreement, check_kernels, check_model

CPU = torch.device("cpu")


def problem(shape, count=8):
    torch.manual_seed(sum(shape))
    penalties = torch.rand(shape[0], 3, *shape[1:]) + torch.tensor([0, 0, 1])[:, None, None]
    return torch.rand(*shape, count), torch.randint(-6, 6, shape, dtype=torch.int32), penalties


def test_batched_kernels_and_gradients_agree_also_in_bands_of_rows(monkeypatch):
    monkeypatch.setattr(batched_backend, "_PRODUCTS_AT_ONCE", 1000)
    check_kernels(BatchedBackend(), CPU, counts=[8, 24])


def test_replayed_kernels_and_gradients_agree(graphs):
    check_kernels(GraphBackend(10**7), CPU, counts=[16])
    assert len(graphs) == 2


def test_a_sweep_is_the_same_to_the_bit_however_long_its_buffer(monkeypatch):
    inputs = problem((4, 3, 21))
    for steps in (1, 4, 32):
        monkeypatch.setattr(chains, "_MOST_STEPS", steps)
        assert BatchedBackend().sweep(*inputs, False).equal(Backend().sweep(*inputs, False))


def test_tiles_of_many_shapes_share_a_graph_and_leave_nothing_in_it(graphs):
    backend = GraphBackend(10**7)
    costs, offset, penalties = problem((2, 40, 20))
    backend.sweep(costs * torch.nan, offset, penalties, False)
    for shape in [(2, 33, 1), (2, 40, 35), (4, 18, 16)]:
        inputs = problem(shape)
        assert backend.sweep(*inputs, False).equal(Backend().sweep(*inputs, False))
    assert len(graphs) == 1


def test_graphs_beyond_the_budget_are_dropped_least_recently_used_first(graphs):
    backend = GraphBackend(2 * chains.StepBuffer(8, 32, CPU).bytes)
    captures = []
    for count in (24, 32, 24, 16, 24, 32):
        backend.sweep(*problem((2, 2, 2), count), False)
        captures.append(len(graphs))
    assert captures == [1, 2, 2, 3, 3, 4]


def test_half_precision_reaches_the_features_and_nothing_after_them():
    class Watched(BatchedBackend):
        def correlate(self, features, offset, count):
            assert features.dtype == torch.float16 and features.is_contiguous()
            return super().correlate(features, offset, count)

        def sweep(self, costs, offset, penalties, vertical):
            assert costs.dtype == penalties.dtype == torch.float32
            return super().sweep(costs, offset, penalties, vertical)

    check_model(Watched(torch.float16), CPU)


def test_the_self_check_finds_a_sweep_that_confuses_rising_and_falling():
    class Confused(Backend):
        def sweep(self, costs, offset, penalties, vertical):
            return super().sweep(costs, offset, penalties[:, [1, 0, 2]], vertical)

    with pytest.raises(Disagreement, match="row sweep"):
        check_kernels(Confused(), CPU)


def test_the_self_check_finds_a_wrong_gradient():
    class Forgetful(BatchedBackend):
        def backpropagate(self, shares, sources):
            super().backpropagate(shares[1:], sources[1:])

    with pytest.raises(Disagreement, match="row sweep"):
        check_kernels(Forgetful(), CPU)


def test_the_self_check_finds_networks_that_give_nan():
    class Overflowing(BatchedBackend):
        def correlate(self, features, offset, count):
            return super().correlate(features * torch.inf, offset, count)

    with pytest.raises(Disagreement, match="disparities"):
        check_model(Overflowing(), CPU)
