"""Solvers of the 4-connected CRF. Each gives beliefs: per pixel, a cost for every label.

`jumps` is [N,6,H,W]: the three prices of `Kernels.sweep` for horizontal edges, then for vertical.
"""

from functools import partial

import torch
from torch import Tensor

from .kernels.torch_form import Kernels


def belief_propagation(
    kernels: Kernels, costs: Tensor, first: Tensor, jumps: Tensor, rounds: int = 1
) -> Tensor:
    """Rows, then columns. One round is exact on the comb of rows that hangs on each column."""
    across, down = jumps.chunk(2, 1)
    rows = kernels.sweep(costs, first, across, False)
    beliefs = kernels.sweep(rows, first, down, True)
    for _ in range(rounds - 1):
        # Each family hears only what the other one added.
        from_columns = beliefs - rows
        rows = kernels.sweep(costs + from_columns, first, across, False) - from_columns
        beliefs = kernels.sweep(rows, first, down, True)
    return beliefs


def semi_global(kernels: Kernels, costs: Tensor, first: Tensor, jumps: Tensor) -> Tensor:
    """The sum of eight independent paths; diagonal ones pay the mean of both edges."""
    across, down = jumps.chunk(2, 1)
    beliefs = kernels.sweep(costs, first, across, False) + kernels.sweep(costs, first, down, True)
    height, width = first.shape[1:]
    rows = torch.arange(height, device=first.device)[:, None]
    columns = torch.arange(width, device=first.device)
    for lean in (1, -1):
        # Shearing turns diagonals into columns; edges that wrap round the image are cut.
        sheared, back = (columns + lean * rows) % width, (columns - lean * rows) % width
        inside = (sheared + lean >= 0) & (sheared + lean < width)
        prices = (across + down)[:, :, rows, sheared] * inside / 2
        paths = kernels.sweep(costs[:, rows, sheared], first[:, rows, sheared], prices, True)
        beliefs = beliefs + paths[:, rows, back]
    return beliefs


def winner_takes_all(kernels: Kernels, costs: Tensor, first: Tensor, jumps: Tensor) -> Tensor:
    return costs


SOLVERS = {
    "none": winner_takes_all,
    "sgm": semi_global,
    "sweep": belief_propagation,
    "sweep-twice": partial(belief_propagation, rounds=2),
}
