"""Trains the shipped models: `python -m scripts.train [fast] [accurate]`. It can be resumed."""

import argparse
import time
from dataclasses import asdict

import numpy as np
import torch

from benchmarks.pairs import Pair, Score, mean_score
from scripts.training_data import CACHE, training_pairs, validation_sets
from stereo_plugin.engine.learning.optimiser import Soap
from stereo_plugin.engine.learning.supervised import Schedule, train
from stereo_plugin.engine.matching.architecture import ACCURATE, FAST
from stereo_plugin.engine.matching.devices import choose_device
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model import Model
from stereo_plugin.engine.matching.model_file import model_path, write_model

# The basics first, then other scales and wide ranges.
RECIPES = {
    "fast": (FAST, [Schedule(5250, 5e-3), Schedule(3750, 3e-3, seed=1, varied=True)]),
    "accurate": (ACCURATE, [Schedule(6750, 4e-3), Schedule(7500, 2.5e-3, seed=1, varied=True)]),
}
_CHECKPOINT_EVERY, _VALIDATE_EVERY = 250, 2000


def validate(matcher: Matcher, pairs: list[Pair]) -> Score:
    found = [matcher.match(*map(torch.from_numpy, (p.left, p.right)), p.search) for p in pairs]
    return mean_score([matches.disparity.cpu().numpy() for matches in found], pairs)


def train_model(name: str, device: str) -> None:
    architecture, schedules = RECIPES[name]
    torch.set_flush_denormal(True)  # saturated weights give gradients that slow a CPU down
    torch.manual_seed(0)
    matcher = Matcher(Model(architecture), *choose_device(device, print))
    optimiser = Soap(matcher.model.parameters(), schedules[0].rate)
    checkpoint, first_step = CACHE / f"{name}.checkpoint", 0
    if checkpoint.exists():
        first_step, weights, moments = torch.load(checkpoint, matcher.device, weights_only=True)
        matcher.model.load_state_dict(weights)
        optimiser.load_state_dict(moments)

    pairs, validation, losses = training_pairs(), validation_sets(), []
    for step, loss in train(matcher, optimiser, pairs, schedules, first_step):
        losses.append(loss)
        if step % _CHECKPOINT_EVERY == 0:
            draft = checkpoint.with_suffix(".draft")
            torch.save((step, matcher.model.state_dict(), optimiser.state_dict()), draft)
            draft.replace(checkpoint)
        if step % _VALIDATE_EVERY == 0 or step == _CHECKPOINT_EVERY:
            scores = [f"{kind} {validate(matcher, each)}" for kind, each in validation.items()]
            print(time.strftime("%X"), name, step, f"{np.mean(losses):.3f}", *scores, flush=True)
            losses.clear()
    record = {"data": ["middlebury-train", "generated"], "schedules": list(map(asdict, schedules))}
    write_model(model_path(name), matcher.model, record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(RECIPES))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    for model in arguments.models:
        train_model(model, arguments.device)
