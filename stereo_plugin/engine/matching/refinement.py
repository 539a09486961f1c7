"""Turns a CRF's beliefs into sub-pixel disparities and confidence, on the next finer grid."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from .architecture import Level
from .backends.torch_backend import Peak, other_view, partner_columns
from .layers import Planes, convolution, convolve, doubled, neighbours, project, slopes, squash
from .network import Prediction
from .replaceable import replaceable

EDGE_WEIGHT = 4  # the most that a step of one label takes from a neighbour's logit
_LEFT_RIGHT_TOLERANCE = 0.75  # labels, for even odds; the default threshold then admits 1
_NO_PARTNER = 100  # the mismatch of a pixel whose partner lies outside the image
_RING = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
# For each quarter of a pixel, the four pixels whose centres surround it.
_SURROUNDING = [
    (y * dy, x * dx) for y in (-1, 1) for x in (-1, 1) for dy in (0, 1) for dx in (0, 1)
]
_BILINEAR_LOGITS = [2.2, 1.1, 1.1, 0.0]


def left_right_mismatch(disparity: Tensor) -> Tensor:
    """The partner's disparity less a pixel's own, in both views; large where there is none."""
    columns = partner_columns(disparity).round_().long()
    inside = columns.clamp(0, disparity.shape[2] - 1)
    mismatch = other_view(disparity).gather(2, inside) - disparity
    return mismatch.masked_fill_(inside != columns, _NO_PARTNER)


class Parabola(nn.Module):
    """The classical refinement: a parabola, a median and the left-right check."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        self.stride = level.stride

    def forward(
        self, hidden: Tensor, peak: Peak, coarser: Prediction | None, views: int
    ) -> Prediction:
        below, best, above, _ = peak.beliefs.unbind(1)
        step = (below - above) / (2 * (below + above - 2 * best).clamp(min=1e-3))
        interior = peak.labels[:, 2] - peak.labels[:, 0] == 2
        disparity = _median_of_nine(peak.labels[:, 1] + step * interior)
        logit = 4 * (_LEFT_RIGHT_TOLERANCE - left_right_mismatch(disparity.detach()).abs())
        disparity, logit = disparity[:views], logit[:views].clamp(min=-8)
        if self.stride == 1:
            return Prediction(disparity, logit)
        return Prediction(2 * doubled(disparity), doubled(logit))


def _median_of_nine(maps: Tensor) -> Tensor:
    """Of each 3 x 3, by comparisons alone, which is several times as fast as `median`."""

    def ordered(a: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        low, high = torch.minimum(a, b), torch.maximum(a, b)
        return torch.minimum(low, c), c.clamp(low, high), torch.maximum(high, c)

    rows = functional.pad(maps, (1,) * 4, mode="replicate").unfold(1, 3, 1).unbind(3)
    lows, middles, highs = (each.unfold(2, 3, 1).unbind(3) for each in ordered(*rows))
    return ordered(reduce(torch.maximum, lows), ordered(*middles)[1], reduce(torch.minimum, highs))[
        1
    ]


class Refiner(nn.Module):
    """Mixes each disparity with its neighbours', by weights that a small network predicts.

    Mixing moves edges and flattens noise, but cannot invent a surface that was not matched.
    """

    def __init__(self, context: int, level: Level) -> None:
        super().__init__()
        width, self.reaches = level.refiner_width, level.blend_reaches
        self.image = convolution(context, width, 1)
        self.cues = convolution(8, width)
        self.layers = nn.ModuleList(
            convolution(width, width, 3, d) for d in level.refiner_dilations
        )
        self.own = Planes(width, [0.0, -2.0])
        blend = [2.0 * (step == (0, 0)) for step in _RING] + [0.0]
        self.blends = nn.ModuleList(Planes(width, blend) for _ in self.reaches)
        self.quarters = Planes(width, _BILINEAR_LOGITS * 4) if level.stride > 1 else None
        self.logits = Planes(width, [0.0] * (4 if level.stride > 1 else 1))

    def forward(
        self, hidden: Tensor, peak: Peak, coarser: Prediction | None, views: int
    ) -> Prediction:
        """Refines the first `views` views; the others serve the left-right check."""
        disparity = (peak.beliefs[:, :3].neg().softmax(1) * peak.labels[:, :3]).sum(1)
        both = disparity.detach()
        if coarser:  # its estimate stands in for views that were not solved
            both = torch.cat([both, coarser.disparity[len(both) :]])
        mismatch = left_right_mismatch(both)[:views]
        disparity, peak = disparity[:views], Peak(*(part[:views] for part in peak))
        fixed = disparity.detach()
        prior, prior_logit = (part[:views] for part in coarser) if coarser else (fixed, fixed * 0)
        cues = [
            (peak.beliefs[:, 3] - peak.beliefs[:, 1]).detach().log1p() - 1,
            2 * peak.scores[:, 1] - 1,
            4 * (peak.scores[:, 2] - peak.scores[:, 0]),
            prior_logit / 4,
            *map(squash, [mismatch, prior - fixed, *slopes(fixed)]),
        ]
        hidden = convolve(self.image, hidden[:views])
        hidden = convolve(self.cues, torch.stack(cues, 1), hidden, relu=True)
        for layer in self.layers.children():
            hidden = convolve(layer, hidden, hidden, relu=True)

        own, logits, *mixing = self._planes(hidden)
        residual, prior_share = own.unbind(1)
        disparity = torch.lerp(disparity + residual / 2, prior, prior_share.sigmoid())
        for reach, planes in zip(self.reaches, mixing, strict=False):
            disparity = blended(disparity, planes, reach)
        if self.quarters is None:
            return Prediction(disparity, logits[:, 0].clone())  # frees the other planes
        return Prediction(
            enlarged(disparity, mixing[-1]), functional.pixel_shuffle(logits, 2)[:, 0]
        )

    def _planes(self, hidden: Tensor) -> tuple[Tensor, ...]:
        """Of all heads, for which the hidden map is read once."""
        heads: list = [self.own, self.logits, *self.blends, *filter(None, [self.quarters])]
        weight, bias = torch.cat([h.weight for h in heads]), torch.cat([h.bias for h in heads])
        return project(weight, bias, hidden).split([head.out_features for head in heads], 1)


@replaceable
def blended(disparity: Tensor, planes: Tensor, reach: int) -> Tensor:
    """A mean of nine pixels, by nine logits and a weight against mixing across edges."""
    ring = neighbours(disparity, [(reach * dy, reach * dx) for dy, dx in _RING])
    steps, (logits, edge_weight) = ring - disparity[:, None], planes.split(len(_RING), 1)
    logits = torch.addcmul(logits, steps.detach().abs(), edge_weight.sigmoid(), value=-EDGE_WEIGHT)
    return disparity + (logits.softmax(1) * steps).sum(1)


@replaceable
def enlarged(disparity: Tensor, logits: Tensor) -> Tensor:
    """On the grid twice as fine: each quarter of a pixel mixes four pixels, by four logits."""
    weights = logits.unflatten(1, (4, 4)).softmax(2)
    quarters = (weights * neighbours(2 * disparity, _SURROUNDING).view_as(weights)).sum(2)
    return functional.pixel_shuffle(quarters, 2)[:, 0]
