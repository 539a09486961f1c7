"""Measures and removes the y-parallax that is left in a rectified pair.

It moves the match of every slanted edge along the row, and blurs that of all others.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.y_parallax import YParallax

_Match = Callable[[Tensor, Tensor, tuple[int, int]], tuple[Tensor, Tensor]]

_PATCH = 16  # pixels
_STRIPS, _STRIP_ROWS = 4, 2 * _PATCH  # only these are matched
_FEWEST_PATCHES, _MOST_PATCHES = 40, 500
_ROUGHEST = 0.5  # pixels of disparity, root mean square, about a patch's plane
_LEAST_CORRELATION, _LEAST_PRECISION = 0.8, 0.2  # the latter in pixels
_ITERATIONS = 4
_FIT_UNIT = 0.5  # pixels; patches that miss the fit by more than about this do not count
_NEGLIGIBLE = 0.15  # pixels; resampling would blur more than it mends
_BAND_ROWS = 256


def measure_y_parallax(
    match: _Match, left: Tensor, right: Tensor, search: tuple[int, int]
) -> YParallax | None:
    """How many rows lower a point lies in the right image, by its place there, if that matters."""
    if len(left) < _STRIPS * _STRIP_ROWS or left.shape[1] < _PATCH:
        return None
    tops = ((torch.arange(_STRIPS) + 0.5) * len(left) / _STRIPS).long() - _STRIP_ROWS // 2
    rows = (tops[:, None] + torch.arange(_STRIP_ROWS)).flatten()
    disparity, _ = match(left[rows], right[rows], search)
    columns = torch.arange(left.shape[1])
    maps = torch.broadcast_tensors(left[rows], columns - disparity, rows[:, None].float())
    strips = torch.stack(maps).unflatten(1, (_STRIPS, _STRIP_ROWS))
    patches = strips.unfold(2, _PATCH, _PATCH // 2).unfold(3, _PATCH, _PATCH // 2)
    grey, x, y = patches.reshape(3, -1, _PATCH**2)

    # Disparities that are free at each pixel would hide the y-parallax, so each patch is a plane.
    steps = torch.linspace(-1, 1, _PATCH)
    plane = functional.pad(torch.cartesian_prod(steps, steps), (1, 0), value=1)
    flat = x @ (plane @ plane.pinverse())
    (usable,) = torch.where((x - flat).std(1) < _ROUGHEST)
    if len(usable) < _FEWEST_PATCHES:
        return None
    usable = usable[:: 1 + len(usable) // _MOST_PATCHES]
    shifts = _vertical_shifts(grey[usable], right, flat[usable], y[usable], plane)
    found = shifts.isfinite()
    if found.sum() < _FEWEST_PATCHES:
        return None
    points = torch.stack([flat.mean(1), y.mean(1)], 1)[usable][found].double().numpy()
    fit = YParallax.fit(points, shifts[found].numpy(), _FIT_UNIT)
    return fit if np.sqrt(np.mean(fit.at(points) ** 2)) > _NEGLIGIBLE else None


def without_y_parallax(right: Tensor, parallax: YParallax) -> Tensor:
    """The right image, moved up or down to the rows of the left one."""
    moved, (height, width) = torch.empty_like(right), right.shape
    for top in range(0, height, _BAND_ROWS):
        rows = torch.arange(top, min(top + _BAND_ROWS, height))
        knots = np.meshgrid(np.linspace(0, width - 1, 33), rows.numpy())
        # A parabola is not trusted beyond the patches.
        places = np.stack(knots, -1).clip(parallax.bounds[:2], parallax.bounds[2:])
        shift = torch.from_numpy(parallax.at(places)).float()
        shift = functional.interpolate(shift[None], width, mode="linear", align_corners=True)[0]
        whole, band = shift.floor(), moved[top : top + _BAND_ROWS].zero_()
        for step, weight in enumerate(_cubic_weights(shift - whole), -1):
            band.addcmul_(
                right.gather(0, (whole.long() + rows[:, None] + step).clamp_(0, height - 1)), weight
            )
    return moved


def _vertical_shifts(grey: Tensor, right: Tensor, x: Tensor, y: Tensor, plane: Tensor) -> Tensor:
    """Least-squares matching of patches [P,pixels] that start at `x`, `y`. NaN where it fails."""
    grey, shift = _normalised(grey), torch.zeros(len(grey), 1)
    patches = grey.view(-1, _PATCH, _PATCH)
    down, across = (each.flatten(1)[..., None] for each in torch.gradient(patches, dim=(1, 2)))
    design = torch.cat([down, across * plane, plane.expand(len(grey), -1, -1)], 2)
    inverse = torch.linalg.inv((design.mT @ design).nan_to_num() + 1e-4 * torch.eye(7))
    for _ in range(_ITERATIONS):
        seen = _normalised(_sampled(right, x, y + shift))
        step = (inverse @ (design.mT @ (grey - seen)[..., None]))[..., 0].clamp(-1, 1)
        shift, x = shift + step[:, :1], x + step[:, 1:4] @ plane.T
    deviation = (grey - seen).std(1) * inverse[:, 0, 0].sqrt()
    is_good = ((grey * seen).sum(1) > _LEAST_CORRELATION) & (deviation < _LEAST_PRECISION)
    return shift[:, 0].where(is_good, torch.nan)


def _normalised(patches: Tensor) -> Tensor:
    return functional.normalize(patches - patches.mean(1, keepdim=True))


def _sampled(image: Tensor, x: Tensor, y: Tensor) -> Tensor:
    height, width = image.shape
    left, top, total = x.floor(), y.floor(), torch.zeros_like(x)
    columns = [(left.long() + step).clamp_(0, width - 1) for step in range(-1, 3)]
    across = _cubic_weights(x - left)
    for down, row_weight in enumerate(_cubic_weights(y - top), -1):
        starts = (top.long() + down).clamp_(0, height - 1).mul_(width)
        for column, weight in zip(columns, across, strict=True):
            total.addcmul_(row_weight * weight, image.take(starts + column))
    return total


def _cubic_weights(t: Tensor) -> list[Tensor]:
    """Catmull-Rom's. torch's own bicubic moves smooth images by up to 0.05 px."""
    u = 1 - t
    return [
        -t * u * u / 2,
        1 + t * t * (1.5 * t - 2.5),
        1 + u * u * (1.5 * u - 2.5),
        -u * t * t / 2,
    ]
