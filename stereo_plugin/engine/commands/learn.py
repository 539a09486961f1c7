"""The steps of a learning run."""

from __future__ import annotations

import math
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from ...protocol.events import Note, Report, Result
from ...protocol.jobs.learn import Learn
from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import Message, UserError
from ..execution.checkpoints import FolderNotebook, fingerprint
from ..execution.work_folder import WorkFolder
from ..formats.images import list_images
from ..formats.outputs import Outputs
from ..learning import pictures
from ..learning.consistency import PIXELS_PER_STEP
from ..learning.course import Course, Round, TooFewMatches
from ..learning.recipes import RECIPES, Recipe
from ..learning.sampling import sample
from ..learning.summary import account, verdict
from ..learning.tiles import TilePair
from ..learning.training import Budget
from ..matching.devices import choose_device
from ..matching.matcher import Matcher
from ..matching.model import Model
from ..matching.model_file import StoredModel, checksum, model_path, read_model, write_model
from .survey import source_files

_DEFAULT_SECONDS = 280  # leaves time to start and to finish within five minutes
_FEWEST_PIXELS, _USUAL_PIXELS, _MOST_PIXELS = 0.2e6, 1.1e6, 12e6
_PIXELS_PER_MINUTE, _EPOCHS = 0.6e6, 10


def run(job: Learn, report: Report) -> Result:
    start, recipe = time.monotonic(), _recipe(job)
    count = min(job.rounds if recipe.label else 1, job.steps or job.rounds)
    output = Path(job.output)
    round_files = [output.with_stem(f"{output.stem}_round{n + 1}") for n in range(count)]
    inputs = [*source_files(job), *chain(*job.pair), model_path(job.model)]
    with ExitStack() as cleanup, Outputs(inputs) as outputs:
        draft, *round_drafts = map(outputs.claim, [output, *round_files])
        picture_files = _picture_files(job)
        picture_drafts = {
            name: {kind: outputs.claim(file) for kind, file in files.items()}
            for name, files in picture_files.items()
        }
        parent = _parent(job, recipe)
        first = Matcher(parent.model, *choose_device(job.device, report), report)
        classical = Matcher(read_model("sgm").model, first.device, first.kernels)
        referee = classical if job.model == "scratch" else None
        tiles = sample(job, referee or first, report, _pixels(job))
        record = _record(job, recipe, parent, tiles)

        work = WorkFolder(Path(f"{output.absolute()}.work"), fingerprint(tiles, record))
        cleanup.enter_context(work.claimed(report))
        notebook = FolderNotebook(work, start)
        if notebook.earlier_seconds:
            report(Note(Message("Resuming an interrupted run.")))
        thrifty = recipe.thrifty and not (job.steps or job.minutes)
        course = Course(first, tiles, recipe, job.seed, notebook, report, referee, thrifty)
        try:
            rounds = list(course.rounds(count, _budget(job, recipe, count, tiles)))
        except TooFewMatches:
            work.discard()  # there is nothing to resume
            raise UserError(
                "too_few_matches",
                "{image} and its partners give too few reliable matches to learn from. Choose "
                "images that overlap and show texture, and check their geometry.",
                image=_imagery(job)[0],
            ) from None

        entries = [_entry(each) for each in rounds]
        for number, (path, done) in enumerate(zip(round_drafts, rounds, strict=True), 1):
            write_model(path, done.model, {**record, "rounds": entries[:number]})
        best = Matcher(rounds[-1].model, first.device, first.kernels) if referee else course.best
        write_model(draft, best.model, {**record, "rounds": entries})
        if picture_drafts:
            pictures.draw({"before": first, "after": best}, tiles[0], picture_drafts)
    values = {
        "output": job.output,
        "improved": any(each.helped for each in rounds),
        "rounds": [{"model": str(f), **e} for f, e in zip(round_files, entries, strict=True)],
        "picture_folder": job.picture_folder,
        "pictures": picture_files or None,
    }
    return Result(values, [verdict(job, rounds), *(account(*n) for n in enumerate(rounds, 1))])


def _recipe(job: Learn) -> Recipe:
    if bool(job.images) == bool(job.pair):
        raise UserError("bad_option", "Give either the images of a survey or rectified pairs.")
    if job.range and not job.pair:
        raise UserError(
            "bad_option", "A survey's disparities follow from its geometry. Leave the range out."
        )
    for name, declared, default in SurveyJob.options():
        if job.pair and name not in ("images", "model", "device") and getattr(job, name) != default:
            raise UserError(
                "bad_option",
                "{option} applies to a survey, not to rectified pairs. Leave it out.",
                option=Message(declared.label),
            )
    recipe = RECIPES[job.method, job.recipe]
    return replace(
        recipe, optimiser=replace(recipe.optimiser, rate=job.rate or recipe.optimiser.rate)
    )


def _parent(job: Learn, recipe: Recipe) -> StoredModel:
    if job.model != "scratch":
        parent = read_model(job.model)
        if parent.model.architecture.widths:
            return parent
    elif recipe.network:
        torch.manual_seed(job.seed)
        return StoredModel(Model(recipe.network), {})
    raise UserError(
        "no_weights",
        "{model} has no weights to adapt. Start from accurate, fast or a model file, or from "
        "scratch with the contrastive method.",
        model=job.model,
    )


def _pixels(job: Learn) -> float:
    """A longer run samples more of the project, up to a limit on memory."""
    if job.steps:
        wanted = max(job.steps * PIXELS_PER_STEP / _EPOCHS, _USUAL_PIXELS)
    else:
        wanted = job.minutes * _PIXELS_PER_MINUTE if job.minutes else _USUAL_PIXELS
    return min(max(wanted, _FEWEST_PIXELS), _MOST_PIXELS)


def _budget(job: Learn, recipe: Recipe, rounds: int, tiles: list[TilePair]) -> Budget:
    if job.steps or job.minutes:
        return Budget(job.steps or math.inf, 60 * (job.minutes or math.inf))
    if recipe.epochs:
        pixels = sum(int(tile.taught().sum()) for tile in tiles)
        return Budget(rounds * math.ceil(recipe.epochs * pixels / PIXELS_PER_STEP))
    return Budget(rounds * recipe.steps, _DEFAULT_SECONDS)


def _imagery(job: Learn) -> list[str]:
    return list(chain(*job.pair)) or list_images(job.images)


def _record(
    job: Learn, recipe: Recipe, parent: StoredModel, tiles: list[TilePair]
) -> dict[str, Any]:
    """Names without folders: a model may be passed on, and a user's paths should not be."""
    settings = ("method", "recipe", "rounds", "minutes", "steps", "seed", "range", "downscale")
    return {
        "parent": {
            "name": Path(job.model).name,
            "checksum": checksum(parent.model),
            "record": parent.record,
        },
        "imagery": [Path(source).name for source in _imagery(job)],
        "tiles": len(tiles),
        "settings": {"rate": recipe.optimiser.rate} | {key: getattr(job, key) for key in settings},
    }


def _entry(done: Round) -> dict[str, Any]:
    marks = {"before": done.before._asdict(), "after": done.after._asdict()}
    return {"accepted": done.helped, "steps": done.steps, **marks}


def _picture_files(job: Learn) -> dict[str, dict[str, Path]]:
    if not job.picture_folder:
        return {}
    return {
        name: {kind: Path(job.picture_folder, f"{name}_{kind}.png") for kind in pictures.KINDS}
        for name in ("before", "after")
    }
