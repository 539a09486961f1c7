"""Trains the shipped models: `python -m scripts.train [fast] [accurate]`. It can be resumed."""

import argparse
import os
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from scripts.pairs import Pair, Score, mean_score
from scripts.training_data import CACHE, TrainingPairs, validation_sets
from stereo_plugin.engine.learning.supervised import SupervisedObjective
from stereo_plugin.engine.learning.trainer import OptimiserSettings, Trainer, TrainingBudget
from stereo_plugin.engine.matching.architecture import ACCURATE, FAST
from stereo_plugin.engine.matching.cnn_crf import CnnCrf
from stereo_plugin.engine.matching.devices import choose_device
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import checksum, model_path, read_model, write_model


class Schedule(NamedTuple):
    steps: int
    rate: float
    crops_per_step: int = 12
    crop: tuple[int, int] = (160, 320)

    def optimiser(self) -> OptimiserSettings:
        return OptimiserSettings(self.rate, whole=True, warm_up_steps=60, decay_share=0.7)


RECIPES = {
    "fast": (FAST, Schedule(3750, 4e-3)),
    "accurate": (ACCURATE, Schedule(2280, 3e-3)),
}
_CHECKPOINT_EVERY, _VALIDATE_EVERY = 100, 2000


def validate(matcher: Matcher, pairs: list[Pair]) -> Score:
    with torch.backends.cudnn.flags(enabled=True):  # no tuning for shapes that come once
        found = [matcher.match(*map(torch.from_numpy, (p.left, p.right)), p.search) for p in pairs]
    return mean_score([matches.disparity.cpu().numpy() for matches in found], pairs)


def train_model(name: str, device: str, workers: int, parents: Path | None, minutes: float) -> None:
    architecture, schedule = RECIPES[name]
    torch.set_flush_denormal(True)  # saturated weights give gradients that slow a CPU down
    torch.backends.cudnn.benchmark = True  # every batch has one shape
    torch.manual_seed(0)
    model, record = CnnCrf(architecture), {"data": ["middlebury-train", "textures", "generated"]}
    if parents:
        parent, made = read_model(str(parents / model_path(name).name))
        model.load_state_dict(parent.state_dict())
        record["parent"] = {"checksum": checksum(parent), "record": made}
    matcher = Matcher(model, *choose_device(device, print))
    trainer, checkpoint = Trainer(matcher, schedule.optimiser(), (0,)), CACHE / f"{name}.checkpoint"
    if checkpoint.exists():
        trainer.restore(torch.load(checkpoint, matcher.device, weights_only=True))

    objective = SupervisedObjective(TrainingPairs(), schedule.crop, schedule.crops_per_step, True)
    validation, losses = validation_sets(), []
    budget = TrainingBudget(seconds=60 * minutes) if minutes else TrainingBudget(schedule.steps)
    for step in trainer.run(objective, budget, time.monotonic, workers):
        losses.append(step.loss)
        if trainer.steps % _CHECKPOINT_EVERY == 0:
            torch.save(trainer.state(), draft := checkpoint.with_suffix(".draft"))
            draft.replace(checkpoint)
            print(f"{name} {trainer.steps}: {trainer.seconds:.0f} s, loss {np.mean(losses):.3f}")
            losses.clear()
        if trainer.steps % _VALIDATE_EVERY == 1 or step.progress == 1:
            print(
                name, *(f"{kind} {validate(matcher, each)};" for kind, each in validation.items())
            )
    record["schedule"] = schedule._replace(steps=trainer.steps)._asdict()
    write_model(model_path(name), matcher.model, record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(RECIPES))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=os.cpu_count() - 1, help="that draw batches")
    parser.add_argument("--parents", type=Path, help="a folder of models to continue from")
    parser.add_argument("--minutes", type=float, default=0, help="for each, in place of its steps")
    arguments = parser.parse_args()
    for model in arguments.models:
        train_model(
            model, arguments.device, arguments.workers, arguments.parents, arguments.minutes
        )
