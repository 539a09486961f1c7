"""The torch back end rearranged for a GPU: few, large operations, and no waits for the host."""

from contextlib import AbstractContextManager
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..replaceable import replaced
from . import chains
from .tilewise_layers import tile_by_tile
from .torch_backend import Backend, partner_columns, unit_length

_PRODUCTS_AT_ONCE = 2**25


class BatchedBackend(Backend):
    """Runs on any device. Faster back ends replace its two serial loops, or whole kernels."""

    def __init__(self, precision: torch.dtype = torch.float32) -> None:
        self.precision = precision

    def networks(self, tiles: int) -> AbstractContextManager[None]:
        return replaced(tile_by_tile(self.precision, tiles))

    def correlate(self, features: Tensor, offset: Tensor, count: int) -> Tensor:
        """One matrix product of each left row with its right row serves both views."""
        views, height, width, channels = features.shape
        if width > 8 * count * channels:  # then going label by label moves less data
            return super().correlate(features, offset, count)
        unit = functional.pad(unit_length(features.float()), (0, 0, 1, 1))
        starts = partner_columns(offset, views // 2)[..., None] + 1
        labels = torch.arange(count, device=offset.device)
        scores = unit.new_empty((*offset.shape, count))
        band = max(_PRODUCTS_AT_ONCE // (width + 2) ** 2, 1)
        for pair, top in product(range(views // 2), range(0, height, band)):
            left, right = ((view, slice(top, top + band)) for view in (pair, views // 2 + pair))
            cosines = unit[left] @ unit[right].mT
            sides = (left, cosines, -1), (right, cosines.mT, 1)
            for rows, table, way in sides[: 2 * len(offset) // views]:
                columns = starts[rows].add(labels, alpha=way).clamp_(0, width + 1)
                scores[rows] = table[:, 1:-1].gather(2, columns)
        return scores

    def sweep(self, costs: Tensor, offset: Tensor, penalties: Tensor, vertical: bool) -> Tensor:
        axis = 1 if vertical else 2
        messages = _Messages.apply(self, *chains.fold(costs, offset, penalties, axis))
        return chains.marginals(costs, messages, axis)

    def messages(self, costs: Tensor, offset: Tensor, penalties: Tensor) -> Tensor:
        """The serial part of a sweep, on folded chains."""
        buffer = chains.StepBuffer(costs.shape[1], costs.shape[2], costs.device)
        return buffer.messages(costs, offset, penalties, buffer.advance)

    def backpropagate(self, shares: Tensor, sources: Tensor) -> None:
        """The serial part of the gradient: from the last step, each share goes to its source."""
        steps, winners = shares.unbind(), sources.unbind()
        for step in reversed(range(len(steps) - 1)):
            steps[step].scatter_add_(1, winners[step], steps[step + 1])


class _Messages(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, backend: BatchedBackend, costs: Tensor, offset: Tensor, penalties: Tensor
    ) -> Tensor:
        messages = backend.messages(costs, offset, penalties)
        context.backend = backend
        context.save_for_backward(costs, offset, penalties, messages)
        return messages

    @staticmethod
    def backward(context: Any, by_message: Tensor) -> tuple[None, Tensor, None, Tensor]:
        costs, offset, penalties, messages = context.saved_tensors
        by_cost, by_penalty = chains.gradients(
            costs + messages, offset, penalties, by_message, context.backend.backpropagate
        )
        return None, by_cost, None, by_penalty
