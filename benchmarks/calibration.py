"""DSMs calibrated on LiDAR against those made with the true cameras, on the held-out blocks.

python -m benchmarks.calibration [CASE...] [--model NAME] [--size METRES] [--publish]
"""

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from stereo_plugin.engine.commands import evaluate, reconstruct
from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct
from stereo_plugin.protocol.messages import UserError

from .tables import publish

SURVEYS = Path(__file__).resolve().parents[2] / "shared" / "data" / "surveys"
GENERATED = {
    "north": {"seed": 11, "direction": 90},
    "north-west": {"seed": 12, "direction": 140, "slope": 0.15, "climb": 25},
    "south-west": {"seed": 13, "direction": 250, "base_to_height": 0.4, "changes": 4},
    "block": {"seed": 14, "direction": 5, "strips": 2},
}
CASES = ["town-1", "town-2", "mountains", *GENERATED]


@dataclass(frozen=True)
class Case:
    images: tuple[str, ...]
    cameras: str
    dem: str
    reference: str
    resolution: float = 0.25
    is_dem_given: bool = False  # to the calibrated run too


def open_case(name: str, folder: Path, size: float) -> Case:
    if name in GENERATED:
        files = write_survey(folder, Survey(SurveyPlan(size=size, **GENERATED[name])))
        return Case(files.orthophotos, files.cameras, files.dtm, files.lidar, 0.4)
    if name == "mountains":
        root, pattern = SURVEYS / "ngi-mountains", "*_018?_*.tif"
        files, details = ("ngi_xyz_opk.csv", "coarse_dem.tif", "dem.tif"), (12, True)
    else:
        root, pattern = SURVEYS / "rendered-town", f"{name[-1]}_*.tif"
        files, details = ("cameras.csv", "dtm.tif", "lidar.laz"), ()
    images = tuple(map(str, (root / "orthos").glob(pattern)))
    return Case(images, *(str(root / file) for file in files), *details)


def compare(case: Case, folder: Path, model: str) -> list[str]:
    """The cells of one row: each figure calibrated, then with the true cameras."""
    runs = {
        str(folder / "calibrated.tif"): {
            "calibrate_on": (case.reference,),
            "ortho_dem": case.dem if case.is_dem_given else None,
        },
        str(folder / "true.tif"): {"cameras": case.cameras, "ortho_dem": case.dem},
    }
    common = {"images": case.images, "resolution": case.resolution, "model": model}
    seconds = []
    for output, geometry in runs.items():
        start = time.process_time()
        reconstruct.run(Reconstruct(output=output, **common, **geometry), ignore)
        seconds.append(time.process_time() - start)
    calibrated, true = runs
    job = Evaluate(dsm=calibrated, references=(case.reference,), compare=(true,))
    scores = evaluate.run(job, ignore).values["scores"][:2]
    return [
        " / ".join(f"{score['recall']:.1f}" for score in scores),
        " / ".join(f"{score['accuracy']['0.5']:.1f}" for score in scores),
        " / ".join(f"{score['nmad']:.2f}" for score in scores),
        " / ".join(f"{each:.0f}" for each in seconds),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--model", default="accurate")
    parser.add_argument("--size", type=float, default=100, help="of a generated frame, in metres")
    parser.add_argument("--keep", type=Path, help="a folder to leave the DSMs in")
    parser.add_argument("--publish", action="store_true", help="write the table into the docs")
    options = parser.parse_args()
    header = ["Survey", "Recall, %", "Accuracy at 0.5 m, %", "NMAD, m", "CPU, s"]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases or (CASES if SURVEYS.is_dir() else GENERATED):
            folder = (options.keep or Path(scratch)) / name
            try:
                cells = compare(open_case(name, folder, options.size), folder, options.model)
            except UserError as refusal:
                cells = [f"refused ({refusal.code})", "", "", ""]
            rows.append([name, *cells])
            print(*map("{}: {}".format, header, rows[-1]), sep="; ", flush=True)
    if options.publish:
        publish("orientation.md", "calibration", header, rows)


if __name__ == "__main__":
    main()
