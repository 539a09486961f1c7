"""Trains the shipped models: `python -m scripts.train [fast] [accurate]`. It can be resumed."""

import argparse
import time
from typing import NamedTuple

import numpy as np
import torch

from scripts.pairs import Pair, Score, mean_score
from scripts.training_data import CACHE, training_pairs, validation_sets
from stereo_plugin.engine.learning.supervised import SupervisedObjective
from stereo_plugin.engine.learning.trainer import OptimiserSettings, Trainer, TrainingBudget
from stereo_plugin.engine.matching.architecture import ACCURATE, FAST
from stereo_plugin.engine.matching.cnn_crf import CnnCrf
from stereo_plugin.engine.matching.devices import choose_device
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import model_path, write_model


class Phase(NamedTuple):
    steps: int
    rate: float
    varied: bool = False  # see `SupervisedObjective`

    def optimiser(self) -> OptimiserSettings:
        return OptimiserSettings(self.rate, whole=True, warm_up_steps=60, decay_share=2 / 3)


# The basics first, then other scales and wide ranges.
RECIPES = {
    "fast": (FAST, [Phase(5250, 5e-3), Phase(3750, 3e-3, varied=True)]),
    "accurate": (ACCURATE, [Phase(6750, 4e-3), Phase(7500, 2.5e-3, varied=True)]),
}
_CHECKPOINT_EVERY, _VALIDATE_EVERY = 250, 2000


def validate(matcher: Matcher, pairs: list[Pair]) -> Score:
    found = [matcher.match(*map(torch.from_numpy, (p.left, p.right)), p.search) for p in pairs]
    return mean_score([matches.disparity.cpu().numpy() for matches in found], pairs)


def train_model(name: str, device: str) -> None:
    architecture, phases = RECIPES[name]
    torch.set_flush_denormal(True)  # saturated weights give gradients that slow a CPU down
    torch.manual_seed(0)
    matcher = Matcher(CnnCrf(architecture), *choose_device(device, print))
    pairs, validation, losses = training_pairs(), validation_sets(), []
    for number, phase in enumerate(phases):
        trainer = Trainer(matcher, phase.optimiser(), (number,))
        checkpoint = CACHE / f"{name}_{number}.checkpoint"
        if checkpoint.exists():
            trainer.restore(torch.load(checkpoint, matcher.device, weights_only=True))
        objective = SupervisedObjective(pairs, varied=phase.varied)
        for step in trainer.run(objective, TrainingBudget(phase.steps), time.monotonic):
            losses.append(step.loss)
            if trainer.steps % _CHECKPOINT_EVERY == 0:
                torch.save(trainer.state(), draft := checkpoint.with_suffix(".draft"))
                draft.replace(checkpoint)
            if trainer.steps % _VALIDATE_EVERY == 0 or step.progress == 1:
                scores = [f"{kind} {validate(matcher, each)}" for kind, each in validation.items()]
                print(name, number, trainer.steps, f"{np.mean(losses):.3f}", *scores, flush=True)
                losses.clear()
    record = {"data": ["middlebury-train", "generated"], "phases": [p._asdict() for p in phases]}
    write_model(model_path(name), matcher.model, record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(RECIPES))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    for model in arguments.models:
        train_model(model, arguments.device)
