"""Correlation, cost volume and peak search in Triton. See `torch_backend`.

A window has 8 * `octets` labels. All but the peak search take one octet of a few pixels in each
program, so that one compiled kernel serves every search range.
"""

import triton
import triton.language as tl

from . import torch_backend

_PRIOR_TRUNCATION = tl.constexpr(torch_backend.PRIOR_TRUNCATION)
_NORM_EPSILON = tl.constexpr(torch_backend.NORM_EPSILON)


@triton.jit
def _block(octets: tl.tensor, PIXELS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's pixels [PIXELS,1] and labels [1,8]."""
    pixel = tl.program_id(0) // octets * PIXELS + tl.arange(0, PIXELS)[:, None]
    return pixel, tl.program_id(0) % octets * 8 + tl.arange(0, 8)[None, :]


@triton.jit
def _partners(
    offset: tl.tensor,
    pixel: tl.tensor,
    labels: tl.tensor,
    pixels: tl.tensor,
    left_pixels: tl.tensor,
    width: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """The pixel that each label points at in the other view, and whether it is in the image."""
    disparity = tl.load(offset + pixel, pixel < pixels, 0) + labels
    is_left = pixel < left_pixels
    step = tl.where(is_left, -disparity, disparity)
    column = pixel % width + step
    partner = pixel + tl.where(is_left, left_pixels, -left_pixels) + step
    return partner, (pixel < pixels) & (column >= 0) & (column < width)


@triton.jit
def _eight_channels(pixel: tl.tensor, start: tl.constexpr, CHANNELS: tl.constexpr) -> tl.tensor:
    return pixel.to(tl.int64)[:, :, None] * CHANNELS + start + tl.arange(0, 8)[None, None, :]


@triton.jit(do_not_specialize=["pixels", "left_pixels", "width", "octets"])
def correlate(
    features: tl.tensor,
    offset: tl.tensor,
    scores: tl.tensor,
    pixels: tl.tensor,
    left_pixels: tl.tensor,
    width: tl.tensor,
    octets: tl.tensor,
    CHANNELS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """Features of any precision; sums in float32."""
    pixel, labels = _block(octets, PIXELS)
    partner, inside = _partners(offset, pixel, labels, pixels, left_pixels, width)
    real = pixel < pixels
    products = tl.zeros((PIXELS, 8), tl.float32)
    own_squares = tl.zeros((PIXELS, 1), tl.float32)
    other_squares = tl.zeros((PIXELS, 8), tl.float32)
    for start in tl.static_range(0, CHANNELS, 8):
        own = tl.load(features + _eight_channels(pixel, start, CHANNELS), real[:, :, None], 0.0)
        other = tl.load(
            features + _eight_channels(partner, start, CHANNELS), inside[:, :, None], 0.0
        )
        own, other = own.to(tl.float32), other.to(tl.float32)
        products += tl.sum(own * other, 2)
        own_squares += tl.sum(own * own, 2)
        other_squares += tl.sum(other * other, 2)
    lengths = (tl.sqrt(own_squares) + _NORM_EPSILON) * (tl.sqrt(other_squares) + _NORM_EPSILON)
    tl.store(scores + pixel.to(tl.int64) * (8 * octets) + labels, products / lengths, real)


@triton.jit(do_not_specialize=["pixels", "left_pixels", "width", "octets"])
def correlate_gradient(
    features: tl.tensor,
    offset: tl.tensor,
    by_score: tl.tensor,
    by_feature: tl.tensor,
    pixels: tl.tensor,
    left_pixels: tl.tensor,
    width: tl.tensor,
    octets: tl.tensor,
    CHANNELS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """Adds to `by_feature`, for features of length 1; their scaling is left to torch."""
    pixel, labels = _block(octets, PIXELS)
    partner, inside = _partners(offset, pixel, labels, pixels, left_pixels, width)
    weight = tl.load(by_score + pixel.to(tl.int64) * (8 * octets) + labels, inside, 0.0)[:, :, None]
    real, seen = (pixel < pixels)[:, :, None], inside[:, :, None]
    for start in tl.static_range(0, CHANNELS, 8):
        at_own = _eight_channels(pixel, start, CHANNELS)
        at_other = _eight_channels(partner, start, CHANNELS)
        by_own = tl.sum(weight * tl.load(features + at_other, seen, 0.0), 1, keep_dims=True)
        by_other = weight * tl.load(features + at_own, real, 0.0)
        tl.atomic_add(by_feature + at_own, by_own, real, sem="relaxed")
        tl.atomic_add(by_feature + at_other, by_other, seen, sem="relaxed")


@triton.jit(do_not_specialize=["pixels", "octets"])
def costs(
    scores: tl.tensor,
    gain: tl.tensor,
    centre: tl.tensor,
    prior_weight: tl.tensor,
    out: tl.tensor,
    pixels: tl.tensor,
    octets: tl.tensor,
    PIXELS: tl.constexpr,
) -> None:
    pixel, labels = _block(octets, PIXELS)
    real = pixel < pixels
    at = pixel.to(tl.int64) * (8 * octets) + labels
    distance = tl.minimum(tl.abs(labels - tl.load(centre + pixel, real, 0.0)), _PRIOR_TRUNCATION)
    likeness = tl.load(scores + at, real, 0.0) * tl.load(gain + pixel, real, 0.0)
    tl.store(out + at, distance * tl.load(prior_weight + pixel, real, 0.0) - likeness, real)


@triton.jit
def _lowest(values: tl.tensor, labels: tl.tensor, count: tl.tensor) -> tl.tensor:
    """The first label of the least value; within the window even if all are NaN."""
    is_least = values == tl.min(values, 1, keep_dims=True)
    return tl.minimum(tl.min(tl.where(is_least, labels, count), 1, keep_dims=True), count - 1)


@triton.jit(do_not_specialize=["pixels", "plane", "octets"])
def peaks(
    beliefs: tl.tensor,
    scores: tl.tensor,
    offset: tl.tensor,
    out_labels: tl.tensor,
    out_beliefs: tl.tensor,
    out_scores: tl.tensor,
    pixels: tl.tensor,
    plane: tl.tensor,
    octets: tl.tensor,
    PIXELS: tl.constexpr,
    LABELS: tl.constexpr,
) -> None:
    count = 8 * octets
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)[:, None]
    labels = tl.arange(0, LABELS)[None, :]
    real = pixel < pixels
    start = pixel.to(tl.int64) * count
    values = tl.load(beliefs + start + labels, real & (labels < count), float("inf"))
    best = _lowest(values, labels, count)
    runner_up = _lowest(tl.where(tl.abs(labels - best) <= 1, float("inf"), values), labels, count)

    slot = tl.arange(0, 4)[None, :]
    chosen = tl.where(slot == 3, runner_up, tl.minimum(tl.maximum(best + slot - 1, 0), count - 1))
    to = pixel + (pixel // plane * 3 + slot).to(tl.int64) * plane
    tl.store(out_labels + to, (chosen + tl.load(offset + pixel, real, 0)).to(tl.float32), real)
    tl.store(out_beliefs + to, tl.load(beliefs + start + chosen, real, 0.0), real)
    tl.store(out_scores + to, tl.load(scores + start + chosen, real, 0.0), real)
