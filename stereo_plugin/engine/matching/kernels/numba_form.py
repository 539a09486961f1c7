"""The kernels for the CPU, as differentiable torch operations."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from . import numba_sweeps, numba_volumes
from .torch_form import Kernels, Peak, picked

# Sharing torch's OpenMP threads keeps two pools from spinning against each other.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Correlate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, first: Tensor, count: int) -> Tensor:
        context.save_for_backward(features, first)
        scores = features.new_empty((*first.shape, count))
        numba_volumes.correlate(_array(features), _array(first), scores.numpy())
        return scores

    @staticmethod
    def backward(context: Any, by_score: Tensor) -> tuple[Tensor, None, None]:
        features, first = context.saved_tensors
        by_feature = features.new_zeros(features.shape)
        numba_volumes.correlate_gradient(*map(_array, (features, first, by_score, by_feature)))
        return by_feature, None, None


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, costs: Tensor, first: Tensor, jumps: Tensor, vertical: bool
    ) -> Tensor:
        context.save_for_backward(costs, first, jumps)
        context.vertical = vertical
        marginals = costs.new_empty(costs.shape)
        numba_sweeps.sweep(_array(costs), _array(first), _array(jumps), vertical, marginals.numpy())
        return marginals

    @staticmethod
    def backward(context: Any, by_marginal: Tensor) -> tuple[Tensor, None, Tensor, None]:
        costs, first, jumps = context.saved_tensors
        by_cost = by_marginal.clone(memory_format=torch.contiguous_format)
        by_jump = jumps.new_zeros(jumps.shape)
        numba_sweeps.sweep_gradient(
            _array(costs),
            _array(first),
            _array(jumps),
            context.vertical,
            *map(_array, (by_marginal, by_cost, by_jump)),
        )
        return by_cost, None, by_jump, None


class NumbaKernels(Kernels):
    name = "numba"

    def correlate(self, features: Tensor, first: Tensor, count: int) -> Tensor:
        return _Correlate.apply(features, first, count)

    def costs(self, scores: Tensor, gain: Tensor, centre: Tensor, pull: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return super().costs(scores, gain, centre, pull)
        costs = torch.empty_like(scores)
        numba_volumes.costs(*(_array(part).ravel() for part in (scores, gain, centre, pull, costs)))
        return costs

    def sweep(self, costs: Tensor, first: Tensor, jumps: Tensor, vertical: bool) -> Tensor:
        return _Sweep.apply(costs, first, jumps, vertical)

    def peaks(self, beliefs: Tensor, scores: Tensor, first: Tensor) -> Peak:
        planes = beliefs.new_empty((3, len(first), 4, *first.shape[1:]))
        numba_volumes.peaks(*map(_array, (beliefs, scores, first, planes)))
        if not beliefs.requires_grad:
            return Peak(*planes)
        indices = (planes[0] - first[:, None]).long()
        return Peak(planes[0], picked(beliefs, indices), picked(scores, indices))
