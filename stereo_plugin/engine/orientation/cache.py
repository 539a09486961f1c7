"""Keeps each orientation in the user's cache folder, for the next command on that block."""

import hashlib
import uuid
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.events import Result, decode, encode
from ..block.block import Block
from ..block.fingerprint import fingerprint
from ..block.ortho_dem import HeightArray
from ..core.cache_folder import cache_folder
from ..core.cameras import CameraRecord, CameraSet, Interior
from ..core.grid import Grid
from .report import ImageResidual, OrientationResult, PointResidual

_MOST_KEPT = 50


class OrientationCache:
    """The entry for one block under some `settings`."""

    def __init__(self, block: Block, *settings: Any) -> None:
        self._block, self._folder = block, cache_folder("orientation")
        self._path = self._folder / f"{fingerprint(block, _code_digest(), *settings)}.npz"

    def load(self) -> OrientationResult | None:
        with suppress(Exception), np.load(self._path) as stored:  # a damaged entry is made again
            return self._restored(decode(stored["result"].item()), stored["ground"])
        return None

    def store(self, result: OrientationResult) -> None:
        block, ground = result.block, result.block.ortho_dem
        values = {
            "crs": block.crs,
            "cameras": block.cameras and asdict(block.cameras),
            "left_out": block.left_out,
            "ground": asdict(ground.grid) if isinstance(ground, HeightArray) else None,
            **{
                name: getattr(result, name)
                for name in ("is_changed", "images", "control", "warnings")
            },
        }
        heights = ground.heights if isinstance(ground, HeightArray) else np.empty(0)
        with suppress(OSError):  # without a cache, the next run only takes longer
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"{uuid.uuid4().hex}.npz"
            np.savez(draft, result=encode(Result(values, result.summary)), ground=heights)
            draft.replace(self._path)
            entries = sorted(self._folder.iterdir(), key=lambda entry: -entry.stat().st_mtime)
            for entry in entries[_MOST_KEPT:]:
                entry.unlink()

    def _restored(self, stored: Any, ground: np.ndarray) -> OrientationResult:
        values, block = stored.values, self._block
        left_out = tuple(map(tuple, values["left_out"]))
        dropped = {source for source, _ in left_out}
        grid = values["ground"]
        block = replace(
            block,
            images=[image for image in block.images if image.source not in dropped],
            crs=values["crs"],
            cameras=values["cameras"] and _cameras(values["cameras"]),
            ortho_dem=HeightArray(Grid(**_tupled(grid)), ground) if grid else block.ortho_dem,
            left_out=left_out,
        )
        images = [ImageResidual(*each) for each in values["images"]]
        control = [PointResidual(*each) for each in values["control"]]
        return OrientationResult(
            block, values["is_changed"], images, control, stored.summary, values["warnings"]
        )


def _cameras(values: dict[str, Any]) -> CameraSet:
    records = [
        CameraRecord(**_tupled(each) | {"interior": lens and Interior(**_tupled(lens))})
        for each in values["records"]
        for lens in [each["interior"]]
    ]
    return CameraSet(**values | {"records": records})


def _tupled(values: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in values.items()}


@cache
def _code_digest() -> str:
    """Another release may find other cameras."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()
