"""The Siamese unary network: from standardised grey images to features that are correlated."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .architecture import Architecture
from .layers import add_doubled, convolution, convolve, neighbours, slopes, squash
from .replaceable import replaceable

GRADIENT_GAIN = 12
_NOISE_VARIANCE = 0.03**2  # of a standardised image: fainter texture is not amplified further


def moments(image: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and deviation of an image [H,W] with NaN, from about a quarter million pixels."""
    step = max(1, round(image.numel() ** 0.5 / 512))
    sample = image[::step, ::step]
    count = sample.isfinite().sum()
    # Summed row by row, because one long sum would round by the number of threads.
    mean = sample.nansum(1).sum() / count
    return mean, ((sample - mean).square().nansum(1).sum() / count).sqrt().clamp(min=1e-12)


def standardised(image: Tensor) -> Tensor:
    mean, deviation = moments(image)
    return (image - mean) / deviation


def local_statistics(images: Tensor) -> Tensor:
    """[N,2,H/4,W/4]: the mean and the deviation over about 12 px."""
    mean, square, weight = functional.avg_pool2d(block_means(images), 3, 1, 1).unbind(1)
    weight = weight.clamp(min=1e-3)
    mean = mean / weight
    deviation = (square / weight - mean.square()).clamp(min=0).add(_NOISE_VARIANCE).sqrt()
    return torch.stack([mean, deviation], 1)


@replaceable
def block_means(images: Tensor) -> Tensor:
    """[N,3,H/4,W/4]: of the grey, of its square, and of having data."""
    grey = images.nan_to_num(0)
    return functional.avg_pool2d(torch.stack([grey, grey.square(), images == images], 1), 4)


@replaceable
def input_channels(images: Tensor, statistics: Tensor) -> Tensor:
    """[N,4,H,W]: the grey, its local contrast, in which shade and sun look alike, and two slopes.

    The slopes saturate. Like census bits, they let faint texture count beside a strong edge.
    """
    mean, deviation = functional.interpolate(statistics, None, 4, "bilinear").unbind(1)
    grey, contrast = images.nan_to_num(0), ((images - mean) / deviation).nan_to_num(0)
    return torch.stack([grey, contrast, *(squash(GRADIENT_GAIN * s) for s in slopes(grey))], 1)


class FeatureNetwork(nn.Module):
    """A U-Net without normalisation layers, so that a tile gives what the whole image gives."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.local_contrast = architecture.local_contrast
        self.down, self.lift, self.merge = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        self.heads = nn.ModuleDict()
        inputs = 4 if self.local_contrast else 1
        sizes = zip(architecture.widths, architecture.depths, strict=True)
        for octave, (width, depth) in enumerate(sizes):
            if not width:
                continue
            layers = [convolution(inputs, width, 4 if octave else 3)]
            layers += [convolution(width, width) for _ in range(depth - 1)]
            if self.down:
                self.lift[str(2 ** (octave - 1))] = convolution(width, inputs, 1)
                self.merge[str(2 ** (octave - 1))] = convolution(inputs, inputs)
            numbered = {str(2 * i): layer for i, layer in enumerate(layers)}  # as in model files
            self.down[str(2**octave)] = nn.ModuleDict(numbered)
            inputs = width
        for level in architecture.levels:
            width = architecture.widths[level.stride.bit_length() - 1]
            head = convolution(width, level.channels, architecture.head_size)
            self.heads[str(level.stride)] = head

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        """Hidden maps by stride, of standardised images [N,H,W] with NaN for no data."""
        if self.local_contrast:
            hidden = input_channels(images, local_statistics(images))
        else:
            hidden = images.nan_to_num(0)[:, None]
        maps = {}
        for stride, layers in self.down.items():
            for layer in layers.children():
                hidden = maps[int(stride)] = convolve(layer, hidden, relu=True)
        for stride in reversed(list(self.merge)):
            hidden = add_doubled(maps.pop(int(stride)), convolve(self.lift[stride], hidden))
            hidden = maps[int(stride)] = convolve(self.merge[stride], hidden, relu=True)
        return maps

    def describe(self, hidden: Tensor, stride: int) -> Tensor:
        """The features [N,H,W,C] of one hidden map."""
        return convolve(self.heads[str(stride)], hidden).permute(0, 2, 3, 1)


class Census(nn.Module):
    """The signs of a 5x5 neighbourhood; their cosine falls with the Hamming distance."""

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        offsets = [(dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if dy or dx]
        differences = (neighbours(images, offsets) - images[:, None]).nan_to_num(0)
        return {1: torch.where(differences > 0, 1.0, -1.0)}

    def describe(self, hidden: Tensor, stride: int) -> Tensor:
        return hidden.permute(0, 2, 3, 1)
