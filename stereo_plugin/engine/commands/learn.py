"""`stereo-dsm learn`: sample tiles, self-train in rounds, and write the models."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import torch

from ...protocol.events import Note, Report, Result
from ...protocol.jobs.learn import Learn
from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import Message, UserError
from ..core.calls import Caller
from ..execution.checkpoints import FolderCheckpointStore, fingerprint
from ..execution.work_folder import WorkFolder
from ..formats.images import list_images, open_image
from ..formats.outputs import Outputs
from ..learning import pictures
from ..learning.sampling import sample, tiles_of_pairs
from ..learning.self_training import SelfTraining, TooFewMatches
from ..learning.settings import LearningSettings
from ..learning.summary import round_entry, round_summary, summary
from ..learning.tiles import RectifiedTile
from ..matching.devices import choose_device
from ..matching.features import standardised
from ..matching.matcher import Matcher
from ..matching.model_file import model_path, read_model, write_model
from ..surface.samples import sample_tiles
from .survey import block_of, orient_block, source_files

_GROUND_PIXELS = 256  # the side of a survey's tile, without its context


def run(job: Learn, report: Report) -> Result:
    _check_options(job)
    start, settings, output = time.monotonic(), job.unpack(LearningSettings), Path(job.output)
    count, from_scratch = settings.round_count(), job.model == "scratch"
    round_files = [output.with_stem(f"{output.stem}_round{n + 1}") for n in range(count)]
    picture_files = pictures.paths_in(Path(job.picture_folder)) if job.picture_folder else {}
    inputs = [*source_files(job), *chain(*job.pair), model_path(job.model)]
    with ExitStack() as cleanup, Outputs(inputs) as outputs:
        draft, *round_drafts = map(outputs.claim, [output, *round_files])
        picture_drafts = {
            name: {kind: outputs.claim(file) for kind, file in files.items()}
            for name, files in picture_files.items()
        }
        parent = settings.parent()
        initial = Matcher(parent.model, *choose_device(job.device, report), report)
        teacher = initial.with_model(read_model("sgm").model) if from_scratch else None
        pixels = settings.sample_pixels()
        tiles = sample(_rectified_tiles(job, teacher or initial, pixels, report), pixels, report)
        imagery = list(chain(*job.pair)) or list_images(job.images)
        record = settings.record(parent, imagery, len(tiles))

        work = WorkFolder(Path(f"{output.absolute()}.work"), fingerprint(tiles, record))
        cleanup.enter_context(work.claimed(report))
        store = FolderCheckpointStore(work, start)
        if store.earlier_seconds:
            report(Note(Message("Resuming an interrupted run.")))
        recipe = settings.chosen_recipe()
        training = SelfTraining(initial, tiles, recipe, job.seed, store, report, teacher)
        try:
            rounds = list(training.rounds(count, settings.budget(tiles)))
        except TooFewMatches:
            work.discard()  # there is nothing to resume
            raise UserError(
                "too_few_matches",
                "{image} and its partners give too few reliable matches to learn from. Choose "
                "images that overlap and show texture, and check their geometry.",
                image=imagery[0],
            ) from None

        entries = [round_entry(each) for each in rounds]
        for number, (path, done) in enumerate(zip(round_drafts, rounds, strict=True), 1):
            write_model(path, done.matcher.model, {**record, "rounds": entries[:number]})
        best = rounds[-1].matcher if from_scratch else training.best
        write_model(draft, best.model, {**record, "rounds": entries})
        if picture_drafts:
            pictures.draw({"before": initial, "after": best}, tiles[0], picture_drafts)
    values = {
        "output": job.output,
        "improved": any(each.accepted for each in rounds),
        "rounds": [{"model": str(f), **e} for f, e in zip(round_files, entries, strict=True)],
        "picture_folder": job.picture_folder,
        "pictures": picture_files or None,
    }
    details = [round_summary(*each) for each in enumerate(rounds, 1)]
    return Result(values, [summary(rounds, output.name, from_scratch), *details])


def _rectified_tiles(
    job: Learn, matcher: Matcher, pixels: float, report: Report
) -> Iterator[RectifiedTile]:
    if job.pair:
        pairs = [(open_image(left), open_image(right)) for left, right in job.pair]
        yield from tiles_of_pairs(pairs, job.range, pixels, job.seed, matcher, report)
        return
    count, caller = math.ceil(pixels / _GROUND_PIXELS**2), Caller(report)
    placed = orient_block(job, block_of(job), caller).placed
    for tile in sample_tiles(placed, matcher, caller, count, _GROUND_PIXELS):
        yield torch.stack([standardised(image.cpu()) for image in tile[:2]]), tile.disparities


def _check_options(job: Learn) -> None:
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
