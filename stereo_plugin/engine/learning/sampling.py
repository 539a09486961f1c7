"""Takes training tiles from rectified tiles, and cuts whole rectified pairs into such tiles."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from ...protocol.events import Note, Progress, Report
from ...protocol.messages import Message, UserError
from ..core.grid import Window
from ..matching.features import moments
from ..matching.matcher import Matcher
from .tiles import RectifiedTile, TrainingTile

if TYPE_CHECKING:  # training must not need GDAL
    from ..formats.images import Image

WIDEST_RANGE = 1024
_TALLEST, _WIDEST = 384, 640  # of a pair's tile
_SMALLEST = 48
_OVERVIEW_PIXELS = 2e6
_LEAST_DATA = 0.25  # of a tile's pixels


def sample(source: Iterable[RectifiedTile], pixels: float, report: Report) -> list[TrainingTile]:
    """The first tiles with data and texture, up to `pixels` in all, each with rows held out."""
    tiles: list[TrainingTile] = []
    done, stage = 0, Message("Sampling tiles")
    for images, search in source:
        _check_range(search)
        has_data = images.isfinite().float().mean((1, 2)).min() >= _LEAST_DATA
        has_texture = (images.diff().abs() > 0).flatten(1).any(1).all()
        if has_data and has_texture and min(images.shape[1:]) >= _SMALLEST:
            tiles.append(TrainingTile.holding_out(images, search, len(tiles)))
            done += images[0].numel()
            report(Progress(stage, min(done, pixels), pixels))
            if done >= pixels:
                break
    return tiles


def with_rows_aligned(tile: TrainingTile, matcher: Matcher) -> TrainingTile:
    """Without its y-parallax, as `match` will see it."""
    left, right = tile.images
    return tile._replace(images=torch.stack([left, matcher.align_rows(left, right, tile.search)]))


def tiles_of_pairs(
    pairs: Sequence[tuple[Image, Image]],
    search: tuple[int, int] | None,
    pixels: float,
    seed: int,
    matcher: Matcher,
    report: Report,
) -> Iterator[RectifiedTile]:
    """Random tiles from each pair in turn, so that any first few are a fair sample."""
    for left, right in pairs:
        if (left.width, left.height) != (right.width, right.height):
            raise UserError(
                "unequal_sizes",
                "{left} and {right} differ in size, so they are not a rectified pair. "
                "Give orthophotos or frames as images, with their cameras.",
                left=left.source,
                right=right.source,
            )
    if search:
        _check_range(search)
    # Few images are cut less often, as each cut loses the matches that cross it.
    fits = sum(left.width * left.height for left, _ in pairs) <= pixels
    rng = np.random.default_rng(seed)
    turns = deque(
        _of_pair(pairs[index], search, _WIDEST * (1 + fits), matcher, report, rng)
        for index in rng.permutation(len(pairs))
    )
    while turns:
        cuts = turns.popleft()
        if cut := next(cuts, None):
            turns.append(cuts)
            yield cut


def _of_pair(
    pair: tuple[Image, Image],
    search: tuple[int, int] | None,
    widest: int,
    matcher: Matcher,
    report: Report,
    rng: np.random.Generator,
) -> Iterator[RectifiedTile]:
    left, right = pair
    factor = math.ceil(math.sqrt(left.width * left.height / _OVERVIEW_PIXELS))
    overviews = [torch.from_numpy(image.read_grey(downscale=factor)) for image in pair]
    tones = [moments(overview) for overview in overviews]
    try:
        found = search or [factor * end for end in matcher.find_range(*overviews)]
    except UserError as error:
        if error.code != "no_matches":
            raise
        note = Message(
            "{left} and {right} have too little in common, and are left out.",
            left=left.source,
            right=right.source,
        )
        report(Note(note, warning=True))
        return
    del overviews

    lowest, highest = found
    across = math.ceil(left.width / max(widest, 4 * (highest - lowest)))
    down = math.ceil(left.height / _TALLEST)
    width, height = left.width // across, left.height // down
    shift = (lowest + highest) // 2 if across > 1 else 0
    for place in rng.permutation(across * down).tolist():
        column, row = place % across * width, place // across * height
        windows = [Window(start, row, width, height) for start in (column, column - shift)]
        views = [
            (torch.from_numpy(image.read_grey(window)) - mean) / deviation
            for image, window, (mean, deviation) in zip(pair, windows, tones, strict=True)
        ]
        yield torch.stack(views), (max(lowest - shift, -width), min(highest - shift, width))


def _check_range(search: tuple[int, int]) -> None:
    if not 0 <= search[1] - search[0] <= WIDEST_RANGE:
        raise UserError(
            "bad_range",
            "Disparities from {lowest} to {highest} cannot be learned from. Give the lower one "
            "first, inside the images and at most {limit} px apart, or use smaller images.",
            lowest=search[0],
            highest=search[1],
            limit=WIDEST_RANGE,
        )
