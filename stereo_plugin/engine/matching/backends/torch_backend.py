"""The back end in plain torch, which defines the kernels and runs on any device.

A batch of N views holds the left images and then their right images, in the same order. Each
pixel has a window of K consecutive disparities that starts at its disparity `offset` (int32,
[N,H,W]). Cost volumes are float32 [N,H,W,K]. K and the feature channels are multiples of 8.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

LABEL_BLOCK = 8
PRIOR_TRUNCATION = 3.0  # labels; so that a wrong coarser estimate can be overruled
NORM_EPSILON = 1e-6  # added to a feature's length, so that one of zeros has a cosine of 0


class Peak(NamedTuple):
    """Planes [N,4,H,W] for the labels below, at and above the winner, and for the runner-up."""

    labels: Tensor
    beliefs: Tensor
    scores: Tensor


def unit_length(features: Tensor) -> Tensor:
    return features / (torch.linalg.vector_norm(features, dim=-1, keepdim=True) + NORM_EPSILON)


def picked(volume: Tensor, indices: Tensor) -> Tensor:
    return volume.permute(0, 3, 1, 2).gather(1, indices)


def partner_columns(disparity: Tensor, left_views: int | None = None) -> Tensor:
    """Where in the other view each pixel of [N,H,W] lands: x - d from the left, x + d back.

    Unless told otherwise, half of the views are left ones.
    """
    left, right = disparity.tensor_split([left_views or len(disparity) // 2])
    columns = torch.arange(disparity.shape[2], device=disparity.device)
    return torch.cat([columns - left, columns + right])


def other_view(views: Tensor) -> Tensor:
    return views.roll(len(views) // 2, 0)


class Backend:
    name = "torch"

    def networks(self, tiles: int) -> AbstractContextManager[None]:
        """The context in which the networks' layers run on a batch of `tiles` pairs."""
        return nullcontext()

    def release(self) -> None:
        """Frees the device memory that is kept between calls."""

    def correlate(self, features: Tensor, offset: Tensor, count: int) -> Tensor:
        """Cosines of features [N,H,W,C] with their partners'; 0 outside the image.

        `offset` is given for all views, or for the left ones, which alone are then scored.
        """
        width, features = features.shape[2], unit_length(features.float())
        own, scores = features[: len(offset)], []
        partners = functional.pad(other_view(features)[: len(offset)], (0, 0, 1, 1))
        for label in range(count):
            columns = partner_columns(offset + label, len(features) // 2).clamp(-1, width) + 1
            scores.append((own * partners.gather(2, columns[..., None].expand_as(own))).sum(-1))
        return torch.stack(scores, -1)

    def costs(self, scores: Tensor, gain: Tensor, centre: Tensor, prior_weight: Tensor) -> Tensor:
        """The cost volume: scores times -`gain`, plus a truncated prior round label `centre`."""
        distance = (torch.arange(scores.shape[-1], device=scores.device) - centre[..., None]).abs_()
        prior = distance.clamp_(max=PRIOR_TRUNCATION) * prior_weight[..., None]
        return prior.addcmul_(scores, -gain[..., None])

    def sweep(self, costs: Tensor, offset: Tensor, penalties: Tensor, vertical: bool) -> Tensor:
        """Exact min-marginals of every row (or column) as a chain, up to a constant per pixel.

        `penalties` [N,3,H,W] are for the edge from a pixel to the next: for a disparity that
        rises by one, falls by one, or changes by more. The last is never the least of the three.
        """
        axis = 1 if vertical else 2
        own, starts = costs.unbind(axis), offset.unbind(axis)
        edges = [edge.unbind(1) for edge in penalties[..., None].unbind(axis + 1)]
        onward, back = [torch.zeros_like(own[0])], [torch.zeros_like(own[0])]
        for i in range(len(own) - 1):
            onward.append(_message(own[i] + onward[-1], starts[i + 1] - starts[i], *edges[i]))
        for i in range(len(own) - 1, 0, -1):
            rise, fall, jump = edges[i - 1]
            back.append(_message(own[i] + back[-1], starts[i - 1] - starts[i], fall, rise, jump))
        return costs + torch.stack(onward, axis) + torch.stack(back[::-1], axis)

    def peaks(self, beliefs: Tensor, scores: Tensor, offset: Tensor) -> Peak:
        """The lowest belief and its neighbours, and the lowest further away. The first of a tie."""
        count = beliefs.shape[-1]
        best = beliefs.argmin(-1)
        below, above = (best - 1).clamp(min=0), (best + 1).clamp(max=count - 1)
        near = torch.stack([below, best, above], -1)
        runner_up = beliefs.detach().scatter(-1, near, torch.inf).argmin(-1)
        indices = torch.stack([below, best, above, runner_up], 1)
        labels = (indices + offset[:, None]).float()
        return Peak(labels, picked(beliefs, indices), picked(scores, indices))


def _message(sender: Tensor, shift: Tensor, rise: Tensor, fall: Tensor, jump: Tensor) -> Tensor:
    """The message from `sender` [..., K] to a neighbour whose window is `shift` labels higher."""
    count = sender.shape[-1]
    padded = functional.pad(sender - sender.amin(-1, keepdim=True), (1, 1), value=torch.inf)
    labels = torch.arange(count + 2, device=sender.device) + shift[..., None]
    aligned = padded.gather(-1, labels.clamp(0, count + 1))
    stepped = torch.minimum(aligned[..., :-2] + rise, aligned[..., 2:] + fall)
    return torch.minimum(torch.minimum(aligned[..., 1:-1], stepped), jump)
