"""`stereo-dsm learn`: choose a teacher, self-train in rounds, and write the models."""

import math
import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from ...protocol.events import Note, Report, Result
from ...protocol.jobs.learn import Learn
from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import Message, UserError
from ..core.calls import Caller
from ..execution.checkpoints import FolderCheckpointStore, fingerprint
from ..execution.work_folder import WorkFolder
from ..formats.crs import horizontal
from ..formats.images import list_images, open_image
from ..formats.outputs import Outputs
from ..formats.references import ReferenceOptions, open_reference
from ..formats.references.listing import open_readers
from ..formats.seen_ground import seen_ground_record
from ..learning import pictures
from ..learning.sampling import sample, tiles_of_pairs, with_rows_aligned
from ..learning.self_training import RoundResult, SelfTraining, TooFewMatches
from ..learning.settings import LearningSettings
from ..learning.summary import round_entry, round_summary, summary
from ..learning.teachers import Teacher
from ..matching.devices import choose_device
from ..matching.features import standardised
from ..matching.matcher import Matcher
from ..matching.model_file import model_path, read_model, write_model
from ..orientation.placement import PlacedBlock
from ..patches.teacher import BlockTeacher
from ..surface.samples import sample_tiles
from .survey import block_of, orient_block, source_files

_GROUND_PIXELS = 256  # the side of a lone pair's tile, without its context
# Orienting photographs or reading a large reference can take longer than all the learning.
_MOST_SECONDS_CHARGED = 40


def run(job: Learn, report: Report) -> Result:
    start, settings, output = time.monotonic(), job.unpack(LearningSettings), Path(job.output)
    _check_options(job, settings)
    count, from_scratch = settings.round_count(), job.model == "scratch"
    round_files = [output.with_stem(f"{output.stem}_round{n + 1}") for n in range(count)]
    hillshade = output.with_name(f"{output.stem}_hillshade.png")
    picture_files = pictures.paths_in(Path(job.picture_folder)) if job.picture_folder else {}
    inputs = [*source_files(job), *chain(*job.pair), *_reference_files(job), model_path(job.model)]
    with ExitStack() as cleanup, Outputs(inputs) as outputs:
        draft, hillshade_draft, *round_drafts = map(
            outputs.claim, [output, hillshade, *round_files]
        )
        picture_drafts = {
            name: {kind: outputs.claim(file) for kind, file in files.items()}
            for name, files in picture_files.items()
        }
        parent, folder = settings.parent(), Path(f"{output.absolute()}.work")
        initial = Matcher(parent.model, *choose_device(job.device, report), report)
        teacher = _teacher(job, settings, initial, folder, report)
        imagery = list(chain(*job.pair)) or list_images(job.images)
        record = settings.record(parent, imagery, teacher)

        work = WorkFolder(folder, fingerprint(teacher, record))
        cleanup.enter_context(work.claimed(report))
        store = FolderCheckpointStore(work, max(start, time.monotonic() - _MOST_SECONDS_CHARGED))
        if store.earlier_seconds:
            report(Note(Message("Resuming an interrupted run.")))
        recipe = settings.recipe_for(teacher)
        training = SelfTraining(initial, teacher, recipe, job.seed, store, report)
        try:
            rounds = list(training.rounds(count, settings.budget(teacher)))
        except TooFewMatches:
            work.discard()  # there is nothing to resume
            raise _too_few_matches(job, imagery[0]) from None

        record["tiles"], entries = len(training.labelled.tiles), list(map(round_entry, rounds))
        for number, (path, done) in enumerate(zip(round_drafts, rounds, strict=True), 1):
            seen = _seen(job, teacher, rounds[:number])
            write_model(path, done.matcher.model, {**record, **seen, "rounds": entries[:number]})
        best = rounds[-1].matcher if from_scratch else training.best
        seen = {} if best is initial else _seen(job, teacher, rounds)
        write_model(draft, best.model, {**record, **seen, "rounds": entries})
        pictures.draw_hillshades([initial, best], training.labelled.validation, hillshade_draft)
        if picture_drafts:
            shown = {"before": initial, "after": best}
            pictures.draw(shown, training.labelled.tiles[0], picture_drafts)
    values = {
        "output": job.output,
        "improved": any(each.accepted for each in rounds),
        "teacher": teacher.kind,
        "rounds": [{"model": str(f), **e} for f, e in zip(round_files, entries, strict=True)],
        "hillshade": str(hillshade),
        "picture_folder": job.picture_folder,
        "pictures": picture_files or None,
    }
    details = [round_summary(*each, teacher.kind) for each in enumerate(rounds, 1)]
    return Result(values, [summary(rounds, output.name, from_scratch), *details])


