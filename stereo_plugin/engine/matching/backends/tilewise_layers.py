"""How the networks' layers run when a GPU matches: in a chosen precision, and tile by tile.

cuDNN and cuBLAS pick their algorithm, and so their rounding, by the size of the batch. Giving them
one tile at a time is what makes a batch's result that of its tiles alone. It moves no more data,
because the pass that adds the bias also joins the tiles.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from .. import layers
from ..replaceable import Replacements


def tile_by_tile(dtype: torch.dtype, tiles: int) -> Replacements:
    """With these, hidden maps are of `dtype`. Weights and planes stay float32."""
    return {
        layers.convolve: partial(_convolve, dtype, tiles),
        layers.project: partial(_project, tiles),
    }


def _convolve(
    dtype: torch.dtype,
    tiles: int,
    layer: nn.Conv2d,
    maps: Tensor,
    plus: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    weight, bias = (each.to(dtype) for each in layer.parameters())
    result = _joined(
        lambda part: layer._conv_forward(part, weight, None),
        maps.to(dtype, memory_format=torch.channels_last).chunk(tiles),
        bias[:, None, None],
        torch.channels_last,
    )
    return layers.finished(result, plus, relu)


def _project(tiles: int, weight: Tensor, bias: Tensor, hidden: Tensor) -> Tensor:
    parts = hidden.flatten(2).chunk(tiles)
    weights = weight.to(hidden.dtype).expand(len(parts[0]), -1, -1)
    planes = _joined(weights.bmm, parts, bias[:, None], torch.contiguous_format)
    return planes.unflatten(2, hidden.shape[2:])


def _joined(
    product: Callable[[Tensor], Tensor],
    parts: tuple[Tensor, ...],
    bias: Tensor,
    layout: torch.memory_format,
) -> Tensor:
    first = product(parts[0])
    shape = (len(parts) * len(first), *first.shape[1:])
    whole = torch.empty(shape, dtype=bias.dtype, device=bias.device, memory_format=layout)
    for index, place in enumerate(whole.chunk(len(parts))):
        torch.add(product(parts[index]) if index else first, bias, out=place)
    return whole
