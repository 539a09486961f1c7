"""The peers, run in their own environment: `peer_matchers PEER PAIRS.npz RESULTS.npz REPEATS`."""

from __future__ import annotations

import json
import logging
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # the peers' environment lacks what that module imports
    from scripts.pairs import Pair

_ROOT = Path(__file__).resolve().parents[1]
# Like our engine, the peers keep freed memory; fresh pages would cost SGBM a third of its time.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)}


def sgbm(mode: str, left: np.ndarray, right: np.ndarray, lowest: int, highest: int) -> np.ndarray:
    import cv2

    count = -(-(highest - lowest) // 16) * 16
    before, after = max(lowest + count, 0), max(-lowest, 0)  # so that every column is answered
    matcher = cv2.StereoSGBM_create(
        lowest, count, 5, 200, 800, 1, 15, 5, 100, 2, getattr(cv2, mode)
    )
    images = [np.pad(i.round().astype(np.uint8), ((0, 0), (before, after))) for i in (left, right)]
    disparity = matcher.compute(*images)[:, before : before + left.shape[1]] / np.float32(16)
    return np.where(disparity < lowest, np.nan, disparity)


def pandora(
    preset: str, left: np.ndarray, right: np.ndarray, lowest: int, highest: int
) -> np.ndarray:
    """With one of the presets of CARS, and the left-right check."""
    import pandora
    from PIL import Image

    presets = files("cars") / "applications" / "dense_matching" / "loaders"
    settings = json.loads((presets / f"config_{preset}.json").read_text())
    settings["pipeline"]["validation"] = {"validation_method": "cross_checking_fast"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for side, image in {"left": left, "right": right}.items():
            Image.fromarray(image).save(folder / f"{side}.tif")
            settings["input"][side] = {"img": str(folder / f"{side}.tif")}
        settings["input"]["left"]["disp"] = [-highest, -lowest]
        (folder / "settings.json").write_text(json.dumps(settings))
        pandora.main(folder / "settings.json", name, verbose=False)
        disparity, flags = (
            np.array(Image.open(folder / f"left_{part}.tif"))
            for part in ("disparity", "validity_mask")
        )
    return np.where(
        flags & pandora.constants.Criteria.PANDORA_MSK_PIXEL_INVALID, np.nan, -disparity
    )


PEERS = {
    "OpenCV SGBM, 8 paths": partial(sgbm, "STEREO_SGBM_MODE_HH"),
    "OpenCV SGBM, 3-way": partial(sgbm, "STEREO_SGBM_MODE_SGBM_3WAY"),
    "Pandora census + SGM": partial(pandora, "census_sgm_default"),
    "Pandora MC-CNN + SGM": partial(pandora, "mccnn"),
}


def run_peer(peer: str, pairs: list[Pair], repeats: int = 1) -> tuple[list[np.ndarray], float]:
    """Each pair's disparities, and the least CPU time of the last pair in seconds."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = f"{folder}/pairs.npz", f"{folder}/results.npz"
        images = (np.stack([pair.left, pair.right]) for pair in pairs)
        np.savez(given, *images, searches=[pair.search for pair in pairs])
        command = [_ROOT / ".peers/bin/python", "-m", __name__, peer, given, found, str(repeats)]
        subprocess.run(command, check=True, cwd=_ROOT, env=_ALLOCATOR)
        with np.load(found) as results:
            return [results[f"arr_{i}"] for i in range(len(pairs))], float(results["seconds"])


def _serve(peer: str, given: str, found: str, repeats: str) -> None:
    logging.disable(logging.WARNING)  # Pandora warns ten times in every run
    pairs, disparities = np.load(given), []
    for index, search in enumerate(pairs["searches"].tolist()):
        images, seconds = pairs[f"arr_{index}"], []
        for _ in range(int(repeats)):
            start = time.process_time()
            disparity = PEERS[peer](*images, *search)
            seconds.append(time.process_time() - start)
        disparities.append(disparity)
    np.savez(found, *disparities, seconds=min(seconds))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
