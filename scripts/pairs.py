"""The public rectified pairs, and how a disparity map is scored against them."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SCORING_SETS = ("middlebury-test", "kitti", "aerial-lidar")


class Pair(NamedTuple):
    name: str
    left: np.ndarray  # grey, 0 to 255
    right: np.ndarray
    search: tuple[int, int]
    truth: np.ndarray | None = None
    threshold: float = 1
    truth_with_occluded: np.ndarray | None = None


class Score(NamedTuple):
    recall: float
    accuracy: float
    bad: float

    def __str__(self) -> str:
        return " / ".join(f"{figure:.1f}" for figure in self)


def read_image(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("F"))


def read_set(name: str) -> list[Pair]:
    pairs = []
    for folder in sorted((DATA / "pairs" / name).iterdir()):
        facts = json.loads((folder / "pair.json").read_text())
        left, right = (read_image(folder / f"{side}.png") for side in ("left", "right"))
        truth = read_image(folder / "disparity.tif") if "threshold" in facts else None
        search, whole = tuple(facts["range"]), folder / "disparity_with_occluded.tif"
        pair = Pair(folder.name, left, right, search, truth, facts.get("threshold", 1))
        pairs.append(
            pair._replace(truth_with_occluded=read_image(whole)) if whole.exists() else pair
        )
    return pairs


def filled(disparity: np.ndarray) -> np.ndarray:
    """Each hole takes the smaller of its two row neighbours."""

    def from_the_left(rows: np.ndarray) -> np.ndarray:
        source = np.where(np.isnan(rows), 0, np.arange(rows.shape[1]))
        return np.take_along_axis(rows, np.maximum.accumulate(source, 1), 1)

    return np.fmin(from_the_left(disparity), from_the_left(disparity[:, ::-1])[:, ::-1])


def score(disparity: np.ndarray, pair: Pair) -> Score:
    known = np.isfinite(pair.truth)
    kept = known & np.isfinite(disparity)
    right = np.abs(filled(disparity) - pair.truth) <= pair.threshold
    accuracy = right[kept].sum() / max(kept.sum(), 1)
    return Score(100 * kept[known].mean(), 100 * accuracy, 100 * (1 - right[known].mean()))


def mean_score(disparities: list[np.ndarray], pairs: list[Pair]) -> Score:
    scores = [score(disparity, pair) for disparity, pair in zip(disparities, pairs, strict=True)]
    return Score(*np.mean(scores, 0).tolist())
