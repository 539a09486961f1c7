"""How well `evaluate --align` recovers known shifts: `python -m benchmarks.alignment`.

Each DSM is a generated town's true surface, with noise and holes, moved by a random shift. The
town has changed since its LiDAR was flown.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from stereo_plugin.engine.commands import evaluate
from stereo_plugin.engine.commands.sample import write_lidar
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate

CELLS = (0.25, 0.5, 1.0)


def misses_in_cells(folder: Path, seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    survey = Survey(SurveyPlan(seed=seed, size=80, changes=8))
    dsm, lidar = folder / "dsm.tif", folder / "lidar.laz"
    write_lidar(lidar, survey.lidar())
    misses = []
    for cell in CELLS:
        shift = random.uniform(-4, 4, 3)
        grid, heights = survey.true_dsm(cell)
        heights = heights - shift[2] + random.normal(0, 0.1, heights.shape)
        heights[random.random(heights.shape) < 0.05] = np.nan
        write_cog(dsm, grid.shifted(*-shift[:2]), heights.astype(np.float32))
        job = Evaluate(dsm=str(dsm), references=(str(lidar),), align=True)
        misses.append((evaluate.run(job, ignore).values["shift"] - shift) / cell)
        print(f"town {seed}, {cell} m cells: missed by {misses[-1].round(3)} cells")
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--towns", type=int, default=3)
    seeds = range(1, parser.parse_args().towns + 1)
    with TemporaryDirectory() as folder:
        misses = [miss for seed in seeds for miss in misses_in_cells(Path(folder), seed)]
    print(f"largest 3D miss: {np.linalg.norm(misses, axis=1).max():.3f} cells")


if __name__ == "__main__":
    main()
