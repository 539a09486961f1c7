"""Solvers of the 4-connected CRF. Each gives beliefs: per pixel, a cost for every label.

`jumps` is [N,6,H,W]: the three prices of `Kernels.sweep` for horizontal edges, then for vertical.
"""

import torch
from torch import Tensor

from .kernels.torch_form import Kernels


def belief_propagation(kernels: Kernels, costs: Tensor, first: Tensor, jumps: Tensor) -> Tensor:
    """Rows, then columns. That is exact on the comb of rows that hangs on each column."""
    across, down = jumps.chunk(2, 1)
    return kernels.sweep(kernels.sweep(costs, first, across, False), first, down, True)


def semi_global(kernels: Kernels, costs: Tensor, first: Tensor, jumps: Tensor) -> Tensor:
    """The sum of eight independent paths; diagonal ones pay the mean of both edges."""
    across, down = jumps.chunk(2, 1)
    beliefs = kernels.sweep(costs, first, across, False)
    beliefs += kernels.sweep(costs, first, down, True)
    views, height, width = first.shape
    rows = torch.arange(views * height, device=first.device).view(views, height, 1)
    columns = torch.arange(width, device=first.device)
    for lean in (1, -1):
        # Shearing turns diagonals into columns; edges that wrap round the image are cut.
        sheared, back = ((columns + way * (rows % height)) % width for way in (lean, -lean))
        inside = (sheared + lean >= 0) & (sheared + lean < width)
        prices = (across + down).gather(3, sheared[:, None].expand_as(down)) * inside[:, None] / 2
        there, starts = rows * width + sheared, first.gather(2, sheared)
        paths = kernels.sweep(_pixels_at(costs, there), starts, prices, True)
        beliefs += _pixels_at(paths, rows * width + back)
        del paths
    return beliefs


def _pixels_at(volume: Tensor, places: Tensor) -> Tensor:
    """Copies each pixel's labels at once, which is several times as fast as indexing."""
    return volume.flatten(0, 2).index_select(0, places.flatten()).view_as(volume)


def winner_takes_all(kernels: Kernels, costs: Tensor, first: Tensor, jumps: Tensor) -> Tensor:
    return costs


SOLVERS = {
    "none": winner_takes_all,
    "sgm": semi_global,
    "sweep": belief_propagation,
}
