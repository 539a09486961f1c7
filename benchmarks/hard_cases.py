"""What the engine makes of water, vehicles, cloud, repeated patterns, towers and seasons.

Run as `python -m benchmarks.hard_cases [cases]`. Each scene is rendered once and kept.
"""

import argparse
import hashlib
import json
import pickle
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np

from benchmarks.tables import publish
from stereo_plugin.engine import synthetic
from stereo_plugin.engine.commands import changes, reconstruct
from stereo_plugin.engine.commands.sample import SurveyFiles, write_survey
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.evaluation.uncertainty import UncertaintyTally
from stereo_plugin.engine.formats.heights import HeightRaster, open_heights
from stereo_plugin.engine.formats.quality import open_deviations
from stereo_plugin.engine.synthetic.hard_cases import HardCases
from stereo_plugin.engine.synthetic.survey import ORIGIN, Survey, SurveyPlan
from stereo_plugin.engine.synthetic.town import from_above
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.changes import Changes
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

_BLOCK = SurveyPlan(size=100, images=2, strips=2, overlap=0.95)
PLANS = {
    "water": replace(_BLOCK, hard=HardCases(water=True)),
    "vehicles": replace(_BLOCK, hard=HardCases(water=True, vehicles=True)),
    "cloud": replace(_BLOCK, hard=HardCases(cloud=True)),
    "greenhouse": replace(_BLOCK, hard=HardCases(greenhouse=True)),
    "greenhouse-pair": replace(_BLOCK, strips=1, hard=HardCases(greenhouse=True)),
    # Over a megapixel, the coarse match that sets each tile's range sees a quarter of the detail.
    "towers": replace(_BLOCK, size=215, strips=1, images=3, hard=HardCases(towers=2)),
    "tower-pair": replace(_BLOCK, size=215, strips=1, hard=HardCases(towers=1)),
    "seasons": replace(_BLOCK, strips=1, images=3, hard=HardCases(seasons=True)),
    "all": replace(_BLOCK, size=150, hard=HardCases(True, True, True, True, 2, True)),
    "all-strip": replace(
        _BLOCK, size=150, strips=1, images=3, hard=HardCases(True, True, True, True, 2, False)
    ),
}
WRONG, CLOSE = 2.0, 1.0  # metres
_CASE_FIGURES = {
    "water_wrong": "water {}% wrong",
    "vehicles_wrong": "road {}% wrong",
    "cloud_wrong": "under cloud {}% wrong",
    "greenhouse_recall": "greenhouse {}% measured",
    "greenhouse_pit": "deepest pit {} m",
    "tower_tops": "tower tops {}% within 1 m",
}
_COLUMNS = {
    "Land measured (%)": "land_recall",
    "Land within 1 m (%)": "land_within_1m",
    "Within one deviation (%)": "within_one_deviation",
    "Least sure to surest": "least_sure_to_surest",
    "False changes": "changes",
}


def survey_of(case: str, seed: int) -> Survey:
    return Survey(replace(PLANS[case], seed=seed, direction=47.0 * seed % 360))


def rendered(survey: Survey, cache: Path) -> SurveyFiles:
    """The survey's files, rendered unless the same generator has left them in `cache`."""
    sources = [path.read_bytes() for path in sorted(Path(synthetic.__file__).parent.glob("*.py"))]
    folder = cache / hashlib.sha256(pickle.dumps((repr(survey.plan), sources))).hexdigest()[:12]
    files = SurveyFiles.of(survey, folder)
    return files if Path(files.true_dsm).exists() else write_survey(folder, survey, True, True)


def reconstructed(files: SurveyFiles, dsm: Path, model: str) -> Path:
    job = Reconstruct(
        images=files.orthophotos,
        cameras=files.cameras,
        ortho_dem=files.dtm,
        output=str(dsm),
        model=model,
    )
    reconstruct.run(job, ignore)
    return dsm


