"""The torch form rearranged for a GPU: few, large operations, and none that waits for the host."""

from contextlib import AbstractContextManager
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..precision import tile_by_tile
from . import chains
from .torch_form import Kernels, partner_columns, unit_length

_PRODUCTS_AT_ONCE = 2**25


class BatchedKernels(Kernels):
    """Runs on any device. Faster forms replace its two serial loops, or whole kernels."""

    def __init__(self, precision: torch.dtype = torch.float32) -> None:
        self.precision = precision

    def networks(self, tiles: int) -> AbstractContextManager[None]:
        return tile_by_tile(self.precision, tiles)

    def correlate(self, features: Tensor, first: Tensor, count: int) -> Tensor:
        """One matrix product of each left row with its right row serves both views."""
        views, height, width, channels = features.shape
        if width > 8 * count * channels:  # then going label by label moves less data
            return super().correlate(features, first, count)
        unit = functional.pad(unit_length(features.float()), (0, 0, 1, 1))
        starts = partner_columns(first)[..., None] + 1
        labels = torch.arange(count, device=first.device)
        scores = unit.new_empty((*first.shape, count))
        band = max(_PRODUCTS_AT_ONCE // (width + 2) ** 2, 1)
        for pair, top in product(range(views // 2), range(0, height, band)):
            left, right = ((view, slice(top, top + band)) for view in (pair, views // 2 + pair))
            cosines = unit[left] @ unit[right].mT
            for rows, table, way in ((left, cosines, -1), (right, cosines.mT, 1)):
                columns = starts[rows].add(labels, alpha=way).clamp_(0, width + 1)
                scores[rows] = table[:, 1:-1].gather(2, columns)
        return scores

    def sweep(self, costs: Tensor, first: Tensor, jumps: Tensor, vertical: bool) -> Tensor:
        axis = 1 if vertical else 2
        messages = _Messages.apply(self, *chains.fold(costs, first, jumps, axis))
        return chains.marginals(costs, messages, axis)

    def messages(self, costs: Tensor, first: Tensor, jumps: Tensor) -> Tensor:
        """The serial part of a sweep, on folded chains."""
        stretch = chains.Stretch(costs.shape[1], costs.shape[2], costs.device)
        return stretch.messages(costs, first, jumps, stretch.advance)

    def hand_down(self, shares: Tensor, sources: Tensor) -> None:
        """The serial part of its gradient: last step first, each share goes to the label before."""
        steps, winners = shares.unbind(), sources.unbind()
        for step in reversed(range(len(steps) - 1)):
            steps[step].scatter_add_(1, winners[step], steps[step + 1])


class _Messages(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, kernels: BatchedKernels, costs: Tensor, first: Tensor, jumps: Tensor
    ) -> Tensor:
        messages = kernels.messages(costs, first, jumps)
        context.kernels = kernels
        context.save_for_backward(costs, first, jumps, messages)
        return messages

    @staticmethod
    def backward(context: Any, by_message: Tensor) -> tuple[None, Tensor, None, Tensor]:
        costs, first, jumps, messages = context.saved_tensors
        by_cost, by_jump = chains.gradients(
            costs + messages, first, jumps, by_message, context.kernels.hand_down
        )
        return None, by_cost, None, by_jump
