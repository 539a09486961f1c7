import numpy as np
import torch
from scipy import ndimage

from stereo_plugin.engine.learning.crops import draw_batch
from stereo_plugin.engine.learning.optimiser import Soap
from stereo_plugin.engine.learning.supervised import Schedule, take_step
from stereo_plugin.engine.learning.teacher import at_partners
from stereo_plugin.engine.matching.architecture import ACCURATE
from stereo_plugin.engine.matching.devices import choose_device
from stereo_plugin.engine.matching.kernels.torch_form import other_view, partner_columns
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.matching.model import Model
from stereo_plugin.engine.synthetic.pairs import StereoPair
from stereo_plugin.protocol.events import ignore


def plane_pair():
    scene = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 240), np.float32), 1.5)
    images = 0.5 + 2 * (np.stack([scene[:, :200], scene[:, 30:230]]) - 0.5)
    return StereoPair(images, np.full_like(images, 30), np.ones(images.shape, bool))


def test_a_crops_disparities_still_lead_to_its_partners():
    for seed in range(40):
        batch = draw_batch([plane_pair()], (48, 96), np.random.default_rng(seed))
        seen = batch.visible == 1
        columns = partner_columns(batch.disparity.nan_to_num(0)).clamp(0, 95).long()
        both = torch.stack([batch.images[seen], other_view(batch.images).gather(2, columns)[seen]])
        assert batch.disparity.isnan().all() or both.corrcoef()[0, 1] > 0.4


def test_rescaled_crops_keep_their_disparities_true():
    disparities = set()
    for seed in range(30):
        batch = draw_batch([plane_pair()], (32, 96), np.random.default_rng(seed), varied=True)
        if (seen := batch.visible == 1).any():
            partners = at_partners(batch.images, batch.disparity)
            both = torch.stack([batch.images, partners])[:, seen & partners.isfinite()]
            assert both.corrcoef()[0, 1] > 0.4
            disparities.add(batch.disparity.nanmedian().item())
    assert any(each != round(each) for each in disparities)


def test_one_loss_trains_every_network_through_the_crf():
    torch.manual_seed(0)
    matcher = Matcher(Model(ACCURATE), *choose_device("cpu", ignore))
    optimiser = Soap(matcher.model.parameters(), 1e-3)
    batch = draw_batch([plane_pair()], (32, 64), np.random.default_rng(1))
    losses = [take_step(matcher, optimiser, batch) for _ in range(25)]
    assert losses[-1] < 0.6 * losses[0]
    assert all(each.grad.any() for each in matcher.model.parameters())


def test_the_rate_rises_holds_and_ends_near_zero():
    rates = [Schedule(1000, 2.0).rate_at(step) for step in (0, 100, 333, 750, 999)]
    np.testing.assert_allclose(rates, [2 / 60, 2, 2, 0.75, 0.003])
