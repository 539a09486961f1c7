"""How matching holds up: no range, a wide range, tiles, unrelated, tiny and 30 Mpx pairs."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from scripts.pairs import SCORING_SETS, Pair, read_set
from stereo_plugin.engine.matching.matcher import Matcher

from .matching import YARDSTICK, disparity_of, score_of, seconds_of, timed_pair
from .peer_matchers import run_peer
from .tables import publish

_MODELS = ("accurate", "fast")
# Runs the command, then prints the CPU seconds spent in the matcher and the peak memory in kB.
_PROBE = """
import re, sys, time
from stereo_plugin.engine import cli
from stereo_plugin.engine.matching.matcher import Matcher
match, seconds = Matcher.match, []
def timed(*arguments):
    start = time.process_time()
    matches = match(*arguments)
    seconds.append(time.process_time() - start)
    return matches
Matcher.match = timed
cli.main(sys.argv[1:])
print(sum(seconds))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def as_process(start: list[str], model: str, pair: Pair) -> tuple[float, list[str]]:
    """The seconds that a whole `match` process takes, and the words that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}.tif" for name in ("left", "right", "disparity")]
        for path, image in zip(files, (pair.left, pair.right), strict=False):
            Image.fromarray(image.round().astype(np.uint8)).save(path)
        options = ["-o", files[2], "--model", model, "--range", *map(str, pair.search)]
        began = time.perf_counter()
        printed = subprocess.check_output([*start, "match", *files[:2], *options], text=True)
        return time.perf_counter() - began, printed.split()


def range_cost(matcher: Matcher, pairs: list[Pair]) -> float:
    found = [
        pair._replace(search=matcher.find_range(*map(torch.from_numpy, (pair.left, pair.right))))
        for pair in pairs
    ]
    return score_of(matcher, found).bad - score_of(matcher, pairs).bad


def tile_agreement(matcher: Matcher, pair: Pair) -> float:
    """Percent of all pixels that are within 0.25 px, or dropped by both, in four tiles and one."""
    whole, tiled = (disparity_of(matcher, pair, tile_pixels=n) for n in (2**21, 450_000))
    return 100 * np.isclose(whole, tiled, 0, 0.25, equal_nan=True).mean()


def measure(model: str, sgbm_seconds: float) -> dict[str, str]:
    matcher, pair, aerial = Matcher.load(model, "cpu"), timed_pair(), read_set("aerial-unlabeled")
    unrelated = [one._replace(right=aerial[i - 1].right) for i, one in enumerate(aerial)]
    kept = max(np.isfinite(disparity_of(matcher, each)).mean() for each in unrelated)
    costs = [range_cost(matcher, read_set(name)) for name in SCORING_SETS]
    wide = seconds_of(matcher, pair._replace(search=(-208, 304)), 3) / seconds_of(matcher, pair, 3)
    tiny = pair._replace(left=pair.left[:128, :256], right=pair.right[:128, :256])
    command = [str(Path(sys.executable).with_name("stereo-dsm"))]
    large = pair._replace(left=np.tile(pair.left, (5, 6)), right=np.tile(pair.right, (5, 6)))
    whole, words = as_process([sys.executable, "-c", _PROBE], model, large)
    return {
        "Bad without `--range`, points more on each set": " / ".join(f"{c:+.1f}" for c in costs),
        "Time at 512 disparities over time at 128": f"{wide:.2f}",
        "Tiled within 0.25 px of untiled, worst of three pairs, %": (
            f"{min(tile_agreement(matcher, each) for each in aerial):.1f}"
        ),
        "Kept of unrelated images, worst of three pairs, %": f"{100 * kept:.1f}",
        "256 x 128 pair, whole process, s": (
            f"{min(as_process(command, model, tiny)[0] for _ in range(2)):.1f}"
        ),
        "31 Mpx pair: times SGBM's speed on 1 Mpx": f"{30 * sgbm_seconds / float(words[-2]):.2f}",
        "31 Mpx pair: whole process, s": f"{whole:.0f}",
        "31 Mpx pair: peak memory, GB": f"{int(words[-1]) * 1024 / 1e9:.2f}",
    }


def main() -> None:
    sgbm_seconds = run_peer(YARDSTICK, [timed_pair()], 5)[1]
    columns = [measure(model, sgbm_seconds) for model in _MODELS]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    publish("matching.md", "scale", ["", *(f"`{model}`" for model in _MODELS)], rows)


if __name__ == "__main__":
    main()
