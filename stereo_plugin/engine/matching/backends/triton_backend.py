"""The CUDA back end: Triton kernels as differentiable torch operations."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from . import triton_volumes
from .graph_backend import GraphBackend
from .torch_backend import LABEL_BLOCK, Peak, picked, unit_length
from .triton_sweeps import add_gradients, add_messages

MOST_LABELS = 512  # a wider window does not fit a warp's registers, and is left to torch
_WARP = 32  # threads. A sweep's program is one warp, so that its steps need no barrier
_CORRELATED_PIXELS, _COSTED_PIXELS, _PEAK_CELLS = 32, 128, 2048  # in one program


class TritonBackend(GraphBackend):
    name = "triton"

    def correlate(self, features: Tensor, offset: Tensor, count: int) -> Tensor:
        if features.requires_grad:
            features = unit_length(features.float())
        return _TritonCorrelation.apply(features.contiguous(), offset.contiguous(), count)

    def costs(self, scores: Tensor, gain: Tensor, centre: Tensor, prior_weight: Tensor) -> Tensor:
        if _needs_gradient(scores, gain, centre, prior_weight):
            return super().costs(scores, gain, centre, prior_weight)
        costs, pixels = scores.new_empty(scores.shape), gain.numel()
        octets = scores.shape[-1] // LABEL_BLOCK
        inputs = (each.contiguous() for each in (scores, gain, centre, prior_weight))
        triton_volumes.costs[(cdiv(pixels, _COSTED_PIXELS) * octets,)](
            *inputs, costs, pixels, octets, _COSTED_PIXELS
        )
        return costs

    def sweep(self, costs: Tensor, offset: Tensor, penalties: Tensor, vertical: bool) -> Tensor:
        if costs.shape[-1] > MOST_LABELS:
            return super().sweep(costs, offset, penalties, vertical)
        inputs = (each.contiguous() for each in (costs, offset, penalties))
        return _TritonSweep.apply(*inputs, vertical)

    def peaks(self, beliefs: Tensor, scores: Tensor, offset: Tensor) -> Peak:
        views, height, width, count = beliefs.shape
        if count > MOST_LABELS:
            return super().peaks(beliefs, scores, offset)
        peak = Peak(*(beliefs.new_empty((views, 4, height, width)) for _ in Peak._fields))
        labels = _chain_block(count)[1]
        inputs = (each.contiguous() for each in (beliefs, scores, offset))
        sizes = offset.numel(), height * width, count // LABEL_BLOCK
        triton_volumes.peaks[(cdiv(offset.numel(), _PEAK_CELLS // labels),)](
            *inputs, *peak, *sizes, _PEAK_CELLS // labels, labels
        )
        if not _needs_gradient(beliefs, scores):
            return peak
        indices = (peak.labels - offset[:, None]).long()
        return Peak(peak.labels, picked(beliefs, indices), picked(scores, indices))


class _TritonCorrelation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, offset: Tensor, count: int) -> Tensor:
        context.save_for_backward(features, offset)
        scores = features.new_empty((*offset.shape, count), dtype=torch.float32)
        _over_partners(triton_volumes.correlate, features, offset, scores)
        return scores

    @staticmethod
    def backward(context: Any, by_score: Tensor) -> tuple[Tensor, None, None]:
        features, offset = context.saved_tensors
        by_feature = torch.zeros_like(features)
        kernel = triton_volumes.correlate_gradient
        _over_partners(kernel, features, offset, by_score.contiguous(), by_feature)
        return by_feature, None, None


class _TritonSweep(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, costs: Tensor, offset: Tensor, penalties: Tensor, vertical: bool
    ) -> Tensor:
        context.save_for_backward(costs, offset, penalties)
        context.vertical = vertical
        marginals = torch.empty_like(costs)
        for way, known in ((1, costs), (-1, marginals)):
            _along_chains(add_messages, vertical, way, costs, offset, penalties, known, marginals)
        return marginals

    @staticmethod
    def backward(context: Any, by_marginal: Tensor) -> tuple[Tensor, None, Tensor, None]:
        (costs, offset, penalties), vertical = context.saved_tensors, context.vertical
        by_marginal, senders = by_marginal.contiguous(), torch.empty_like(costs)
        gradients = by_marginal, by_marginal.clone(), torch.zeros_like(penalties)
        for way in (1, -1):
            _along_chains(add_messages, vertical, way, costs, offset, penalties, costs, senders)
            _along_chains(add_gradients, vertical, way, senders, offset, penalties, *gradients)
        return gradients[1], None, gradients[2], None


def _over_partners(kernel: Any, features: Tensor, offset: Tensor, *volumes: Tensor) -> None:
    pixels, octets = offset.numel(), volumes[0].shape[-1] // LABEL_BLOCK
    views, height, width, channels = features.shape
    sizes = pixels, views // 2 * height * width, width, octets
    kernel[(cdiv(pixels, _CORRELATED_PIXELS) * octets,)](
        features, offset, *volumes, *sizes, channels, _CORRELATED_PIXELS
    )


def _along_chains(kernel: Any, vertical: bool, way: int, *tensors: Tensor) -> None:
    views, height, width, count = tensors[0].shape
    walk = (width, height, 1, width) if vertical else (height, width, width, 1)
    chains, block = views * walk[0], _chain_block(count)
    sizes = chains, *walk, height * width, count // LABEL_BLOCK, way
    kernel[(cdiv(chains, block[0]),)](*tensors, *sizes, *block, num_warps=1)


def _chain_block(count: int) -> tuple[int, int]:
    """The chains and the labels that one warp holds."""
    labels = max(next_power_of_2(count), 16)
    return max(_WARP // labels, 1), labels


def _needs_gradient(*inputs: Tensor) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
