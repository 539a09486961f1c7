"""The CRF's weights at each pixel: learned, or from image contrast."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .layers import Planes, convolution, convolve, slopes, squash
from .network import Prediction


class CrfWeights(NamedTuple):
    gain: Tensor  # [N,H,W]: the cost of a cosine that is lower by 1
    prior_weight: Tensor  # [N,H,W]: the cost of a label further from the coarser level's estimate
    penalties: Tensor  # [N,6,H,W]: the pairwise penalties; see `crf`


class PairwiseNetwork(nn.Module):
    """Sees the image and the coarser estimate, to learn where surfaces break or slope."""

    def __init__(self, context: int, width: int, guided: bool) -> None:
        super().__init__()
        self.image = convolution(context, width)
        self.estimate = convolution(3, width) if guided else None
        self.planes = Planes(width, [-2.0, -2.0] + [-2.0, -2.0, -2.5] * 2)

    def forward(self, hidden: Tensor, grey: Tensor, coarser: Prediction | None) -> CrfWeights:
        guidance = None
        if self.estimate is not None and coarser is not None:
            cues = [squash(2 * slope) for slope in slopes(coarser.disparity)]
            guidance = convolve(self.estimate, torch.stack([*cues, coarser.logit / 4], 1))
        shares = self.planes(convolve(self.image, hidden, guidance, relu=True)).sigmoid()
        rise, fall, extra = (8 * shares[:, 2:]).unflatten(1, (2, 3)).unbind(2)
        penalties = torch.stack([rise, fall, (rise + fall).add_(extra, alpha=3)], 2).flatten(1, 2)
        return CrfWeights(40 * shares[:, 0], 4 * shares[:, 1], penalties)


class ContrastWeights(nn.Module):
    """P1 and P2, lowered across an edge of the standardised image by exp(-alpha * contrast)."""

    def __init__(self, gain: float = 8, p1: float = 2, p2: float = 12, alpha: float = 1.5) -> None:
        super().__init__()
        self.logarithms = nn.Parameter(torch.tensor([gain, 0.3, p1, p2 - p1, alpha]).log())

    def forward(self, hidden: Tensor, grey: Tensor, coarser: Prediction | None) -> CrfWeights:
        gain, prior_weight, p1, extra, alpha = self.logarithms.exp()
        grey = nn.functional.avg_pool2d(grey.nan_to_num(0), grey.shape[2] // hidden.shape[3])
        edges = [(-alpha * slope.abs()).exp() for slope in slopes(grey)]
        penalties = torch.stack([edge * p for edge in edges for p in (p1, p1, p1 + extra)], 1)
        return CrfWeights(gain.expand_as(grey), prior_weight.expand_as(grey), penalties)
