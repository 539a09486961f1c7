"""The sets that learning is measured on, and how a model is scored on each."""

import json
import math
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely

from scripts.pairs import DATA, SCORING_SETS, read_set, score
from stereo_plugin.engine.commands import evaluate, reconstruct
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.commands.survey import block_of, orient_block
from stereo_plugin.engine.core.calls import Caller
from stereo_plugin.engine.core.statistics import median_and_nmad
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.polygons import Polygons
from stereo_plugin.engine.learning.validation import validate
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.patches.teacher import BlockTeacher
from stereo_plugin.engine.synthetic.survey import ORIGIN
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct
from stereo_plugin.protocol.jobs.survey import SurveyJob

from .hard_blocks import HazySurvey
from .matching import disparity_of
from .surveys import CASES, SURVEYS, job_for

PAIRS = SCORING_SETS
BLOCKS = {
    "building-site": "drone/building-site/*",
    "fields": "drone/fields/*",
    "provence": "surveys/pleiades-provence/img_*",
}


class Figures(NamedTuple):
    recall: float
    accuracy: float
    bad: float
    nmad: float
    water: float = math.nan  # the share of it that has a height

    def cells(self) -> list[str]:
        digits = zip(self, (1, 1, 1, 3, 1), strict=True)
        return ["" if math.isnan(value) else f"{value:.{count}f}" for value, count in digits]


class DataSet(Protocol):
    imagery: dict[str, Any]  # the options of `learn`

    def figures(self, model: str) -> Figures: ...


class Pairs:
    """Rectified pairs, scored on the images that were learned from. NMAD is in pixels."""

    def __init__(self, name: str, scratch: Path) -> None:
        self._pairs, folders = read_set(name), sorted((DATA / "pairs" / name).iterdir())
        self.imagery: dict[str, Any] = {
            "pair": tuple((str(each / "left.png"), str(each / "right.png")) for each in folders)
        }

    def figures(self, model: str) -> Figures:
        matcher, rows = Matcher.load(model, "cpu"), []
        for pair in self._pairs:
            disparity = disparity_of(matcher, pair)
            rows.append([*score(disparity, pair), _nmad(disparity - pair.truth)])
        return Figures(*np.mean(rows, 0))


class Town:
    """One pair of orthophotos. Accuracy is at 0.3 m; bad is a laser point with no height in 1 m."""

    def __init__(self, name: str, scratch: Path) -> None:
        self._case, self._dsm = CASES["town-pair"], scratch / "dsm.tif"
        job = job_for(self._case, self._dsm, "accurate")
        names = {field.name for field in fields(SurveyJob)} - {"device"}
        self.imagery = {name: getattr(job, name) for name in names}

    def figures(self, model: str) -> Figures:
        reconstruct.run(job_for(self._case, self._dsm, model), ignore)
        laser = str(SURVEYS / self._case.survey / self._case.reference)
        values = evaluate.run(Evaluate(dsm=str(self._dsm), references=(laser,)), ignore).values
        recall, accuracy = values["recall"], values["accuracy"]
        return Figures(
            recall, accuracy["0.3"], 100 - recall * accuracy["1.0"] / 100, values["nmad"]
        )


class HardBlock:
    """Learned from in the west. In the east, a short, a middle and a long pair each make a DSM.

    Bad is land with no height within 1 m of the truth. NMAD is in metres.
    """

    def __init__(self, name: str, scratch: Path) -> None:
        self._survey, self._dsm = HazySurvey.of(3), str(scratch / "dsm.tif")
        self.files = write_survey(scratch, self._survey, frames=True, truth=True)
        east, north, _ = ORIGIN
        learned, self._scored = (
            (east + a, north - 140, east + b, north + 140) for a, b in ((-145, 60), (70, 140))
        )
        self._block: dict[str, Any] = {"cameras": self.files.cameras, "adjust": False}
        self.imagery = {"images": self.files.frames, "extent": learned, **self._block}

    def figures(self, model: str) -> Figures:
        rows = []
        for pair in ((1, 2), (0, 2), (0, 3)):
            images = tuple(self.files.frames[index] for index in pair)
            own = {"extent": self._scored, "model": model, "output": self._dsm, **self._block}
            reconstruct.run(Reconstruct(images=images, **own), ignore)
            dsm = open_heights(self._dsm)
            errors = dsm.read() - open_heights(self.files.true_dsm).warp(dsm.grid, "near")
            is_water = self._survey.mask("water", dsm.grid)
            land, water = errors[~is_water], np.isfinite(errors[is_water]).mean()
            recall, right = np.isfinite(land).mean(), np.mean(np.abs(land) <= 1)
            shares = 100 * np.array([recall, right / recall, 1 - right])
            rows.append([*shares, _nmad(land), 100 * water])
        return Figures(*np.mean(rows, 0))


class PublicBlock:
    """Three patches are excluded from learning. There, pairs are held against the other pairs.

    That surface is the shipped model's. Bad is a hole, or a disagreement beyond the validation's
    tolerance. NMAD is in pixels, and water is what those pairs could not match.
    """

    def __init__(self, name: str, scratch: Path) -> None:
        images = tuple(map(str, sorted(DATA.glob(BLOCKS[name]))))
        job = Reconstruct(images=images, output="unused.tif")
        placed = orient_block(job, block_of(job), Caller(ignore)).placed
        teacher = BlockTeacher.of_block(placed, 1e6, scratch)
        assert teacher is not None
        shipped, held_out = Matcher.load("accurate", "cpu"), (1, 4, 7)
        self._tiles = [tile for n in held_out for tile in teacher.label(shipped, n).validation]
        ground = Polygons.union_of([teacher.outlines[n] for n in held_out], placed.block.crs)
        exclude = scratch / "held out.geojson"
        exclude.write_text(json.dumps(shapely.geometry.mapping(ground.to_crs("EPSG:4326").shape)))
        self.imagery = {"images": images, "exclude": str(exclude)}

    def figures(self, model: str) -> Figures:
        kept, confirmed, _, nmad, *water = validate(Matcher.load(model, "cpu"), self._tiles)
        return Figures(kept, 100 * confirmed / kept, 100 - confirmed, nmad, sum(water))


def _nmad(errors: np.ndarray) -> float:
    return median_and_nmad(errors[np.isfinite(errors)])[1]
