"""The CNN-CRF's losses: likelihood of the beliefs, error after refinement, and confidence."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .network import Prediction, TrainingBatch

_OCCLUDED_WEIGHT = 0.3  # occluded pixels show where edges lie, but are never kept
_UNARY_WEIGHT = 0.15
_ROW_STEP = 3  # in fine volumes, where the softmax is slow and adjacent rows add little
_RIGHT_WITHIN = 1.6  # pixels: confidence is the probability of an error below this
_SMOOTH_WITHIN = 0.6  # pixels between a cell's mean and its centre; more is taken as an edge


class LevelSolution(NamedTuple):
    """What one level found. Volumes are in the level's labels; see `backends.torch_backend`."""

    stride: int
    offset: Tensor
    cost_volume: Tensor
    beliefs: Tensor
    prediction: Prediction  # on a grid twice as fine, or the image's own


def unary_loss(solutions: Iterable[LevelSolution], batch: TrainingBatch) -> Tensor:
    """The likelihood of the visible disparities under every level's cost volume."""
    losses = []
    for level in solutions:
        truth, visible = (part[: len(level.offset)] for part in truth_at(batch, level.stride))
        losses.append(label_loss(level.cost_volume, truth - level.offset, (visible > 0).float()))
    return torch.stack(losses).sum()


def joint_loss(solutions: Iterable[LevelSolution], batch: TrainingBatch) -> Tensor:
    """The loss of every level, through its CRF."""
    loss = batch.images.new_zeros(())
    for level in solutions:
        truth, visible = (part[: len(level.offset)] for part in truth_at(batch, level.stride))
        rows = slice(None), slice(None, None, _ROW_STEP if level.stride < 4 else 1)
        label, truth, visible = (part[rows] for part in (truth - level.offset, truth, visible))
        loss = loss + label_loss(level.beliefs[rows], label, _weights(truth, visible))
        unary = label_loss(level.cost_volume[rows], label, visible.nan_to_num(0))
        loss = loss + _UNARY_WEIGHT * unary

        disparity, logit = level.prediction
        truth, visible = (part[: len(logit)] for part in truth_at(batch, max(level.stride // 2, 1)))
        error = (disparity - truth.nan_to_num(0)).abs()
        loss = loss + 2 * (torch.log1p(2 * error) * _weights(truth, visible)).mean()
        right = torch.sigmoid(4 * (_RIGHT_WITHIN - error.detach())) * visible.nan_to_num(0)
        known = (visible == visible).float()
        loss = loss + functional.binary_cross_entropy_with_logits(logit, right, known)
    return loss


def label_loss(costs: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy of softmax(-costs) [N,H,W,K] with fractional labels that lie in the window."""
    count = costs.shape[-1]
    weight = weight * ((label >= 0) & (label <= count - 1))
    label = label.nan_to_num(0).clamp(0, count - 1)
    below = label.floor().clamp(max=count - 2)
    nearest = torch.stack([below, below + 1], 1).long()
    # With the labels outermost, the softmax runs along whole rows of pixels.
    chances = costs.permute(0, 3, 1, 2).contiguous().neg().log_softmax(1).gather(1, nearest)
    return -(torch.lerp(chances[:, 0], chances[:, 1], label - below) * weight).mean()


def truth_at(batch: TrainingBatch, stride: int) -> tuple[Tensor, Tensor]:
    """Disparity, in labels, and visibility on a level's grid. Edges are sampled, not averaged."""
    if stride == 1:
        return batch.disparity, batch.visible
    middle = (slice(None), *[slice(stride // 2, None, stride)] * 2)
    sample, mean = batch.disparity[middle], functional.avg_pool2d(batch.disparity, stride)
    is_smooth = (mean - sample).abs() < _SMOOTH_WITHIN
    return mean.where(is_smooth, sample) / stride, batch.visible[middle]


def _weights(truth: Tensor, visible: Tensor) -> Tensor:
    return (truth == truth) * (_OCCLUDED_WEIGHT + (1 - _OCCLUDED_WEIGHT) * visible.nan_to_num(0))
