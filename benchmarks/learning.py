"""What default learning does to the scores: `python -m benchmarks.learning`.

Each set is learned from without its reference: aerial-lidar once, and the sets where learning must
do no harm once for each seed. A run with default settings rewrites the tables that it covers.
"""

import argparse
import time
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from scripts.pairs import DATA, read_set
from stereo_plugin.engine.commands import evaluate, learn, reconstruct
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import checksum, read_model
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.learn import Learn
from stereo_plugin.protocol.jobs.survey import SurveyJob

from .matching import score_of
from .surveys import CASES, SURVEYS, job_for
from .tables import publish

TOWN = "rendered-town"
SETS = ("aerial-lidar", TOWN, "kitti", "middlebury-test")
PUBLISHED_SETS = SETS[:2]
_TOWN_CASE = CASES["town-pair"]


class Figures(NamedTuple):
    recall: float
    accuracies: list[float]  # at the set's threshold, or at 0.3, 0.5 and 1 m
    bad: float

    def cells(self) -> list[str]:
        accuracy = " / ".join(f"{each:.1f}" for each in self.accuracies)
        return [f"{self.recall:.1f}", accuracy, f"{self.bad:.1f}"]

    def changes_from(self, start: "Figures") -> list[str]:
        accuracy = min(a - b for a, b in zip(self.accuracies, start.accuracies, strict=True))
        changes = self.recall - start.recall, accuracy, self.bad - start.bad
        return [f"{change:+.2f}" for change in changes]


class DataSet:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self._figures: dict[str, Figures] = {}

    def imagery(self) -> dict[str, Any]:
        if self.name == TOWN:
            job = job_for(_TOWN_CASE, self._folder / "dsm.tif", "accurate")
            return {field.name: getattr(job, field.name) for field in fields(SurveyJob)}
        folders = sorted((DATA / "pairs" / self.name).iterdir())
        return {"pair": tuple((str(f / "left.png"), str(f / "right.png")) for f in folders)}

    def figures(self, model: str) -> Figures:
        weights = checksum(read_model(model).model)
        if weights not in self._figures:
            self._figures[weights] = (self._of_dsm if self.name == TOWN else self._of_pairs)(model)
        return self._figures[weights]

    def _of_pairs(self, model: str) -> Figures:
        recall, accuracy, bad = score_of(Matcher.load(model, "cpu"), read_set(self.name))
        return Figures(recall, [accuracy], bad)

    def _of_dsm(self, model: str) -> Figures:
        """Bad is the share of the laser points with no height within 1 m."""
        job = job_for(_TOWN_CASE, self._folder / "dsm.tif", model)
        reconstruct.run(job, ignore)
        laser = str(SURVEYS / TOWN / _TOWN_CASE.reference)
        values = evaluate.run(Evaluate(dsm=job.output, references=(laser,)), ignore).values
        recall, accuracies = values["recall"], list(values["accuracy"].values())
        return Figures(recall, accuracies, 100 - recall * accuracies[-1] / 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model")
    parser.add_argument("--recipe")
    parser.add_argument("--steps", type=int)
    options = vars(parser.parse_args())
    names, seeds = options.pop("sets"), options.pop("seeds")
    parent, stages, runs = options.get("model", "accurate"), [], []
    with TemporaryDirectory() as folder:
        for data in (DataSet(name, Path(folder)) for name in names):
            for seed in range(1 if data.name == "aerial-lidar" else seeds):
                output = str(Path(folder, "learned.safetensors"))
                settings = data.imagery() | options | {"device": "cpu"}
                start = time.perf_counter()
                result = learn.run(Learn(output=output, seed=seed, **settings), ignore)
                seconds, rounds = time.perf_counter() - start, result.values["rounds"]
                before, after = data.figures(parent), data.figures(output)
                accepted = ", ".join(str(n) for n, r in enumerate(rounds, 1) if r["accepted"])
                changes = after.changes_from(before)
                runs.append([data.name, str(seed), f"{seconds:.0f}", accepted or "none", *changes])
                print(*result.summary[1:], sep="\n")
                print(
                    *runs[-1],
                    [each["steps"] for each in rounds],
                    "|",
                    *before.cells(),
                    "to",
                    *after.cells(),
                    flush=True,
                )
                if seed == 0 and data.name in PUBLISHED_SETS:
                    models = {"SGM": "sgm", "Pretrained": parent}
                    for number, each in enumerate(rounds, 1):
                        models[f"Round {number}" + " (dropped)" * (not each["accepted"])] = each[
                            "model"
                        ]
                    for label, model in models.items():
                        stages.append([data.name, label, *data.figures(model).cells()])
                        print(*stages[-1], flush=True)
    if not options and set(names) >= set(PUBLISHED_SETS):
        publish(
            "learning.md", "rounds", ["Set", "Model", "Recall %", "Accuracy %", "Bad %"], stages
        )
    if not options and set(names) == set(SETS):
        header = ["Set", "Seed", "Seconds", "Rounds accepted", "Recall", "Accuracy", "Bad"]
        publish("learning.md", "seeds", header, runs)


if __name__ == "__main__":
    main()
