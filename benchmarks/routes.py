"""Every job through the command line, `qgis_process` and the panel's runner, at two sizes.

python -m benchmarks.routes [--keep FOLDER]

The inputs are a generated town of the sample's size and one of ten times its area. It needs Xvfb.
"""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from scripts.driver import run_in_qgis
from scripts.qgis_environment import PREFIX, environment, make_profile
from stereo_plugin.protocol.jobs import JOBS

from .tables import publish

SIDES = (130, 410)  # metres


def jobs_in(town: Path) -> dict[str, dict]:
    """Each command's options. Later ones read what `reconstruct` writes."""
    left, right, dtm, dsm = (f"{town}/{n}.tif" for n in ("1_01_ortho", "1_02_ortho", "dtm", "dsm"))
    cameras, lidar = f"{town}/cameras.csv", f"{town}/lidar.laz"
    survey = {"images": [left, right], "cameras": cameras, "ortho_dem": dtm, "model": "fast"}
    scoring = {"dsm": dsm, "references": [lidar]}
    pair = {side: f"{town}/{side}.tif" for side in ("left", "right")}
    return {
        "doctor": {},
        "sample": {"output": f"{town}/sample"},
        "cameras": {"cameras": cameras, "images": [left, right]},
        "check": survey,
        "orient": survey | {"output": f"{town}/oriented.csv"},
        "match": pair | {"model": "fast", "output": f"{town}/disparity.tif"},
        "reconstruct": survey | {"output": dsm},
        "parallax": {"images": [left, right], "model": "fast", "output": f"{town}/parallax.tif"},
        "learn": survey | {"steps": 10, "rounds": 1, "output": f"{town}/model.safetensors"},
        "evaluate": scoring | {"report": f"{town}/report.html"},
        "changes": scoring | {"output": f"{town}/changes.gpkg"},
        "export": {"dsm": dsm, "fill": True, "output": f"{town}/filled.tif"},
        "terrain": {"dsm": dsm, "output": f"{town}/terrain.tif"},
        "orthophoto": survey | {"dsm": dsm, "output": f"{town}/true_ortho.tif"},
    }


def command_line(command: str, options: dict) -> list:
    words = [PREFIX / "bin/stereo-dsm", command]
    for name, declared, _ in JOBS[command].options():
        if (value := options.get(name)) is not None:
            flag = [] if declared.positional else ["--" + name.replace("_", "-")]
            words += flag + ([] if value is True else value if declared.many else [str(value)])
    return words


def seconds_of(words: list, **settings) -> float:
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True, **settings)
    return time.perf_counter() - start


def through_processing(command: str, options: dict, profiles: str) -> float:
    inputs = {"inputs": {name.upper(): value for name, value in options.items()}}
    return seconds_of(
        [PREFIX / "bin/qgis_process", "run", f"stereodsm:{command}", "-"],
        input=json.dumps(inputs).encode(),
        env=environment() | {"QGIS_CUSTOM_CONFIG_PATH": profiles, "QT_QPA_PLATFORM": "offscreen"},
    )


def tour(iface, plugin, folder, *towns):
    from stereo_plugin.dock.run import Run
    from stereo_plugin.protocol.events import Result

    for town in map(Path, towns):
        seconds = {}
        for command, options in jobs_in(town).items():
            run, outcomes = Run(JOBS[command].from_values(options), plugin.show_dock()), []
            run.ended.connect(outcomes.append)
            start = time.perf_counter()
            run.start()
            yield outcomes.__len__
            assert isinstance(outcomes[0], Result), outcomes
            seconds[command] = time.perf_counter() - start
        (town / "panel.json").write_text(json.dumps(seconds))


def generate(town: Path, side: int) -> Path:
    """The engine is imported here, because QGIS loads this module too."""
    from stereo_plugin.engine.commands.sample import SAMPLE, write_survey
    from stereo_plugin.engine.core.grid import Grid
    from stereo_plugin.engine.formats.cog import write_cog
    from stereo_plugin.engine.synthetic.pairs import aerial_pair
    from stereo_plugin.engine.synthetic.survey import Survey

    if not (town / "lidar.laz").exists():
        write_survey(town, Survey(replace(SAMPLE, seed=77, size=side)))
    pixels = round(side / SAMPLE.pixel)
    for name, image in zip(("left", "right"), aerial_pair(77, (512, 864)).images, strict=True):
        grey = np.pad(255 * image, (0, pixels), "wrap")[:pixels, :pixels].astype(np.uint8)
        write_cog(town / f"{name}.tif", Grid.of_pixels(pixels, pixels), grey)
    return town


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="Leave the towns here, and use them again.")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        make_profile(Path(scratch))
        towns = [generate((keep or Path(scratch)) / f"{side} m", side) for side in SIDES]
        if run_in_qgis("benchmarks.routes:tour", *map(str, towns)):
            raise SystemExit("A job failed in QGIS.")
        rows = {command: [f"`{command}`"] for command in jobs_in(towns[0])}
        for town in towns:
            in_panel = json.loads((town / "panel.json").read_text())
            for command, options in jobs_in(town).items():
                direct = seconds_of(command_line(command, options))
                times = direct, in_panel[command], through_processing(command, options, scratch)
                rows[command].append(" / ".join(f"{each:.1f}" for each in times))
    header = ["Seconds: command / panel / `qgis_process`", *(f"Town of {s} m" for s in SIDES)]
    publish("performance.md", "routes", header, list(rows.values()))


if __name__ == "__main__":
    main()
