"""What the shipped models learn from, and the validation pairs that they never see."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from scripts.pairs import DATA, Pair, read_set
from stereo_plugin.engine.learning.augmentation import degraded, with_y_parallax
from stereo_plugin.engine.synthetic.draped import draped_pair
from stereo_plugin.engine.synthetic.pairs import StereoPair, aerial_pair, clutter_pair

CACHE = Path(__file__).resolve().parents[1] / "build" / "training"
_HELD_OUT = ("Art", "Laundry", "Monopoly", "Teddy")
_SCENES = {"town": 1600, "room": 1300, "autzen": 500, "terrain": 500}
_SHAPE = (320, 512)
_MIDDLEBURY_REPEATS = 28  # makes it about a sixth of all crops
_VALIDATION_SEEDS = range(10**6, 10**6 + 12)


class TrainingPairs(Sequence):
    """Real and generated pairs. A scene is rendered when it is first drawn, and kept on disk."""

    def __init__(self) -> None:
        self._real = list(_middlebury()) * _MIDDLEBURY_REPEATS
        self._scenes = [(kind, seed) for kind, count in _SCENES.items() for seed in range(count)]

    def __len__(self) -> int:
        return len(self._scenes) + len(self._real)

    def __getitem__(self, index: int) -> StereoPair:
        if index < len(self._scenes):
            return _scene(*self._scenes[index])
        return self._real[index - len(self._scenes)]


def validation_sets() -> dict[str, list[Pair]]:
    """Autzen is left out, since new views of it would show ground that training has seen."""
    sets = {"middlebury": [p for p in read_set("middlebury-train") if p.name in _HELD_OUT]}
    for kind in ("town", "room", "terrain"):
        sets[kind] = [_photographed(_scene(kind, seed), seed) for seed in _VALIDATION_SEEDS]
    return sets


def _scene(kind: str, seed: int) -> StereoPair:
    path = CACHE / f"{kind}_{seed}.npy"
    if not path.exists():
        pair = _render(kind, seed)
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.npy")
        np.save(draft, np.stack([pair.images, pair.disparity, pair.visible], dtype=np.float16))
        draft.replace(path)
    return StereoPair(*np.load(path, "r"))


def _render(kind: str, seed: int) -> StereoPair:
    validating = seed in _VALIDATION_SEEDS
    chips = _naip()[: len(_VALIDATION_SEEDS)] if validating else _naip()[len(_VALIDATION_SEEDS) :]
    if kind == "autzen":
        return draped_pair(seed, _SHAPE, *_autzen())
    if kind == "terrain":
        return draped_pair(seed, _SHAPE, chips[seed % len(chips)])
    indoor = [] if validating else [pair.images[0] for pair in _middlebury()]
    aerial = [chip[..., 1] for chip in chips]
    if kind == "town":
        return aerial_pair(seed, _SHAPE, aerial + 3 * indoor)
    return clutter_pair(seed, _SHAPE, aerial + 15 * indoor)


@cache
def _middlebury() -> list[StereoPair]:
    return [_both_views(p) for p in read_set("middlebury-train") if p.name not in _HELD_OUT]


@cache
def _naip() -> list[np.ndarray]:
    return [_colours(path) for path in sorted((DATA / "textures" / "naip").glob("*.jpg"))]


@cache
def _autzen() -> tuple[np.ndarray, np.ndarray]:
    """The orthophoto at 1 ft, and its surface in feet, from cells of 2 ft with gaps filled."""
    cells = np.array(Image.open(DATA / "textures" / "autzen_dsm.tif"))
    nearest = ndimage.distance_transform_edt(np.isnan(cells), None, False, True)
    heights = cells[tuple(nearest)].repeat(2, 0).repeat(2, 1)
    return _colours(DATA / "textures" / "autzen.jpg")[: len(heights)], heights


def _colours(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB")) / np.float32(255)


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
