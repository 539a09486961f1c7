"""The networks' replaceable steps as the CPU does them when it matches."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import census_sgm, features, layers, refinement
from ..pairwise import CrfWeights
from ..replaceable import Replacements
from . import numba_census, numba_convolution, numba_planes
from .simd import WIDE
from .torch_backend import Backend, Peak

# What Winograd's F(4, 3) makes of three weights, at the points 0, 1, -1, 2, -2 and infinity.
_SPREAD = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_WINOGRAD = torch.kron(_SPREAD, _SPREAD) / 24**2
_NOTHING = np.empty((0, 0, 0, 0), np.float32)


def _convolve(
    layer: nn.Conv2d, maps: Tensor, plus: Tensor | None = None, relu: bool = False
) -> Tensor:
    outputs, inputs, size, _ = layer.weight.shape
    if outputs < WIDE or (inputs < WIDE and layer.dilation[0] > 1):
        return layers.finished(layer(maps), plus, relu)
    starts = torch.arange(0, outputs, WIDE).clamp(max=outputs - WIDE)
    lanes = (starts[:, None] + torch.arange(WIDE)).flatten()
    weights, bias = (each[lanes] for each in layer.parameters())
    weights = weights.permute(1, 2, 3, 0).flatten(1, 2).contiguous()
    height, width = (each // layer.stride[0] for each in maps.shape[2:])
    out = maps.new_empty((len(maps), height, width, outputs))
    added, floor = _NOTHING if plus is None else _pixels(plus), np.float32(0 if relu else -np.inf)
    finish = bias.numpy(), added, floor, out.numpy()
    if size == 3 and inputs >= WIDE:
        spectra = (_WINOGRAD @ weights).transpose(0, 1).contiguous()
        numba_convolution.winograd(_pixels(maps), layer.dilation[0], spectra.numpy(), *finish)
    else:
        extent = 1 + sum((n - 1) * step for n, step in zip(maps.shape, maps.stride(), strict=True))
        flat, layout = maps.as_strided([extent], [1]), np.array([maps.shape, maps.stride()])
        numba_convolution.direct(flat.numpy(), layout, size, weights.numpy(), *finish)
    return out.permute(0, 3, 1, 2)


def _add_doubled(fine: Tensor, coarse: Tensor) -> Tensor:
    pixels = _pixels(fine)
    numba_convolution.add_doubled(_pixels(coarse), pixels)
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def _block_means(images: Tensor) -> Tensor:
    means = images.new_empty((len(images), 3, images.shape[1] // 4, images.shape[2] // 4))
    numba_planes.block_means(images.contiguous().numpy(), means.numpy())
    return means


def _input_channels(images: Tensor, statistics: Tensor) -> Tensor:
    channels = images.new_empty((len(images), 4, *images.shape[1:]))
    padded = functional.pad(statistics, (1,) * 4, mode="replicate").contiguous()
    numba_planes.input_channels(images.contiguous().numpy(), padded.numpy(), channels.numpy())
    return channels


def _blended(disparity: Tensor, planes: Tensor, reach: int) -> Tensor:
    out = disparity.new_empty(disparity.shape)
    padded = functional.pad(disparity, (reach,) * 4, mode="replicate")
    numba_planes.blend(padded.numpy(), _planes(planes), reach, out.numpy())
    return out


def _enlarged(disparity: Tensor, logits: Tensor) -> Tensor:
    out = disparity.new_empty((len(disparity), 2 * disparity.shape[1], 2 * disparity.shape[2]))
    padded = functional.pad(disparity, (1,) * 4, mode="replicate")
    numba_planes.enlarge(padded.numpy(), _planes(logits), out.numpy())
    return out


def _census_peaks(
    images: Tensor, weights: CrfWeights, lowest: int, count: int, backend: Backend
) -> Peak:
    """Without the runner-up and the scores, which a parabola does not need."""
    labels, beliefs = images.new_zeros((2, len(images), 4, *images.shape[1:]))
    penalties = (numba_census.BIT * weights.penalties).round_().short().contiguous().numpy()
    found = labels.numpy(), beliefs.numpy()
    numba_census.peaks(images.contiguous().numpy(), penalties, lowest, count, *found)
    return Peak(labels, beliefs.div_(numba_census.BIT), images.new_empty(0))


def _pixels(maps: Tensor) -> np.ndarray:
    return maps.permute(0, 2, 3, 1).contiguous().numpy()


def _planes(maps: Tensor) -> np.ndarray:
    """[C,N,H,W], which is how `layers.project` lays them out."""
    return maps.transpose(0, 1).contiguous().numpy()


REPLACEMENTS: Replacements = {
    census_sgm.census_peaks: _census_peaks,
    layers.convolve: _convolve,
    layers.add_doubled: _add_doubled,
    features.block_means: _block_means,
    features.input_channels: _input_channels,
    refinement.blended: _blended,
    refinement.enlarged: _enlarged,
}
