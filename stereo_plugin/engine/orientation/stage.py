"""From a job to pairs whose cameras are known to fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...protocol.events import Note, Progress, Report
from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import Message
from ..block.footprints import Outline, Wanted, footprint, outline_of, union_of
from ..block.opening import Survey, open_survey
from ..block.pairs import Indices, Pair, choose_pairs
from ..block.recognition import kind_of, open_images
from ..core.statistics import spread_out
from ..formats.crs import ELLIPSOIDAL, vertical_datum
from ..formats.images import Image
from ..formats.polygons import Polygons
from ..geometry.terrain import Terrain
from . import diagnosis
from .neighbours import first_trials
from .pair_ties import Probe, probe

# Calls functions that take no arguments, here or on a cluster, and yields their results in order.
Caller = Callable[[Sequence[Callable[[], Any]]], Iterable[Any]]

_SAMPLED_PAIRS = 6
_QUICK_PIXELS = 300e6  # what a check may read whole, beyond the pairs that it samples


def call_here(calls: Sequence[Callable[[], Any]]) -> Iterable[Any]:
    return (call() for call in calls)


class Plan:
    """`check` samples the survey, and `complete` measures the rest of it.

    What was found stays in the attributes when either raises, so that it can be shown.
    """

    def __init__(self, job: SurveyJob, report: Report, call: Caller = call_here) -> None:
        self.job, self._report, self._call = job, report, call
        self.images: list[Image] = []
        self.opened: Survey | None = None
        self.footprints: list[Polygons] = []
        self.pairs: list[Pair] = []
        self.probes: dict[Indices, Probe] = {}
        self._outlines: dict[int, Outline] = {}

    @property
    def survey(self) -> Survey:
        assert self.opened is not None  # nosec B101
        return self.opened

    @property
    def overlap(self) -> Polygons:
        """The wanted ground that two images show, whether or not it can be matched."""
        return union_of([pair.region for pair in self.pairs], self.survey.crs)

    def check(self) -> None:
        self.images = open_images(self.job)
        survey = self.opened = open_survey(self.job, self.images, kind_of(self.job, self.images))
        self._wanted = Wanted.of(self.job, survey.crs, survey.photos)
        if survey.photos[0].centre is None and vertical_datum(survey.crs) != ELLIPSOIDAL:
            warning = Message(
                "RPCs give ellipsoidal heights, which --height-crs only names otherwise. To "
                "convert them, leave it out and export the DSM."
            )
            self._report(Note(warning, warning=True))
        if survey.surface is not None:
            self._place(survey.surface)
        diagnosis.check_positions(self.job, survey)
        if survey.surface is None:
            self._find_ground()
        self._choose(_QUICK_PIXELS)
        widest = max(pair.overlap for pair in self.pairs)
        wide = [pair for pair in self.pairs if pair.overlap >= widest / 2]
        centres = np.array([pair.centre for pair in wide])
        sample = {wide[i].indices: wide[i].centre[2] for i in spread_out(centres, _SAMPLED_PAIRS)}
        self._probe(sample)
        self._judge(sample)

    def complete(self) -> list[tuple[Pair, Probe]]:
        """The pairs that can be matched. One that cannot is left out, with a warning."""
        self._probe({pair.indices: pair.centre[2] for pair in self.pairs})
        self._place(self.survey.surface or self._tied_ground())
        self._choose(math.inf)
        self._probe({pair.indices: pair.centre[2] for pair in self.pairs})
        probed = [(pair, self.probes[pair.indices]) for pair in self.pairs]
        faults = [diagnosis.misfit(self.survey, p.indices, f) for p, f in probed if not f.fits]
        if len(faults) == len(probed):
            raise faults[0]
        for fault in faults:
            self._report(Note(Message("A pair is left out. {why}", why=fault.message), True))
        return [(pair, found) for pair, found in probed if found.fits]

    def probe_of(self, pair: Pair) -> Probe:
        self._probe({pair.indices: pair.centre[2]})
        return self.probes[pair.indices]

    def _place(self, ground: Terrain) -> None:
        self.ground = ground
        self.footprints = [
            footprint(
                photo,
                self._outlines[index] if index in self._outlines else outline_of(photo, False),
                ground,
                self.survey.crs,
            )
            for index, photo in enumerate(self.survey.photos)
        ]

    def _choose(self, pixel_budget: float) -> None:
        photos, job = self.survey.photos, self.job
        unread = [
            index
            for index, area in enumerate(self.footprints)
            if index not in self._outlines and not self._wanted.part_of(area).is_empty
        ]
        if (
            unread
            and sum(self.images[i].width * self.images[i].height for i in unread) <= pixel_budget
        ):
            calls = {index: partial(outline_of, photos[index]) for index in unread}
            self._outlines |= self._run(Message("Tracing footprints"), calls)
            self._place(self.ground)
        self.pairs = choose_pairs(
            photos, self.footprints, self.ground, self._wanted, job.max_pairs, job.downscale
        )

    def _find_ground(self) -> None:
        """Raw images have no footprints until some neighbours have been matched."""
        guesses: dict[Indices, float] = {}
        for trials in first_trials(self.survey.photos, self._wanted, _SAMPLED_PAIRS):
            for indices, height in trials:
                if not self._fits(indices):
                    self.probes.pop(indices, None)
                    guesses.setdefault(indices, height)
                    self._probe({indices: height})
                if self._fits(indices):
                    break
        if not any(map(self._fits, guesses)):
            self._place(Terrain.level(min(guesses.values())))
            self._judge(guesses)
        # The others get a second chance, now that the ground is known.
        self.probes = {indices: found for indices, found in self.probes.items() if found.fits}
        self._place(self._tied_ground())

    def _fits(self, indices: Indices) -> bool:
        return indices in self.probes and self.probes[indices].fits

    def _tied_ground(self) -> Terrain:
        ties = [found.ground for _, found in sorted(self.probes.items()) if found.fits]
        return Terrain.through(np.concatenate(ties), min(round(48 * math.sqrt(len(ties))), 1024))

    def _probe(self, heights: dict[Indices, float]) -> None:
        calls = {
            indices: partial(probe, self.survey.both(indices), height, self.job.downscale)
            for indices, height in heights.items()
            if indices not in self.probes
        }
        self.probes |= self._run(Message("Measuring tie points"), calls)

    def _judge(self, heights: dict[Indices, float]) -> None:
        """One bad pair may be a cloud, but a fault in most of them is a mistake."""
        job, survey, probes = self.job, self.survey, self.probes
        fitting = [indices for indices in heights if probes[indices].fits]
        failing = [indices for indices in heights if not probes[indices].fits]
        if len(failing) >= len(fitting):
            for indices in failing[:2]:
                height = heights[indices]
                if cause := diagnosis.shared_cause(job, survey, indices, probes[indices], height):
                    raise cause
        if not fitting:
            raise diagnosis.misfit(survey, failing[0], probes[failing[0]])
        faults = [diagnosis.hidden_fault(job, survey, i, probes[i], self.ground) for i in fitting]
        found = [fault for fault in faults if fault]
        if 2 * len(found) >= len(fitting):
            raise found[0]

    def _run(self, stage: Message, calls: dict[Any, Any]) -> dict[Any, Any]:
        results = {}
        for key, result in zip(calls, self._call(list(calls.values())), strict=True):
            results[key] = result
            if len(calls) > 1:
                self._report(Progress(stage, len(results), len(calls)))
        return results
