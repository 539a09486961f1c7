"""The Siamese unary network: from standardised grey images to features that are correlated."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .architecture import Architecture
from .layers import as_channels, convolution, neighbours, slopes, squash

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


def local_contrast(grey: Tensor, valid: Tensor) -> Tensor:
    """Grey [N,H,W] standardised over about 12 px, so that shade and sun look alike."""
    sums = [functional.avg_pool2d(part, 4) for part in (grey, grey.square(), valid)]
    mean, square, weight = (functional.avg_pool2d(part, 3, 1, 1) for part in sums)
    weight = weight.clamp(min=1e-3)
    mean = mean / weight
    deviation = (square / weight - mean.square()).clamp(min=0).add(_NOISE_VARIANCE).sqrt()
    smooth = functional.interpolate(torch.stack([mean, deviation], 1), None, 4, "bilinear")
    return (grey - smooth[:, 0]).div_(smooth[:, 1]).mul_(valid)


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
            self.down[str(2**octave)] = nn.Sequential(
                *(step for layer in layers for step in (layer, nn.ReLU(inplace=True)))
            )
            inputs = width
        for level in architecture.levels:
            width = architecture.widths[level.stride.bit_length() - 1]
            head = convolution(width, level.channels, architecture.head_size)
            self.heads[str(level.stride)] = head

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        """Hidden maps by stride, of standardised images [N,H,W] with NaN for no data."""
        grey = images.nan_to_num(0)
        inputs = [grey]
        if self.local_contrast:
            inputs.append(local_contrast(grey, (images == images).float()))
            # Like census bits, these let faint texture count beside a strong edge.
            inputs += [squash(12 * slope) for slope in slopes(grey)]
        hidden, maps = as_channels(inputs), {}
        for stride, layers in self.down.items():
            hidden = maps[int(stride)] = layers(hidden)
        for stride in reversed(list(self.merge)):
            wide = functional.interpolate(self.lift[stride](hidden), None, 2, "bilinear")
            hidden = maps[int(stride)] = self.merge[stride](wide.add_(maps[int(stride)])).relu_()
        return maps

    def describe(self, hidden: Tensor, stride: int) -> Tensor:
        """The features [N,H,W,C] of one hidden map."""
        return self.heads[str(stride)](hidden).permute(0, 2, 3, 1)


class Census(nn.Module):
    """The signs of a 5x5 neighbourhood; their cosine falls with the Hamming distance."""

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        offsets = [(dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if dy or dx]
        differences = (neighbours(images, offsets) - images[:, None]).nan_to_num(0)
        return {1: torch.where(differences > 0, 1.0, -1.0)}

    def describe(self, hidden: Tensor, stride: int) -> Tensor:
        return hidden.permute(0, 2, 3, 1)
