"""Small pieces that the networks share. Hidden maps are channels-last, single maps planar."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .replaceable import replaceable


def convolution(inputs: int, outputs: int, size: int = 3, dilation: int = 1) -> nn.Conv2d:
    """Keeps the size of the map, or halves it about the pixel centres if `size` is even."""
    padding = (size - 1) // 2 * dilation
    layer = nn.Conv2d(inputs, outputs, size, 2 - size % 2, padding, dilation)
    nn.init.kaiming_normal_(layer.weight, a=0.5)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


class Planes(nn.Linear):
    """A 1x1 convolution with planar float32 output, which starts as the constants `initial`."""

    def __init__(self, inputs: int, initial: list[float]) -> None:
        super().__init__(inputs, len(initial))
        with torch.no_grad():
            self.weight.mul_(0.1)
            self.bias.copy_(torch.tensor(initial))

    def forward(self, hidden: Tensor) -> Tensor:
        return project(self.weight, self.bias, hidden)


@replaceable
def convolve(
    layer: nn.Module, maps: Tensor, plus: Tensor | None = None, relu: bool = False
) -> Tensor:
    """The layer's output with `plus` added, and then rectified."""
    return finished(layer(maps.contiguous(memory_format=torch.channels_last)), plus, relu)


def finished(maps: Tensor, plus: Tensor | None, relu: bool) -> Tensor:
    maps = maps if plus is None else maps.add_(plus)
    return maps.relu_() if relu else maps


@replaceable
def project(weight: Tensor, bias: Tensor, hidden: Tensor) -> Tensor:
    """Float32 planes [N,outputs,H,W], as one product, whose gradient a GPU spreads widely."""
    planes = torch.addmm(bias[:, None], weight, hidden.transpose(0, 1).flatten(1))
    return planes.float().view(-1, len(hidden), *hidden.shape[2:]).transpose(0, 1)


@replaceable
def add_doubled(fine: Tensor, coarse: Tensor) -> Tensor:
    """`fine` plus the bilinear enlargement of `coarse`. A back end may overwrite `fine`."""
    return functional.interpolate(coarse, None, 2, "bilinear").add_(fine)


def squash(values: Tensor) -> Tensor:
    """Into -2..2, keeping small differences and the order of large ones."""
    return values / (0.5 * values.abs() + 0.5)


def slopes(maps: Tensor) -> list[Tensor]:
    """The step to the next pixel of [N,H,W], along x and along y; 0 at the far edges."""
    return [
        functional.pad(maps.diff(dim=2), (0, 1)),
        functional.pad(maps.diff(dim=1), (0, 0, 0, 1)),
    ]


def neighbours(maps: Tensor, offsets: list[tuple[int, int]]) -> Tensor:
    """[N,len(offsets),H,W]: the values of [N,H,W] at each (dy, dx), with edges repeated."""
    reach = max(abs(step) for offset in offsets for step in offset)
    padded = functional.pad(maps, (reach,) * 4, mode="replicate")
    height, width = maps.shape[1:]
    shifted = [
        padded.narrow(1, reach + dy, height).narrow(2, reach + dx, width) for dy, dx in offsets
    ]
    return torch.stack(shifted, 1)


def doubled(maps: Tensor) -> Tensor:
    """Each pixel of [N,H,W] as four."""
    return functional.interpolate(maps[:, None], scale_factor=2)[:, 0]


def resampled(disparity: Tensor, size: Sequence[int]) -> Tensor:
    """Maps [N,C,H,W] on another grid: smooth on surfaces, sharp at their edges."""
    nearest = functional.interpolate(disparity, size, mode="nearest-exact")
    smooth = functional.interpolate(disparity, size, mode="bilinear")
    return smooth.where((smooth - nearest).abs() < 0.5, nearest)
