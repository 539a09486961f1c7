"""What each part of a model adds, and what other solvers cost. Rewrites its table in the docs."""

import argparse
import time
from dataclasses import replace

from scripts.pairs import SCORING_SETS, read_set
from scripts.train import Schedule
from scripts.training_data import TrainingPairs
from stereo_plugin.engine.learning.supervised import SupervisedObjective
from stereo_plugin.engine.learning.trainer import Trainer, TrainingBudget
from stereo_plugin.engine.matching.cnn_crf import CnnCrf
from stereo_plugin.engine.matching.crf import SOLVERS
from stereo_plugin.engine.matching.matcher import Matcher

from .matching import score_of, seconds_of, timed_pair
from .tables import publish

# Each variant's changes to every level, and the rate at which its pairwise term is fitted again.
_VARIANTS = {
    "Unary network only": ({"solver": "none", "pairwise_width": 0, "refiner_width": 0}, 0),
    "+ CRF with contrast weights": ({"pairwise_width": 0, "refiner_width": 0}, 5e-2),
    "+ learned pairwise terms": ({"refiner_width": 0}, 3e-3),
    "+ refinement and confidence": ({}, 0),
    "All, with two rounds of sweeps": ({"solver": "sweep-twice"}, 3e-3),
    "All, with 8-path SGM as the solver": ({"solver": "sgm"}, 3e-3),
}


def sweep_twice(backend, costs, offset, penalties):
    """In the second round, the rows hear only what the columns added, and the reverse."""
    across, down = penalties.chunk(2, 1)
    rows = backend.sweep(costs, offset, across, False)
    from_columns = backend.sweep(rows, offset, down, True) - rows
    rows = backend.sweep(costs + from_columns, offset, across, False) - from_columns
    return backend.sweep(rows, offset, down, True)


SOLVERS["sweep-twice"] = sweep_twice


def variant(shipped: Matcher, changes: dict) -> Matcher:
    architecture = shipped.model.architecture
    levels = tuple(replace(level, **changes) for level in architecture.levels)
    model = CnnCrf(replace(architecture, levels=levels, multi_scale=False, one_sided=False))
    model.load_state_dict(shipped.model.state_dict(), strict=False)
    return shipped.with_model(model)


def main(model: str, steps: int) -> None:
    shipped, pairs, rows = Matcher.load(model, "cpu"), TrainingPairs(), []
    sets = [read_set(name) for name in SCORING_SETS]
    for name, (changes, rate) in _VARIANTS.items():
        matcher = variant(shipped, changes)
        if rate:
            trainer = Trainer(matcher, Schedule(steps, rate).optimiser(), (0,))
            for key, parameter in matcher.model.named_parameters():
                parameter.requires_grad = ".pairwise." in key
            list(trainer.run(SupervisedObjective(pairs), TrainingBudget(steps), time.monotonic))
        bad = [f"{score_of(matcher, each).bad:.1f}" for each in sets]
        rows.append([name, *bad, f"{seconds_of(matcher, timed_pair(), 3):.2f}"])
    publish("matching.md", "ablation", [f"`{model}`: bad, %", *SCORING_SETS, "s per Mpx"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--steps", type=int, default=120)
    main(**vars(parser.parse_args()))
