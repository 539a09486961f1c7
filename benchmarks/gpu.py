"""Checks, profiles and times a device: `python -m benchmarks.gpu`. It fails if a check does.

It needs no GDAL. Errors are compared on generated towns, and on the scoring sets if present.
"""

import argparse
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import torch

from scripts.pairs import DATA, SCORING_SETS, Pair, read_set
from stereo_plugin.engine.learning.supervised import SupervisedObjective
from stereo_plugin.engine.learning.trainer import OptimiserSettings, Trainer
from stereo_plugin.engine.matching.backends.torch_backend import Backend
from stereo_plugin.engine.matching.devices import backends_for, choose_device
from stereo_plugin.engine.matching.matcher import CONFIDENCE_THRESHOLD, Matcher
from stereo_plugin.engine.matching.model_file import read_model
from stereo_plugin.engine.matching.self_check import check_kernels, check_model
from stereo_plugin.engine.matching.tiling import aligned
from stereo_plugin.engine.surface.tile import measure, rectify, to_surface

from .gpu_inputs import level_tile, shifted_views, town_pair, training_batch
from .matching import score_of

MODELS = ("fast", "accurate")
_BAD_WITHIN = 0.2  # points of the CPU's
_CROP, _CROPS = (112, 224), 2  # of a training step


class Bench:
    """One model with one back end, on square tiles."""

    def __init__(self, model: str, device: torch.device, backend: Backend, size: int) -> None:
        self.matcher = Matcher(read_model(model).model, device, backend)
        self.shape, self.search = (size, size), (0, size // 8 - 1)
        pixel_bytes = self.matcher.model.bytes_per_pixel(self.search)
        self.tiles = min(max(self.matcher.batch_size(size * size * pixel_bytes), 2), 16)
        self.images = shifted_views(self.shape, self.tiles).to(device)

    def match(self, images: torch.Tensor) -> torch.Tensor:
        return self.matcher.match_tiles(images, self.search, CONFIDENCE_THRESHOLD).disparity

    def changed_by_batching(self) -> int:
        """The pixels of the batch's last pair that differ at all when it is matched alone."""
        together = self.match(self.images)[-1]
        alone = self.match(self.images[[self.tiles - 1, -1]])[0]
        return int((~torch.isclose(together, alone, 0, 0, equal_nan=True)).sum())

    def speeds(self, repeats: int) -> Iterator[str]:
        def seconds(work: Callable[[], object]) -> float:
            work()
            return statistics.median(self._timed(work)[0] for _ in range(repeats))

        matcher, megapixels = self.matcher, self.shape[0] * self.shape[1] / 1e6
        for images in (self.images, self.images[:: self.tiles].clone()):
            rate = len(images) // 2 * megapixels / seconds(partial(self.match, images))
            yield f"matching, {len(images) // 2} at a time: {rate:.3g} Mpx/s"
        tile = level_tile(self.shape, self.search)
        matches = matcher.match(*rectify(tile, matcher.device), self.search)
        trainer = Trainer(matcher, OptimiserSettings(0, whole=True), (0,))
        batch = training_batch(min(_CROP, self.shape), _CROPS)
        for name, work in {
            "rectifying a tile": partial(rectify, tile, matcher.device),
            "triangulating and gridding it": partial(to_surface, tile, *matches),
            "its whole way": partial(measure, tile, matcher),
            "a training step": partial(trainer.step, SupervisedObjective([]), batch),
        }.items():
            yield f"{name}: {1e3 * seconds(work):.1f} ms"

    def profile(self) -> str:
        """Milliseconds per tile in each stage, with the device drained before and after."""
        model, backend, spent = self.matcher.model, self.matcher.backend, Counter[str]()
        stages = [("features", model.unary, method) for method in ("forward", "describe")]
        stages += [(name, backend, name) for name in ("correlate", "costs", "sweep", "peaks")]
        for name in ("pairwise", "refiner"):
            stages += [(name, getattr(stage, name), "forward") for stage in model.stages]

        def clocked(name: str, method: Callable, *arguments: object) -> object:
            seconds, result = self._timed(partial(method, *arguments))
            spent[name] += seconds
            return result

        with ExitStack() as patches:
            for name, owner, method in stages:
                timed = partial(clocked, name, getattr(owner, method))
                patches.enter_context(patch.object(owner, method, timed))
            spent["the rest"] = self._timed(partial(self.match, self.images))[0] - spent.total()
        return ", ".join(f"{name} {1e3 * each / self.tiles:.2f}" for name, each in spent.items())

    def _timed(self, work: Callable[[], object]) -> tuple[float, object]:
        drain = getattr(torch, self.matcher.device.type).synchronize
        drain()
        start, result = time.perf_counter(), work()
        drain()
        return time.perf_counter() - start, result


def faults_of(bench: Bench, sets: dict[str, list[Pair]], cpu_bad: dict[str, float]) -> list[str]:
    faults, changed = [], bench.changed_by_batching()
    print(f"    pixels changed by batching: {changed}")
    if changed:
        faults.append("batching changes the result")
    for name, pairs in sets.items():
        bad = score_of(bench.matcher, pairs).bad
        print(f"    bad on {name}: {bad:.2f} %, on the CPU {cpu_bad[name]:.2f} %")
        if not abs(bad - cpu_bad[name]) <= _BAD_WITHIN:
            faults.append(f"bad on {name} is not the CPU's")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=1024, help="an eighth of it is searched")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--sets", nargs="*", default=SCORING_SETS if DATA.exists() else [])
    options = parser.parse_args()
    size, start = aligned(options.size), time.perf_counter()

    device, chosen = choose_device(options.device, print, afresh=True)
    sets = {name: read_set(name) for name in options.sets}
    sets["towns"] = [town_pair(seed, (size // 2, max(size // 2, 160))) for seed in (10**6, 10**7)]
    cpu_bad = {
        model: {name: score_of(Matcher.load(model, "cpu"), sets[name]).bad for name in sets}
        for model in MODELS
    }
    faults, precision = [], getattr(chosen, "precision", torch.float32)
    for label, make in backends_for(device).items():
        print(f"{label} kernels, networks in {precision}", flush=True)
        try:
            backend = make()
            backend.precision = precision
            check_kernels(backend, device)
            check_model(backend, device)
            for model in MODELS:
                print(f"  {model}")
                bench = Bench(model, device, backend, size)
                found = faults_of(bench, sets, cpu_bad[model])
                faults += [f"{label}, {model}: {fault}" for fault in found]
                for line in (*bench.speeds(options.repeats), f"ms per tile: {bench.profile()}"):
                    print(f"    {line}", flush=True)
        except Exception as error:  # the other back ends are still worth the machine's time
            sys.excepthook(type(error), error, error.__traceback__)
            faults.append(f"{label}: {error!r}")
    print(f"{time.perf_counter() - start:.0f} s in all")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
