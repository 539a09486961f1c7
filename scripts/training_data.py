"""What the shipped models learn from, and the validation pairs that they never see."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scripts.pairs import Pair, read_set
from stereo_plugin.engine.learning.augmentation import degraded, with_y_parallax
from stereo_plugin.engine.synthetic.pairs import StereoPair, aerial_pair, clutter_pair

CACHE = Path(__file__).resolve().parents[1] / "build" / "training"
_HELD_OUT = ("Art", "Laundry", "Monopoly", "Teddy")
_GENERATED = {aerial_pair: 360, clutter_pair: 500}
_SHAPE = (320, 512)
_MIDDLEBURY_REPEATS = 11  # makes it about a quarter of all crops
_VALIDATION_SEEDS = range(10**6, 10**6 + 12)


def training_pairs() -> list[StereoPair]:
    real = [_both_views(p) for p in read_set("middlebury-train") if p.name not in _HELD_OUT]
    textures = [pair.images[0] for pair in real]
    generated = [
        _generated(make, seed, textures)
        for make, count in _GENERATED.items()
        for seed in tqdm(range(count), make.__name__, delay=5, mininterval=10)
    ]
    return real * _MIDDLEBURY_REPEATS + generated


def validation_sets() -> dict[str, list[Pair]]:
    sets = {"middlebury": [p for p in read_set("middlebury-train") if p.name in _HELD_OUT]}
    for make in _GENERATED:
        sets[make.__name__] = [_photographed(_generated(make, s, []), s) for s in _VALIDATION_SEEDS]
    return sets


def _generated(
    make: Callable[..., StereoPair], seed: int, textures: list[np.ndarray]
) -> StereoPair:
    path = CACHE / f"{make.__name__}_{seed}.npy"
    if not path.exists():
        pair = make(seed, _SHAPE, textures)
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft.npy")
        np.save(draft, np.stack([pair.images, pair.disparity, pair.visible], dtype=np.float16))
        draft.replace(path)
    return StereoPair(*np.load(path))


def _photographed(pair: StereoPair, seed: int) -> Pair:
    random = np.random.default_rng(seed)
    left, right = pair.images.astype(np.float32)
    images = (255 * degraded(i, random, 0.5) for i in (left, with_y_parallax(right, random, 0.5)))
    truth = np.where(pair.visible[0], pair.disparity[0], np.nan).astype(np.float32)
    return Pair(str(seed), *images, (int(np.nanmin(truth)) - 4, int(np.nanmax(truth)) + 4), truth)


def _both_views(pair: Pair) -> StereoPair:
    """Middlebury gives the left truth only; the right one is its visible part, carried over."""
    left, seen = pair.truth_with_occluded, np.isfinite(pair.truth)
    right = np.full_like(left, np.nan)
    rows, columns = np.nonzero(seen)
    partners = np.clip(np.rint(columns - left[seen]), 0, left.shape[1] - 1).astype(int)
    np.fmax.at(right, (rows, partners), left[seen])
    images = np.stack([pair.left, pair.right]) / 255
    return StereoPair(images, np.stack([left, right]), np.stack([seen, np.isfinite(right)]))
