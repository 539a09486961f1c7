"""Finds the disparities of a pair by matching small copies of it."""

import math
from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from ...protocol.messages import UserError

_SMALL_PIXELS = 100_000
_FEWEST_MATCHES = 0.01  # of the pixels with data
_SMALLEST_SIDE, _WIDEST_REACH = 96, 1024  # small pixels
_MATCHES_PER_OUTLIER, _SPARE_SHARE = 2000, 0.05
_PATCH = 5  # small pixels; lone matches, which are often false, do not fill one


def find_range(
    match: Callable[[Tensor, Tensor, tuple[int, int]], tuple[Tensor, Tensor]],
    left: Tensor,
    right: Tensor,
) -> tuple[int, int]:
    """The lowest and highest disparity, widened only a little: spare labels add false matches."""
    most = max(min(left.shape) // _SMALLEST_SIDE, 1)
    factor = min(math.ceil((left.numel() / _SMALL_PIXELS) ** 0.5), most)
    if min(left.shape) < _PATCH:
        raise _too_little_in_common()
    small = [functional.avg_pool2d(image[None], factor)[0] for image in (left, right)]
    reach = min(small[0].shape[1] * 3 // 4, _WIDEST_REACH)
    disparity, _ = match(small[0], small[1], (-reach, reach))
    # Pooling keeps NaN, so only patches that are matched throughout count.
    top, bottom = (
        sign * functional.max_pool2d(sign * disparity[None], _PATCH, 2, ceil_mode=True)
        for sign in (1, -1)
    )
    found = top[top - bottom < _PATCH].cpu().sort().values
    if 4 * len(found) <= _FEWEST_MATCHES * small[0].isfinite().sum():
        raise _too_little_in_common()
    stray = len(found) // _MATCHES_PER_OUTLIER
    lowest, highest = factor * found[stray].item(), factor * found[-1 - stray].item()
    spare = _SPARE_SHARE * (highest - lowest) + factor + 2
    return math.floor(lowest - spare), math.ceil(highest + spare)


def _too_little_in_common() -> UserError:
    return UserError(
        "no_matches",
        "The two images have too little in common to match. "
        "Check that they overlap, show texture and are aligned row for row.",
    )
