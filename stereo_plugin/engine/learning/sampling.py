"""Tiles from all over a survey or a list of rectified pairs, up to a number of pixels."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ...protocol.events import Note, Progress, Report
from ...protocol.jobs.learn import Learn
from ...protocol.messages import Message, UserError
from ..commands.survey import block_of, orient_block
from ..core.calls import Caller
from ..core.grid import Window
from ..formats.images import Image, open_image
from ..matching.features import moments, standardised
from ..matching.matcher import Matcher
from ..surface.samples import sample_tiles
from .tiles import TilePair

WIDEST_RANGE = 1024
_GROUND_PIXELS = 256  # the side of a survey's tile, without its context
_TALLEST, _WIDEST = 384, 640  # of a pair's tile
_SMALLEST = 48
_OVERVIEW_PIXELS = 2e6
_LEAST_DATA = 0.25  # of a tile's pixels

_Cut = tuple[Tensor, tuple[int, int]]  # standardised images [2,H,W] and their disparities


def sample(job: Learn, matcher: Matcher, report: Report, pixels: float) -> list[TilePair]:
    """Any first few of the tiles are spread over the project too."""
    cuts = _of_pairs if job.pair else _of_survey
    tiles: list[TilePair] = []
    done, stage = 0, Message("Sampling tiles")
    for images, search in cuts(job, matcher, report, pixels):
        _check_range(search)
        has_data = images.isfinite().float().mean((1, 2)).min() >= _LEAST_DATA
        has_texture = (images.diff().abs() > 0).flatten(1).any(1).all()
        if has_data and has_texture and min(images.shape[1:]) >= _SMALLEST:
            tiles.append(TilePair.holding_out(images, search, len(tiles)))
            done += images[0].numel()
            report(Progress(stage, min(done, pixels), pixels))
            if done >= pixels:
                break
    return tiles


def _of_survey(job: Learn, matcher: Matcher, report: Report, pixels: float) -> Iterator[_Cut]:
    count = math.ceil(pixels / _GROUND_PIXELS**2)
    caller = Caller(report)
    placed = orient_block(job, block_of(job), caller).placed
    for tile in sample_tiles(placed, matcher, caller, count, _GROUND_PIXELS):
        yield torch.stack([standardised(image.cpu()) for image in tile[:2]]), tile.disparities


def _of_pairs(job: Learn, matcher: Matcher, report: Report, pixels: float) -> Iterator[_Cut]:
    pairs = [(open_image(left), open_image(right)) for left, right in job.pair]
    for left, right in pairs:
        if (left.width, left.height) != (right.width, right.height):
            raise UserError(
                "unequal_sizes",
                "{left} and {right} differ in size, so they are not a rectified pair. "
                "Give orthophotos or frames as images, with their cameras.",
                left=left.source,
                right=right.source,
            )
    if job.range:
        _check_range(job.range)
    # Few images are cut less often, as each cut loses the matches that cross it.
    fits = sum(left.width * left.height for left, _ in pairs) <= pixels
    rng = np.random.default_rng(job.seed)
    turns = deque(
        _of_pair(pairs[index], job.range, _WIDEST * (1 + fits), matcher, report, rng)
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
) -> Iterator[_Cut]:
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
