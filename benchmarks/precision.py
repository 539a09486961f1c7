"""How well band 4 of the quality raster foretells the errors of the public surveys.

python -m benchmarks.precision [CASE...] [--model NAME] [--keep FOLDER] [--publish]
"""

from pathlib import Path

import numpy as np

from stereo_plugin.engine.commands import evaluate, reconstruct
from stereo_plugin.engine.evaluation.uncertainty import UncertaintyTally
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.quality import open_deviations
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate

from .surveys import CASES, SURVEYS, Case, job_for, tabulate

# Each survey's images, and those whose surface stands in for truth where there is no laser.
SPLITS = {
    "town-frames": ["frames/*"],
    "town-pair": ["orthos/1_*"],
    "mountains-frames": ["frames/*_05_*", "frames/*_06_*"],
    "provence": ["img_0[12].tif", "img_0[23].tif"],
}
HEADER = ["Case", "Against", "Within one deviation, %", "Least sure fifth / surest"]


def surface_of(case: Case, output: Path, model: str) -> str:
    return reconstruct.run(job_for(case, output, model), ignore).values["output"]


def against_each_other(first: str, second: str) -> dict:
    """The differences less their median, against the root of the sum of both variances."""
    dsms = open_heights(first), open_heights(second)
    heights = [dsm.warp(dsms[0].grid, "near") for dsm in dsms]
    deviations = [open_deviations(dsm).warp(dsms[0].grid, "near") for dsm in dsms]
    differences, tally = np.subtract(*heights), UncertaintyTally()
    tally.add(differences - np.nanmedian(differences), np.hypot(*deviations))
    return tally.figures()


def row_for(name: str, folder: Path, model: str) -> list[str]:
    case = CASES[name]
    dsms = [
        surface_of(case._replace(images=images), folder / f"{name}-{index}.tif", model)
        for index, images in enumerate(SPLITS[name])
    ]
    if len(dsms) == 1:
        job = Evaluate(dsm=dsms[0], references=(str(SURVEYS / case.survey / case.reference),))
        against = f"`{case.reference}`"
        found = evaluate.run(job, ignore).values["scores"][0]["uncertainty"]
    else:
        against, found = "another pair", against_each_other(*dsms)
    share, ratio = found["within_one_deviation"], found["least_sure_to_surest"]
    row = [name, against, f"{share:.1f}", f"{ratio:.1f}"]
    print(*row, sep=" | ", flush=True)
    return row


if __name__ == "__main__":
    tabulate(__doc__, SPLITS, row_for, ("fusion.md", "precision", HEADER))