def _teacher(
    job: Learn, settings: LearningSettings, matcher: Matcher, folder: Path, report: Report
) -> Teacher:
    pixels = settings.sample_pixels()
    stand_in = matcher.with_model(read_model("sgm").model) if job.model == "scratch" else None
    if job.pair:
        pairs = [(open_image(left), open_image(right)) for left, right in job.pair]
        cuts = tiles_of_pairs(pairs, job.range, pixels, job.seed, stand_in or matcher, report)
        tiles = [with_rows_aligned(t, stand_in or matcher) for t in sample(cuts, pixels, report)]
        return settings.pair_teacher(tiles, False, stand_in)
    placed = orient_block(job, block_of(job), Caller(report)).placed
    if job.reference:
        return _reference_teacher(job, placed, pixels, folder, report)
    if settings.can_learn_from_surface and (block := BlockTeacher.of_block(placed, pixels, folder)):
        return block
    count = math.ceil(pixels / _GROUND_PIXELS**2)
    cuts = (
        (torch.stack([standardised(image.cpu()) for image in tile[:2]]), tile.disparities)
        for tile in sample_tiles(placed, stand_in or matcher, Caller(report), count, _GROUND_PIXELS)
    )
    return settings.pair_teacher(sample(cuts, pixels, report), True, stand_in)


def _reference_teacher(
    job: Learn, placed: PlacedBlock, pixels: float, folder: Path, report: Report
) -> BlockTeacher:
    # Heights are aligned, so their datum does not matter.
    crs = horizontal(placed.block.crs)
    reference = open_reference(job.reference, job.unpack(ReferenceOptions), crs)
    for message in reference.warnings:
        report(Note(message, warning=True))
    return BlockTeacher.of_reference(placed, reference, pixels, folder, report)


def _reference_files(job: Learn) -> list[str]:
    return [each.source.path for each in open_readers(job.reference)[0]] if job.reference else []


def _seen(job: Learn, teacher: Teacher, rounds: list[RoundResult]) -> dict[str, Any]:
    """What a model records of the reference that it learned from."""
    if not (job.reference and isinstance(teacher, BlockTeacher)):
        return {}
    outlines = teacher.outlines[: max(each.pieces for each in rounds)]
    return seen_ground_record(_reference_files(job), outlines)


def _too_few_matches(job: Learn, image: str) -> UserError:
    if job.reference:
        return UserError(
            "reference_misfit",
            "The reference fits too little of what {image} and its partners show. Check its CRS "
            "and height unit, fit the cameras to it with --calibrate-on, or learn without it.",
            image=image,
        )
    return UserError(
        "too_few_matches",
        "{image} and its partners give too few reliable matches to learn from. Choose "
        "images that overlap and show texture, and check their geometry.",
        image=image,
    )


def _check_options(job: Learn, settings: LearningSettings) -> None:
    if bool(job.images) == bool(job.pair):
        raise UserError("bad_option", "Give either the images of a survey or rectified pairs.")
    if job.range and not job.pair:
        raise UserError(
            "bad_option", "A survey's disparities follow from its geometry. Leave the range out."
        )
    if job.reference and (job.pair or not settings.can_learn_from_surface):
        raise UserError(
            "bad_option",
            "A reference can teach only on a survey, with the default method and recipe. Leave "
            "it out, or those options.",
        )
    for name, declared, default in SurveyJob.options():
        if job.pair and name not in ("images", "model", "device") and getattr(job, name) != default:
            raise UserError(
                "bad_option",
                "{option} applies to a survey, not to rectified pairs. Leave it out.",
                option=Message(declared.label),
            )
