"""What default learning does to the scores: `python -m benchmarks.learning [SET...]`.

Each set is learned from once for each seed. `learning_sets` says how it is scored.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from stereo_plugin.engine.commands import learn
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.learn import Learn

from .learning_sets import BLOCKS, PAIRS, DataSet, HardBlock, Pairs, PublicBlock, Town
from .tables import publish

SETS: dict[str, Callable[[str, Path], DataSet]] = {
    "hard-block": HardBlock,
    **dict.fromkeys(BLOCKS, PublicBlock),
    "rendered-town": Town,
    **dict.fromkeys(PAIRS, Pairs),
}
HEADER = ["Set", "Seed", "Seconds", "Steps", "Recall %", "Accuracy %", "Bad %", "NMAD", "Water %"]


def learned(data: DataSet, output: Path, clock: Callable[[], float], **options: Any) -> list[str]:
    """The seconds, the steps and the figures of one run."""
    job = Learn(output=str(output), device="cpu", **data.imagery | options)
    start = clock()
    with patch("time.monotonic", clock):
        result = learn.run(job, ignore)
    seconds, steps = clock() - start, sum(each["steps"] for each in result.values["rounds"])
    print(*result.summary, result.values["rounds"], sep="\n")
    if not result.values["improved"]:
        return [f"{seconds:.0f}", f"{steps}, dropped", *[""] * 5]
    return [f"{seconds:.0f}", str(steps), *data.figures(job.output).cells()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"of {', '.join(SETS)}; all if left out")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", default="accurate")
    parser.add_argument("--recipe", default="tuned")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--cpu-time", action="store_true", help="count it, on a busy machine")
    parser.add_argument("--no-truth", action="store_true", help="skip learning from true labels")
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    parser.add_argument("--publish", action="store_true", help="write the figures into the docs")
    given = parser.parse_args()
    if unknown := set(given.sets) - set(SETS):
        parser.error(f"no such set: {', '.join(sorted(unknown))}")
    options = {"model": given.model, "recipe": given.recipe, "steps": given.steps}
    clock, rows = time.process_time if given.cpu_time else time.monotonic, []
    for name in given.sets or SETS:
        with TemporaryDirectory() as scratch:
            data = SETS[name](name, Path(scratch))
            runs: dict[str, dict[str, Any]] = {str(seed): {"seed": seed} for seed in given.seeds}
            if isinstance(data, HardBlock) and not given.no_truth:
                runs["true labels"] = {"reference": (data.files.true_dsm,)}
            rows.append([name, "before", "", "", *data.figures(given.model).cells()])
            print(*rows[-1], flush=True)
            for label, own in runs.items():
                output = Path(given.keep or scratch, f"{name} {label}.safetensors")
                rows.append([name, label, *learned(data, output, clock, **options | own)])
                print(*rows[-1], flush=True)
    if given.publish:
        publish("learning.md", "results", HEADER, rows)


if __name__ == "__main__":
    main()
