"""The CPU back end: numba kernels as differentiable torch operations."""

from contextlib import AbstractContextManager
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from ..replaceable import replaced
from . import numba_sweeps, numba_volumes
from .numba_layers import REPLACEMENTS
from .torch_backend import Backend, Peak, picked

# Sharing torch's OpenMP threads keeps two pools from spinning against each other.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _NumbaCorrelation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, offset: Tensor, count: int) -> Tensor:
        context.save_for_backward(features, offset)
        scores = features.new_empty((*offset.shape, count))
        numba_volumes.correlate(_array(features), _array(offset), scores.numpy())
        return scores

    @staticmethod
    def backward(context: Any, by_score: Tensor) -> tuple[Tensor, None, None]:
        features, offset = context.saved_tensors
        by_feature = features.new_zeros(features.shape)
        numba_volumes.correlate_gradient(*map(_array, (features, offset, by_score, by_feature)))
        return by_feature, None, None


class _NumbaSweep(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, costs: Tensor, offset: Tensor, penalties: Tensor, vertical: bool
    ) -> Tensor:
        context.save_for_backward(costs, offset, penalties)
        context.vertical = vertical
        marginals = costs.new_empty(costs.shape)
        inputs = _array(costs), _array(offset), _array(penalties)
        numba_sweeps.sweep(*inputs, vertical, marginals.numpy())
        return marginals

    @staticmethod
    def backward(context: Any, by_marginal: Tensor) -> tuple[Tensor, None, Tensor, None]:
        costs, offset, penalties = context.saved_tensors
        by_cost = by_marginal.clone(memory_format=torch.contiguous_format)
        by_penalty = penalties.new_zeros(penalties.shape)
        inputs = _array(costs), _array(offset), _array(penalties)
        gradients = _array(by_marginal), _array(by_cost), _array(by_penalty)
        numba_sweeps.sweep_gradient(*inputs, context.vertical, *gradients)
        return by_cost, None, by_penalty, None


class NumbaBackend(Backend):
    name = "numba"

    def networks(self, tiles: int) -> AbstractContextManager[None]:
        return replaced(REPLACEMENTS)

    def correlate(self, features: Tensor, offset: Tensor, count: int) -> Tensor:
        return _NumbaCorrelation.apply(features, offset, count)

    def costs(self, scores: Tensor, gain: Tensor, centre: Tensor, prior_weight: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return super().costs(scores, gain, centre, prior_weight)
        costs = torch.empty_like(scores)
        arrays = scores, gain, centre, prior_weight, costs
        numba_volumes.costs(*(_array(each).ravel() for each in arrays))
        return costs

    def sweep(self, costs: Tensor, offset: Tensor, penalties: Tensor, vertical: bool) -> Tensor:
        return _NumbaSweep.apply(costs, offset, penalties, vertical)

    def peaks(self, beliefs: Tensor, scores: Tensor, offset: Tensor) -> Peak:
        planes = beliefs.new_empty((3, len(offset), 4, *offset.shape[1:]))
        numba_volumes.peaks(*map(_array, (beliefs, scores, offset, planes)))
        if not beliefs.requires_grad:
            return Peak(*planes)
        indices = (planes[0] - offset[:, None]).long()
        return Peak(planes[0], picked(beliefs, indices), picked(scores, indices))
