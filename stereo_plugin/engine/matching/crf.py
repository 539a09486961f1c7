"""Solvers of the 4-connected CRF: from a cost volume to beliefs, a cost per pixel and label.

`penalties` [N,6,H,W] are the three pairwise penalties of `Backend.sweep` for horizontal edges,
then for vertical ones. `offset` is each pixel's disparity offset.
"""

import torch
from torch import Tensor

from .backends.torch_backend import Backend


def belief_propagation(
    backend: Backend, costs: Tensor, offset: Tensor, penalties: Tensor
) -> Tensor:
    """Sweeps rows, then columns: exact on the tree of one column and all rows that cross it."""
    across, down = penalties.chunk(2, 1)
    return backend.sweep(backend.sweep(costs, offset, across, False), offset, down, True)


def semi_global(backend: Backend, costs: Tensor, offset: Tensor, penalties: Tensor) -> Tensor:
    """The sum of eight independent paths; diagonal ones pay the mean of both edges."""
    across, down = penalties.chunk(2, 1)
    beliefs = backend.sweep(costs, offset, across, False)
    beliefs += backend.sweep(costs, offset, down, True)
    views, height, width = offset.shape
    rows = torch.arange(views * height, device=offset.device).view(views, height, 1)
    columns = torch.arange(width, device=offset.device)
    for lean in (1, -1):
        # Shearing turns diagonals into columns; edges that wrap round the image are cut.
        sheared, back = ((columns + way * (rows % height)) % width for way in (lean, -lean))
        inside = (sheared + lean >= 0) & (sheared + lean < width)
        edges = (across + down).gather(3, sheared[:, None].expand_as(down)) * inside[:, None] / 2
        there, starts = rows * width + sheared, offset.gather(2, sheared)
        paths = backend.sweep(_pixels_at(costs, there), starts, edges, True)
        beliefs += _pixels_at(paths, rows * width + back)
        del paths
    return beliefs


def _pixels_at(volume: Tensor, places: Tensor) -> Tensor:
    """Copies each pixel's labels at once, which is several times as fast as indexing."""
    return volume.flatten(0, 2).index_select(0, places.flatten()).view_as(volume)


def winner_takes_all(backend: Backend, costs: Tensor, offset: Tensor, penalties: Tensor) -> Tensor:
    return costs


SOLVERS = {"none": winner_takes_all, "sgm": semi_global, "sweep": belief_propagation}
