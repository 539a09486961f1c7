"""How the networks' layers run when a GPU matches: in a chosen precision, and tile by tile.

cuDNN and cuBLAS pick their algorithm, and so their rounding, by the size of the batch. Giving them
one tile at a time is what makes a batch's result that of its tiles alone. It moves no more data,
because the pass that adds the bias also joins the tiles.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor, nn


class _Setting(NamedTuple):
    dtype: torch.dtype
    tiles: int


_setting: ContextVar[_Setting | None] = ContextVar("setting", default=None)


@contextmanager
def tile_by_tile(dtype: torch.dtype, tiles: int) -> Iterator[None]:
    """Within this, hidden maps are of `dtype`. Weights and planes stay float32. No gradients."""
    token = _setting.set(_Setting(dtype, tiles))
    try:
        yield
    finally:
        _setting.reset(token)


class Convolution(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        if (setting := _setting.get()) is None:
            return super().forward(maps)
        weight, bias = (each.to(setting.dtype) for each in self.parameters())
        return _joined(
            lambda part: self._conv_forward(part, weight, None),
            maps.to(setting.dtype).chunk(setting.tiles),
            bias[:, None, None],
            torch.channels_last,
        )


def project(weight: Tensor, bias: Tensor, maps: Tensor) -> Tensor:
    """Float32 planes [N,outputs,pixels] of `maps` [N,inputs,pixels]."""
    if (setting := _setting.get()) is None:
        return torch.baddbmm(bias[:, None], weight.expand(len(maps), -1, -1), maps).float()
    parts = maps.chunk(setting.tiles)
    weights = weight.to(maps.dtype).expand(len(parts[0]), -1, -1)
    return _joined(weights.bmm, parts, bias[:, None], torch.contiguous_format)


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
