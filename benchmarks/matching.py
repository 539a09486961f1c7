"""Error and speed of our models beside the peers'. Rewrites the table in the docs."""

import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch

from scripts.pairs import SCORING_SETS, Pair, Score, mean_score, read_set
from stereo_plugin.engine.matching.matcher import Matcher

from .peer_matchers import PEERS, run_peer
from .tables import publish

YARDSTICK = "OpenCV SGBM, 8 paths"
_CACHE = Path(__file__).resolve().parents[1] / "build" / "peers"


def timed_pair() -> Pair:
    """1024 x 1024 pixels with 128 disparities."""
    return next(pair for pair in read_set("aerial-unlabeled") if pair.name == "toulouse_0051")


def disparity_of(matcher: Matcher, pair: Pair, **options: int) -> np.ndarray:
    """As the command `match` finds it."""
    left, right = map(torch.from_numpy, (pair.left, pair.right))
    right = matcher.align_rows(left, right, pair.search)
    return matcher.match(left, right, pair.search, **options).disparity.cpu().numpy()


def score_of(matcher: Matcher, pairs: list[Pair]) -> Score:
    return mean_score([disparity_of(matcher, pair) for pair in pairs], pairs)


def seconds_of(matcher: Matcher, pair: Pair, repeats: int = 5) -> float:
    """The least CPU time of matching alone."""
    images = [torch.from_numpy(each) for each in (pair.left, pair.right)]
    match = partial(matcher.match, *images, pair.search)
    return min(timeit.repeat(match, timer=time.process_time, number=1, repeat=repeats))


def peer_score(peer: str, name: str) -> Score:
    """Remembered in build/peers, as Pandora takes minutes. Times are never remembered."""
    path = _CACHE / f"{peer} on {name}.txt"
    if not path.exists():
        pairs = read_set(name)
        score = mean_score(run_peer(peer, pairs)[0], pairs)
        _CACHE.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, score)
    return Score(*np.loadtxt(path))


def main() -> None:
    pair, sets = timed_pair(), [read_set(name) for name in SCORING_SETS]
    corner = pair._replace(left=pair.left[:32, :256], right=pair.right[:32, :256])
    scores, seconds = {}, {}
    for model in ("accurate", "fast", "sgm"):
        matcher = Matcher.load(model, "cpu")
        scores[f"`{model}`"] = [score_of(matcher, pairs) for pairs in sets]
        seconds[f"`{model}`"] = seconds_of(matcher, pair)
    for peer in PEERS:
        scores[peer] = [peer_score(peer, name) for name in SCORING_SETS]
        # The corner goes first, so that no peer's start-up is timed.
        seconds[peer] = run_peer(peer, [corner, pair], 5 if "OpenCV" in peer else 1)[1]
    rows = [
        [
            name,
            *map(str, scores[name]),
            f"{pair.left.size / 1e6 / taken:.3g}",
            f"{seconds[YARDSTICK] / taken:.2g}",
        ]
        for name, taken in seconds.items()
    ]
    header = [
        "recall / accuracy / bad, %",
        *SCORING_SETS,
        "Mpx per CPU second",
        "times 8-path SGBM",
    ]
    publish("matching.md", "peers", header, rows)


if __name__ == "__main__":
    main()
