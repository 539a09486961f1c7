"""Contrastive learning against supervision: `python -m benchmarks.contrastive`.

One network starts twice from the same random weights, on seven KITTI pairs. It learns once from
its own paths and once from the true disparities, with the same strips, loss, optimiser and CPU
time. The error is that of winner-take-all on the other three pairs.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from scripts.pairs import Pair, read_set
from stereo_plugin.engine.learning import contrastive
from stereo_plugin.engine.learning.paths import NONE
from stereo_plugin.engine.learning.tiles import PairCrop, PixelSampler, TrainingTile
from stereo_plugin.engine.learning.trainer import (
    OptimiserSettings,
    Trainer,
    TrainingBudget,
)
from stereo_plugin.engine.matching.cnn_crf import CnnCrf
from stereo_plugin.engine.matching.devices import choose_device
from stereo_plugin.engine.matching.features import standardised
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import write_model
from stereo_plugin.engine.matching.tiling import aligned
from stereo_plugin.protocol.events import ignore

from .tables import publish

TRAINING_PAIRS = 7
RUNS = ["random", "contrastive", "supervised"]


def images_of(pair: Pair) -> torch.Tensor:
    return torch.stack([standardised(torch.from_numpy(i)) for i in (pair.left, pair.right)])


@torch.no_grad()
def error_of(matcher: Matcher, pairs: list[Pair]) -> float:
    """The percentage of reference pixels whose most similar partner is beyond the threshold."""
    errors = []
    for pair in pairs:
        height, width = pair.truth.shape
        padding = (0, aligned(width) - width, 0, aligned(height) - height)
        images = functional.pad(images_of(pair), padding, value=torch.nan)
        (strip,) = contrastive.strips(matcher, images, pair.search)
        lowest, highest = (limit - strip.lowest for limit in pair.search)
        winners = strip.bands[:height, :width, lowest : highest + 1].argmax(2) + pair.search[0]
        misses = np.abs(winners.numpy() - pair.truth)[np.isfinite(pair.truth)]
        errors.append(100 * np.mean(misses > pair.threshold))
    return float(np.mean(errors))


class TrueLabelObjective:
    """The contrastive objective's strips and loss, with true matches in place of paths."""

    def __init__(self, tiles: list[TrainingTile], pairs: list[Pair]) -> None:
        self.tiles, self.truths = tiles, [torch.from_numpy(pair.truth) for pair in pairs]
        self.sampler = PixelSampler([truth.isfinite() for truth in self.truths])

    def draw(self, rng: np.random.Generator) -> list[tuple[int, PairCrop]]:
        places = (self.sampler.draw(rng) for _ in range(contrastive.STRIPS_PER_STEP))
        return [(i, contrastive.strip_crop(self.tiles[i], *place, rng)) for i, *place in places]

    def loss(self, matcher: Matcher, batch: list) -> tuple[torch.Tensor, float]:
        return sum(self._strip_loss(matcher, *each) for each in batch) / len(batch), 1

    def _strip_loss(self, matcher: Matcher, index: int, crop: PairCrop) -> torch.Tensor:
        tile = self.tiles[index]
        (strip,) = contrastive.strips(matcher, crop.of(tile.images), crop.local(tile.search))
        disparity = (crop.of(self.truths[index].expand(2, -1, -1))[0] - crop.shift).round()
        partners, labels = torch.arange(crop.shape[1]) - disparity, disparity - strip.lowest
        known = (partners >= 0) & (partners < crop.shape[1]) & (labels < strip.bands.shape[2])
        matches = labels.where(known, NONE).long().numpy()
        return contrastive.strip_loss(strip, matches, contrastive.TUNED_PATHS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time for each run")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    arguments = parser.parse_args()
    pairs = read_set("kitti")
    training, scored = pairs[:TRAINING_PAIRS], pairs[TRAINING_PAIRS:]
    tiles = [TrainingTile(images_of(pair), pair.search, range(0)) for pair in training]
    rows = []
    for name in arguments.runs:
        torch.manual_seed(0)
        matcher = Matcher(CnnCrf(contrastive.COMPACT), *choose_device("cpu", ignore))
        trainer = Trainer(matcher, OptimiserSettings(contrastive.RATE), (0,))
        objectives = {
            "contrastive": contrastive.ContrastiveObjective(tiles, contrastive.TUNED_PATHS),
            "supervised": TrueLabelObjective(tiles, training),
        }
        if name != "random":
            budget = TrainingBudget(seconds=60 * arguments.minutes)
            for _ in trainer.run(objectives[name], budget, time.process_time):
                pass
        rows.append([name, str(trainer.steps), f"{error_of(matcher, scored):.2f}"])
        print("{}: {} steps, {}% error".format(*rows[-1]), flush=True)
        if arguments.keep:
            write_model(arguments.keep / f"{name}.safetensors", matcher.model, {})
    if arguments.runs == RUNS and arguments.minutes == parser.get_default("minutes"):
        publish("learning.md", "contrastive", ["Weights", "Steps", "Error %"], rows)


if __name__ == "__main__":
    main()
