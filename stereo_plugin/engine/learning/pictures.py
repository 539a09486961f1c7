"""Pictures of one tile before and after learning."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.image import imsave

from ..matching.matcher import Matcher
from .contrastive import strips
from .tiles import PairCrop, TrainingTile

_KINDS = ("disparity", "kept", "similarity")
_LINE_SHAPE = (64, 256)


def paths_in(folder: Path) -> dict[str, dict[str, Path]]:
    times = ("before", "after")
    return {name: {kind: folder / f"{name}_{kind}.png" for kind in _KINDS} for name in times}


@torch.no_grad()
def draw(
    matchers: dict[str, Matcher], tile: TrainingTile, files: dict[str, dict[str, Path]]
) -> None:
    """Each matcher's `_KINDS` of picture, in the same colours."""
    left, right = tile.images
    found = {name: each.match(left, right, tile.search)[0].cpu() for name, each in matchers.items()}
    kept = np.concatenate([each[each.isfinite()] for each in found.values()])
    low, middle, high = np.percentile(kept if len(kept) else tile.search, [1, 50, 99])
    row = (tile.held_out.start + tile.held_out.stop - _LINE_SHAPE[0]) // 2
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
