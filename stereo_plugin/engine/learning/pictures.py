"""Pictures of one tile before and after learning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.image import imsave

from ..core.shading import hillshade
from ..matching.matcher import Matcher
from .contrastive import strips
from .tiles import PairCrop, TrainingTile
from .validation import ValidationTile

_KINDS = ("disparity", "kept", "similarity")
_LINE_SHAPE = (64, 256)
_SHADED_SIDE, _GUTTER = 400, 8  # pixels
_SHADED_BASE = 0.4  # the base-to-height ratio that disparities are shaded for
_HOLE, _PAPER = (0.9, 0.55, 0.1), (1, 1, 1)


def paths_in(folder: Path) -> dict[str, dict[str, Path]]:
    times = ("before", "after")
    return {name: {kind: folder / f"{name}_{kind}.png" for kind in _KINDS} for name in times}


def draw_hillshades(
    matchers: Sequence[Matcher], tiles: Sequence[ValidationTile], file: Path
) -> None:
    """The largest held-out tile as each matcher measures it, side by side. Holes are orange."""
    tile = max(tiles, key=lambda each: int(each.visible.sum()))
    spare = [max(side - _SHADED_SIDE, 0) // 2 for side in tile.visible.shape]
    middle = tuple(slice(start, start + _SHADED_SIDE) for start in spare)
    panels = []
    for matcher in matchers:
        disparity = tile.matched_by(matcher)
        shade = hillshade(disparity[middle].numpy(), _SHADED_BASE)[..., None]
        empty = np.where(tile.images[0][middle].isnan()[..., None], _PAPER, _HOLE)
        panels += [np.where(np.isnan(shade), empty, shade), np.ones((len(shade), _GUTTER, 3))]
    imsave(file, np.hstack(panels[:-1]), format="png")


@torch.no_grad()
def draw(
    matchers: dict[str, Matcher], tile: TrainingTile, files: dict[str, dict[str, Path]]
) -> None:
    """Each matcher's `_KINDS` of picture, in the same colours."""
    left, right = tile.images
    found = {name: each.match(left, right, tile.search)[0].cpu() for name, each in matchers.items()}
    kept = np.concatenate([each[each.isfinite()] for each in found.values()])
    low, middle, high = np.percentile(kept if len(kept) else tile.search, [1, 50, 99])
    row = (len(left) - _LINE_SHAPE[0]) // 2
    rows = range(max(row, 0), min(row + _LINE_SHAPE[0], len(left)))
    line = PairCrop(rows, left.shape[1] // 2, round(middle), _LINE_SHAPE).of(tile.images)
    for name, matcher in matchers.items():
        *_, finest = strips(matcher, line, (0, 0))
        ours, theirs = finest.features[:, finest.features.shape[1] // 2].cpu()
        layers = {
            "disparity": (found[name], low, high, "viridis"),
            "kept": (found[name].isfinite().float(), 0, 1, "gray"),
            "similarity": (ours @ theirs.T, 0, 1, "magma"),
        }
        for kind, (values, least, most, colours) in layers.items():
            imsave(files[name][kind], values.numpy(), least, most, colours)