def figures(survey: Survey, dsm: Path) -> dict:
    """Shares are in per cent of the cells that every image shows, and the pit is in metres."""
    raster = open_heights(dsm)
    grid, heights = raster.grid, raster.read(raster.grid.window)
    truth = from_above(survey.town.mesh.during(0), grid.shifted(*-ORIGIN[:2]))[0] + ORIGIN[2]
    errors, seen = heights - truth, _in_every_image(survey, grid, truth)
    water = survey.mask("water", grid)
    land = errors[seen & ~water]
    found: dict = {
        "land_recall": _percent(np.isfinite(land)),
        "land_within_1m": _percent(np.abs(land) <= CLOSE),
    }
    for case in ("water", "vehicles", "cloud", "greenhouse"):
        # Half a cell across an edge is no false height.
        if (cells := seen & survey.mask(case, grid, -grid.cell_size)).any():
            found[f"{case}_wrong"] = _percent(np.abs(errors[cells]) > WRONG)
    if survey.plan.hard.greenhouse:
        roof = errors[survey.mask("greenhouse", grid, -1.0)]
        found["greenhouse_recall"] = _percent(np.isfinite(roof))
        found["greenhouse_pit"] = round(float(np.nanmax(-roof, initial=0)), 1)
    if towers := survey.outlines("towers"):
        tops = [errors[plot.holds(*grid.centres())] for plot in towers]
        found["tower_tops"] = [_percent(np.abs(top) <= CLOSE) for top in tops]
    return found | _uncertainty(raster, np.where(seen, errors, np.nan))


def false_changes(files: SurveyFiles, dsm: Path) -> dict:
    job = Changes(dsm=str(dsm), references=(files.lidar,), output=str(dsm.with_suffix(".gpkg")))
    values = changes.run(job, ignore).values
    both = values["rose"], values["fell"]
    return {
        "changes": sum(each["count"] for each in both),
        "changes_m3": round(sum(abs(each["volume_m3"]) for each in both)),
    }


def _uncertainty(dsm: HeightRaster, errors: np.ndarray) -> dict:
    tally = UncertaintyTally()
    if deviations := open_deviations(dsm):
        tally.add(errors, deviations.read())
    return {
        key: round(value, 1) for key, value in (tally.figures() or {}).items() if key != "fifths"
    }


def _in_every_image(survey: Survey, grid: Grid, heights: np.ndarray) -> np.ndarray:
    points = np.stack([*grid.centres(), heights], -1) - ORIGIN
    pixels = np.stack([each.camera.project(points)[..., :2] for each in survey.exposures])
    return ((pixels >= 0) & (pixels <= survey.exposures[0].camera.shape[0] - 1)).all((0, -1))


def _percent(cells: np.ndarray) -> float:
    return round(100 * float(cells.mean()), 1)


def _row(case: str, plan: SurveyPlan, found: dict) -> list[str]:
    own = [
        text.format(" and ".join(map(str, np.atleast_1d(found[key]))))
        for key, text in _CASE_FIGURES.items()
        if key in found
    ]
    common = [str(found.get(key, "")) for key in _COLUMNS.values()]
    return [f"`{case}`", str(plan.seed), str(plan.images * plan.strips), *common, ", ".join(own)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(PLANS)}; all if left out")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--model", default="accurate")
    parser.add_argument("--cache", type=Path, default=Path(gettempdir(), "stereo-dsm-hard-cases"))
    parser.add_argument("--keep", type=Path, help="a folder for the DSMs, reused if they exist")
    parser.add_argument("--publish", action="store_true", help="write the figures into the docs")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(PLANS):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    rows = []
    with TemporaryDirectory() as scratch:
        for case in options.cases or PLANS:
            for seed in options.seeds:
                survey = survey_of(case, seed)
                files = rendered(survey, options.cache)
                dsm = Path(options.keep or scratch, f"{case}-{seed}.tif")
                start = time.process_time()
                if not dsm.exists():
                    reconstructed(files, dsm, options.model)
                found = {"cpu_s": round(time.process_time() - start, 1)}
                found |= figures(survey, dsm) | false_changes(files, dsm)
                print(case, seed, json.dumps(found), Path(files.dtm).parent, flush=True)
                rows.append(_row(case, survey.plan, found))
    if options.publish:
        header = ["Scene", "Seed", "Views", *_COLUMNS, "The case itself"]
        publish("generated-scenes.md", "hard-cases", header, rows)


if __name__ == "__main__":
    main()
