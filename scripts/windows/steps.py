"""What runs in Wine, on QGIS's Python: the plugin's own installer and runner, without QGIS."""

import json
import os
import shutil
import subprocess
import sys
import time
import traceback
from pathlib import Path
from unittest.mock import MagicMock

qgis = MagicMock()
qgis.QgsSettings().value.return_value = ""
qgis.QgsProjUtils.searchPaths.return_value = []
qgis.QgsCommandLineUtils.allVersions.return_value = "GDAL/OGR version 3.13"
qgis.QgsNetworkAccessManager.instance().fallbackProxy().hostName.return_value = ""
qgis.QgsMessageLog.logMessage = lambda text, *_: print(text)
sys.modules |= dict.fromkeys(["qgis", "qgis.core", "qgis.PyQt", "qgis.PyQt.QtNetwork"], qgis)

from stereo_plugin.protocol.events import Progress, Result, ignore  # noqa: E402
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct  # noqa: E402
from stereo_plugin.protocol.messages import UserError  # noqa: E402
from stereo_plugin.runner import installer, interpreter  # noqa: E402
from stereo_plugin.runner.child import run_job  # noqa: E402

WHEELS = Path("C:/wheels")
WORK = Path("C:/Küste Nord")
IMAGES = "town/*_ortho.tif"
SURVEY = "--cameras town/cameras.csv --ortho-dem town/dtm.tif --model fast"
# These need QGIS, Triton or the tools of a Linux checkout.
NOT_OF_THE_ENGINE = ("plugin", "kernels_gpu", "packaging")
CLI = "import sys; from stereo_plugin.engine.cli import main; sys.exit(main())"


def install() -> None:
    """Cancelled as it unpacks, and then whole."""
    engines = interpreter.engines_folder()
    shutil.rmtree(engines, ignore_errors=True)
    try:
        installer.install(ignore, lambda: any(engines.glob("*/Lib/site-packages/*")), WHEELS)
    except UserError as error:
        assert error.code == "cancelled", error
    assert not list(engines.iterdir())
    print(*installer.install(ignore, lambda: False, WHEELS).summary, sep="\n")
    assert engines in engine().executable.parents
    # torch loads after a library that would take the old C++ runtime beside it.
    code = "import stereo_plugin.engine, ctypes; ctypes.CDLL('C:/OSGeo4W/bin/needs_runtime.dll')"
    command = [engine().executable, "-c", f"{code}; import torch"]
    subprocess.run(command, env=engine().environment, check=True)


def sample() -> None:
    stereo_dsm(f"reconstruct {IMAGES} {SURVEY} -o dsm.tif --points dsm.laz")
    check_heights("dsm.tif", "--report report.html --difference difference.tif")
    for _ in range(2):  # the second replaces the first
        stereo_dsm("export dsm.tif --fill -o filled.tif")
    check_heights("filled.tif")
    stereo_dsm("terrain filled.tif -o dtm.tif --heights ndsm.tif --contours contours.gpkg")
    check_heights("dtm.tif")
    stereo_dsm(f"orthophoto {IMAGES} {SURVEY} --dsm dsm.tif -o ortho.tif")


def changes() -> None:
    """Bare ground against LiDAR of the town."""
    stereo_dsm("changes town/dtm.tif town/lidar.laz --no-align -o changes.geojson")
    assert json.loads((WORK / "changes.geojson").read_bytes())["features"]
    stereo_dsm("changes town/dtm.tif town/lidar.laz --no-align -o changes.gpkg")


def calibration() -> None:
    stereo_dsm(f"reconstruct {IMAGES} --calibrate-on town/*.laz --model fast -o calibrated.tif")
    check_heights("calibrated.tif")


def cancel() -> None:
    """As the dock does it, once the work is under way. The earlier result stays."""
    output = town().parent / "cancelled.tif"
    output.write_text("earlier")
    job = Reconstruct(
        images=tuple(map(str, WORK.glob(IMAGES))),
        cameras=str(town() / "cameras.csv"),
        ortho_dem=str(town() / "dtm.tif"),
        output=str(output),
    )
    events = []

    def is_matching() -> bool:
        return any(isinstance(each, Progress) and "Match" in str(each.stage) for each in events)

    outcome = run_job(engine(), job, events.append, is_matching)
    assert is_matching() and not isinstance(outcome, Result), outcome
    assert outcome.code == "cancelled" and output.read_text() == "earlier"
    for path in WORK.glob("*cancelled*"):  # which fails while any process holds a file
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def tests(*arguments: str) -> None:
    ignored = [f"--ignore=tests/{folder}" for folder in NOT_OF_THE_ENGINE]
    command = [engine().executable, "-m", "pytest", "-p", "no:cacheprovider", *ignored, *arguments]
    subprocess.run(command, env=engine().environment, check=True)


def engine() -> interpreter.Interpreter:
    if interpreter.find_engine() is None:
        install()
    return interpreter.find_engine()


def town() -> Path:
    if not WORK.exists():
        WORK.mkdir()
        stereo_dsm("sample -o town")
    return WORK / "town"


def stereo_dsm(line: str) -> bytes:
    """Runs a command as `cmd.exe` would, with no pattern expanded. Returns its output."""
    town()
    print("> stereo-dsm", line)
    environment = engine().environment | {"PYTHONPATH": os.getcwd()}  # noqa: PTH109
    command = [engine().executable, "-c", CLI, *line.split()]
    output = subprocess.check_output(command, env=environment, cwd=WORK)
    assert not list(WORK.glob(".*")), "a temporary file is left"
    return output


def check_heights(dsm: str, options: str = "") -> None:
    scores = json.loads(stereo_dsm(f"evaluate {dsm} town/lidar.laz --json {options}"))["scores"][0]
    print(f"{scores['accuracy']['0.5']:.1f}% within 0.5 m, recall {scores['recall']:.1f}%")
    assert scores["accuracy"]["0.5"] > 70 and scores["recall"] > 70


def main(arguments: list[str]) -> None:
    steps = {step.__name__: step for step in (install, sample, changes, calibration, cancel, tests)}
    end = arguments.index("--") if "--" in arguments else len(arguments)
    names, for_pytest = arguments[:end], arguments[end + 1 :]
    if set(names) - set(steps):
        sys.exit(f"The steps are: {', '.join(steps)}. pytest's arguments follow --.")
    shutil.rmtree(WORK, ignore_errors=True)
    failed = []
    for name in names or (["tests"] if for_pytest else steps):
        print(f"== {name}")
        start = time.monotonic()
        try:
            steps[name](*(for_pytest if name == "tests" else ()))
        except Exception:  # one failure does not hide the next
            traceback.print_exc()
            failed.append(name)
        print(f"== {name} took {time.monotonic() - start:.0f} s")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")
    print("All steps passed.")


if __name__ == "__main__":
    main(sys.argv[1:])
