"""Whole paths on torch's meta device, which holds no data, under the rules of a GPU."""

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.gpu_inputs import level_tile, training_batch
from stereo_plugin.engine.learning.supervised import SupervisedObjective
from stereo_plugin.engine.learning.trainer import OptimiserSettings, Trainer
from stereo_plugin.engine.matching.backends import chains
from stereo_plugin.engine.matching.backends.batched_backend import BatchedBackend
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model_file import read_model
from stereo_plugin.engine.surface.fusion import fuse
from stereo_plugin.engine.surface.tile import measure

META, aten = torch.device("meta"), torch.ops.aten


class Gpu(TorchDispatchMode):
    """Refuses mixed devices and float64, counts waits for a value, and follows the memory held."""

    def __init__(self):
        super().__init__()
        self.waits, self.peak_bytes, self._held = 0, 0, {}

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation is aten._local_scalar_dense.default and arguments[0].is_meta:
            self.waits += 1
            return False
        inputs = [each for each in tree_leaves((arguments, options)) if torch.is_tensor(each)]
        places = {each.device for each in inputs if each.ndim or each.is_meta}
        assert len(places) < 2, f"{operation} mixes devices"
        result = operation(*arguments, **options)
        for each in tree_leaves(result):
            if torch.is_tensor(each) and each.is_meta:
                assert each.dtype != torch.float64, f"{operation} gives float64"
                self._note(each.untyped_storage())
        return result

    def _note(self, storage):
        if (key := StorageWeakRef(storage)) not in self._held:
            self._held = {other: size for other, size in self._held.items() if not other.expired()}
            self._held[key] = storage.nbytes()
            self.peak_bytes = max(self.peak_bytes, sum(self._held.values()))


def on_meta(model, precision=torch.float32):
    return Matcher(read_model(model).model, META, BatchedBackend(precision))


def test_the_rules_catch_a_tensor_left_behind():
    with Gpu() as gpu:
        with pytest.raises(AssertionError, match="mixes devices"):
            torch.ones(3, device=META).gather(0, torch.arange(3))
        bool(torch.ones(1000, device=META).sum())
    assert gpu.waits == 1 and gpu.peak_bytes == 4004


@pytest.mark.parametrize("model", ["accurate", "sgm"])
def test_a_tile_goes_from_windows_to_fused_heights_without_the_host(model, monkeypatch):
    monkeypatch.setattr(chains, "_MOST_STEPS", 2)
    tile, matcher = level_tile((13, 15), (-4, 9)), on_meta(model, torch.float16)
    with Gpu() as gpu:
        found = measure(tile, matcher)
        fused = fuse(found.heights[None], found.confidence[None], torch.ones(1, device=META))
    assert gpu.waits == 0
    assert fused.heights.shape == tile.cells.shape and fused.heights.dtype == torch.float32
    assert fused.quality.is_meta and found.points.is_meta


def test_a_training_step_waits_only_for_its_loss_the_share_kept_and_the_gradients_norm(monkeypatch):
    monkeypatch.setattr(chains.StepBuffer, "advance", lambda buffer: None)
    matcher, batch = on_meta("fast"), training_batch((16, 16), 1)
    trainer = Trainer(matcher, OptimiserSettings(1e-3, whole=True), (0,))
    with Gpu() as gpu:
        trainer.step(SupervisedObjective([]), batch)
    assert gpu.waits == 3
    assert all(each.grad.is_meta for each in matcher.model.parameters())


@pytest.mark.parametrize("model", ["fast", "accurate"])
def test_the_hungriest_back_end_leaves_half_of_a_4_gb_card_free(model, monkeypatch):
    # The steps allocate nothing, which the stand-in for graphs insists on.
    monkeypatch.setattr(
        chains.StepBuffer, "messages", lambda _, costs, *rest: torch.empty_like(costs)
    )
    tile, matcher = level_tile((1104, 1408), (-150, 150)), on_meta(model)
    with Gpu() as gpu:
        measure(tile, matcher)
    assert 2e8 < gpu.peak_bytes < 2e9
