"""Time and memory of `reconstruct` on generated frames, each run in a process of its own.

python -m benchmarks.survey_scale [CASE...] [--shrink N] [--model NAME] [--keep FOLDER] [--publish]
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from .tables import publish

# Width, height and count of the frames, and the model.
CASES = {
    "100-mpx": (7680, 13824, 2, "accurate"),
    "450-mpx": (17004, 26460, 2, "accurate"),
    "3-images": (1920, 3456, 3, "fast"),
    "30-images": (1920, 3456, 30, "fast"),
}
HEADER = [
    "Frames",
    "Model",
    "Pairs",
    "Seconds",
    "Seconds a pair",
    "Outside matching",
    "Peak GB",
    "Coverage",
    "Within 0.3 m",
]


def generate(folder: Path, width: int, height: int, count: int) -> None:
    from .large_frames import write_large_frames

    if not (folder / "true_dsm.tif").exists():
        write_large_frames(folder, width, height, count)


def measure(folder: Path, model: str) -> list[str]:
    """The measured cells of a row. Imports count as time outside matching."""
    start, matching = time.perf_counter(), []
    from stereo_plugin.engine.commands import reconstruct
    from stereo_plugin.engine.formats.heights import open_heights
    from stereo_plugin.engine.matching.matcher import Matcher
    from stereo_plugin.protocol.events import ignore
    from stereo_plugin.protocol.jobs.reconstruct import Reconstruct

    def timed_match(*arguments, match=Matcher.match, **options):
        before = time.perf_counter()
        matches = match(*arguments, **options)
        matching.append(time.perf_counter() - before)
        return matches

    Matcher.match = timed_match
    job = Reconstruct(
        images=tuple(map(str, folder.glob("1_*.tif"))),
        cameras=str(folder / "cameras.csv"),
        output=str(folder / "dsm.tif"),
        model=model,
        device="cpu",
    )
    values = reconstruct.run(job, ignore).values
    seconds, pairs = time.perf_counter() - start, len(values["pairs"])
    # Unlike ru_maxrss, this peak does not inherit the parent's.
    peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    truth = open_heights(folder / "true_dsm.tif")
    errors = open_heights(job.output).warp(truth.grid, "near") - truth.read()
    return [
        str(pairs),
        f"{seconds:.0f}",
        f"{seconds / pairs:.1f}",
        f"{100 * (1 - sum(matching) / seconds):.0f}%",
        f"{peak_kb * 1024 / 1e9:.2f}",
        f"{values['coverage_percent']:.1f}%",
        f"{100 * np.mean(np.abs(errors[np.isfinite(errors)]) <= 0.3):.1f}%",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--shrink", type=int, default=1, help="Divide the frames' sides by this.")
    parser.add_argument("--model", help="In place of each case's own.")
    parser.add_argument("--keep", type=Path, help="Leave the frames here, and use them again.")
    parser.add_argument("--publish", action="store_true", help="Write the table in the docs.")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases or CASES:
            width, height, count, model = CASES[name]
            model = options.model or model
            width, height = width // options.shrink, height // options.shrink
            folder = (options.keep or Path(scratch)) / f"{count}x{width}x{height}"
            generate(folder, width, height, count)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                cells = child.submit(measure, folder, model).result()
            rows.append([f"{count} of {width} x {height}", f"`{model}`", *cells])
            print(dict(zip(HEADER, rows[-1], strict=True)), flush=True)
    if options.publish:
        publish("reconstruction.md", "scale", HEADER, rows)


if __name__ == "__main__":
    main()
