"""How much `changes` finds, and invents, in generated towns: `python -m benchmarks.changes`.

Each town is reconstructed from two orthophotos and held against LiDAR from before some buildings
and trees came or went. A change is found if polygons of its kind cover half of it, and a polygon
is false unless half of it lies on a change of its kind. Each town is also held against LiDAR of
its own date, where every polygon is false.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.tables import publish
from stereo_plugin.engine.commands import changes, reconstruct
from stereo_plugin.engine.commands.sample import write_lidar, write_survey
from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.polygons import Polygons, polygons_of
from stereo_plugin.engine.formats.vectors import open_layer
from stereo_plugin.engine.synthetic.laser import scan
from stereo_plugin.engine.synthetic.survey import CRS, ORIGIN, Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.changes import Changes
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

LEAST_AREA, LEAST_HEIGHT = 20, 2.5  # of the changes that must be found


def build(folder: Path, survey: Survey, model: str) -> None:
    """Leaves dsm.tif, the older lidar.laz, and today.laz."""
    files = write_survey(folder, survey)
    local = Bounds(*np.subtract(survey.bounds, np.tile(ORIGIN[:2], 2)))
    today = scan(survey.town, local, survey.plan.lidar_density, np.random.default_rng(0))
    write_lidar(folder / "today.laz", today._replace(xyz=today.xyz + ORIGIN))
    job = Reconstruct(
        images=files.orthophotos,
        cameras=files.cameras,
        ortho_dem=files.dtm,
        output=str(folder / "dsm.tif"),
        model=model,
    )
    reconstruct.run(job, ignore)


def polygons(folder: Path, lidar: str) -> list[tuple[bool, Polygons]]:
    output = str(folder / f"{lidar}.gpkg")
    references = (str(folder / f"{lidar}.laz"),)
    changes.run(Changes(dsm=str(folder / "dsm.tif"), references=references, output=output), ignore)
    with open_layer(output + "|layername=changes") as layer:
        return [(each["change"] == "rose", polygons_of(each, CRS)) for each in layer]


def count(folder: Path, survey: Survey) -> Counter:
    grid = Grid.covering(survey.bounds, 0.25, CRS)
    truth, reported = np.zeros((2, 2, *grid.shape), bool)  # each: fell, rose
    cells = [np.rint(grid.world_to_pixel(*each.cells.T)).astype(int) for each in survey.changes]
    for change, (col, row) in zip(survey.changes, cells, strict=True):
        truth[int(change.rose), row, col] = True

    counts = Counter(unchanged=len(polygons(folder, "today")))
    for rose, outline in polygons(folder, "lidar"):
        inside = outline.mask(grid)
        reported[int(rose)] |= inside
        counts.update(polygons=1, false=int(truth[int(rose)][inside].mean() < 0.5))
    for change, (col, row) in zip(survey.changes, cells, strict=True):
        if change.area_m2 > LEAST_AREA and abs(change.height_m) > LEAST_HEIGHT:
            counts.update(changes=1, found=int(reported[int(change.rose), row, col].mean() >= 0.5))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--towns", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--size", type=float, default=160, help="metres along a frame's side")
    parser.add_argument("--model", default="accurate")
    parser.add_argument("--keep", type=Path, help="a folder for the towns, reused if they exist")
    parser.add_argument("--publish", action="store_true", help="write the figures into the docs")
    options = parser.parse_args()
    towns = []
    with TemporaryDirectory() as scratch:
        for seed in range(options.first_seed, options.first_seed + options.towns):
            plan = SurveyPlan(seed=seed, size=options.size, direction=47.0 * seed, changes=24)
            survey, folder = Survey(plan), Path(options.keep or scratch, f"town {seed}")
            if not (folder / "dsm.tif").exists():
                build(folder, survey, options.model)
            towns.append(count(folder, survey))
            print(f"town {seed}: {dict(towns[-1])}")
    total = sum(towns, Counter())
    header = ["Towns", "Changes found", "False polygons", "Most polygons in an unchanged town"]
    row = [
        str(len(towns)),
        f"{total['found']} of {total['changes']}",
        f"{total['false']} of {total['polygons']}",
        str(max(town["unchanged"] for town in towns)),
    ]
    if options.publish:
        publish("evaluation.md", "changes", header, [row])
    else:
        print(*map(": ".join, zip(header, row, strict=True)), sep="\n")


if __name__ == "__main__":
    main()
