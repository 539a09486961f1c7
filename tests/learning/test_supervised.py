import ctypes
import sys

import numpy as np
import pytest
import torch
from scipy import ndimage

from stereo_plugin.engine.learning import supervised
from stereo_plugin.engine.learning.augmentation import flooded
from stereo_plugin.engine.learning.pseudo_labels import at_partners
from stereo_plugin.engine.learning.supervised import SupervisedObjective
from stereo_plugin.engine.learning.trainer import OptimiserSettings, Trainer, TrainingBudget
from stereo_plugin.engine.matching.architecture import ACCURATE
from stereo_plugin.engine.matching.backends.torch_backend import other_view, partner_columns
from stereo_plugin.engine.matching.cnn_crf import CnnCrf
from stereo_plugin.engine.matching.devices import choose_device
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.synthetic.pairs import StereoPair
from stereo_plugin.protocol.events import ignore


@pytest.fixture(autouse=True)
def without_shadows(monkeypatch):
    """They move no pixel, but would hide the likeness that these tests measure."""
    monkeypatch.setattr(supervised, "_SHADOWED", 0)


def plane_pair():
    scene = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 240), np.float32), 1.5)
    images = 0.5 + 2 * (np.stack([scene[:, :200], scene[:, 30:230]]) - 0.5)
    return StereoPair(images, np.full_like(images, 30), np.ones(images.shape, bool))


def crop_of_plane(shape, seed, varied=False):
    return SupervisedObjective([plane_pair()], shape, 1, varied).draw(np.random.default_rng(seed))


def test_a_crops_disparities_still_lead_to_its_partners():
    for seed in range(40):
        batch = crop_of_plane((48, 96), seed)
        seen = batch.visible == 1
        columns = partner_columns(batch.disparity.nan_to_num(0)).clamp(0, 95).long()
        both = torch.stack([batch.images[seen], other_view(batch.images).gather(2, columns)[seen]])
        assert batch.disparity.isnan().all() or both.corrcoef()[0, 1] > 0.4


def test_rescaled_crops_keep_their_disparities_true():
    disparities = set()
    for seed in range(30):
        batch = crop_of_plane((32, 96), seed, varied=True)
        if (seen := batch.visible == 1).any():
            partners = at_partners(batch.images, batch.disparity)
            both = torch.stack([batch.images, partners])[:, seen & partners.isfinite()]
            assert both.corrcoef()[0, 1] > 0.4
            disparities.add(batch.disparity.nanmedian().item())
    assert any(each != round(each) for each in disparities)


def test_one_loss_trains_every_network_through_the_crf():
    torch.manual_seed(0)
    matcher = Matcher(CnnCrf(ACCURATE), *choose_device("cpu", ignore))
    trainer = Trainer(matcher, OptimiserSettings(1e-3, whole=True), (0,))
    batch = crop_of_plane((32, 64), 1)
    losses = [trainer.step(SupervisedObjective([]), batch)[0] for _ in range(25)]
    assert losses[-1] < 0.6 * losses[0]
    assert all(each.grad.any() for each in matcher.model.parameters())


@pytest.mark.skipif(
    sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"),
    reason="Wine lacks the call by which a worker finds its parent",
)
def test_drawing_batches_in_a_worker_changes_nothing():
    objective, losses = SupervisedObjective([plane_pair()], (32, 64), 1), []
    for workers in (0, 1):
        trainer = Trainer(Matcher.load("fast", "cpu"), OptimiserSettings(1e-3), (0,))
        steps = trainer.run(objective, TrainingBudget(3), lambda: 0, workers)
        losses.append([step.loss for step in steps])
    assert losses[0] == losses[1] and len(set(losses[0])) == 3


def test_the_rate_rises_holds_and_ends_near_zero():
    settings = OptimiserSettings(2, warm_up_steps=60, decay_share=2 / 3)
    rates = [settings.rate_at(step, step / 1000) for step in (0, 100, 333, 750, 999)]
    np.testing.assert_allclose(rates, [2 / 60, 2, 2, 0.75, 0.003])


def test_water_is_unlike_in_the_two_views_and_its_shore_keeps_its_disparity():
    pair = plane_pair()
    images, lakes = flooded(pair.images, pair.disparity, np.random.default_rng(1))
    lake = lakes[0, :, 30:]
    assert lake.sum() > 1000 and (lake == lakes[1, :, :-30]).all()
    left, right = images[0, :, 30:], images[1, :, :-30]
    assert abs(np.corrcoef(left[lake], right[lake])[0, 1]) < 0.3
    assert (left[~lake] == right[~lake]).all()
