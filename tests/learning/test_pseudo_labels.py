"""Pseudo-labels, crops and validation, against exact disparities."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.learning.consistency import UnaryObjective
from stereo_plugin.engine.learning.pseudo_labels import (
    RELIABLE_WEIGHT,
    Augmentation,
    PseudoLabels,
    at_partners,
    consensus,
    ensemble_labels,
    left_right_labels,
    match_augmented,
)
from stereo_plugin.engine.learning.tiles import PairCrop, TrainingTile
from stereo_plugin.engine.learning.validation import (
    ValidationMetrics,
    ValidationTile,
    recalibrate,
    validate,
)
from stereo_plugin.engine.matching.features import standardised
from stereo_plugin.engine.matching.matcher import Matcher, Matches
from stereo_plugin.engine.synthetic.pairs import aerial_pair


@pytest.fixture(scope="module")
def matcher():
    return Matcher.load("fast", "cpu")


@pytest.fixture(scope="module")
def town():
    pair = aerial_pair(5, (128, 256))
    images = torch.stack([standardised(image) for image in torch.from_numpy(pair.images)])
    search = int(pair.disparity.min()) - 4, int(pair.disparity.max()) + 4
    return images, search, torch.from_numpy(pair.disparity), torch.from_numpy(pair.visible)


@pytest.mark.parametrize(
    "augmentation", [Augmentation(), Augmentation(0.7, True, True), Augmentation(0.5)]
)
def test_every_augmentation_answers_in_the_pixels_of_both_views(matcher, town, augmentation):
    images, search, truth, visible = town
    error = match_augmented(matcher, images, search, augmentation).disparity - truth
    for view in (0, 1):
        assert error[view][visible[view]].abs().nanmedian() < 0.5 / augmentation.scale


@pytest.mark.parametrize("label", [ensemble_labels, left_right_labels])
def test_labels_are_right_and_avoid_hidden_pixels(matcher, town, label):
    images, search, truth, visible = town
    labels = label(matcher, images, search)
    sure = labels.weight > RELIABLE_WEIGHT
    assert sure[visible].float().mean() > 0.6
    assert sure[~visible].float().mean() < sure[visible].float().mean() / 2
    assert ((labels.disparity - truth).abs() < 2)[sure].float().mean() > 0.8


def test_sure_predictions_outvote_an_unsure_one_and_their_noise_is_smoothed_on_a_slope():
    columns = torch.arange(80.0).expand(40, -1)
    slope = torch.stack([columns / 8, columns / 7])  # x - x / 8 on the right leads back to x
    noise = 0.5 * torch.randn(slope.shape, generator=torch.Generator().manual_seed(0))
    lost = Matches(slope + 20, torch.full_like(slope, 0.05))
    sure = Matches(slope + noise, torch.full_like(slope, 0.9))
    labels = consensus([lost, sure, sure], [1, 0.7, 0.5])
    inner = np.s_[0, 8:-8, 8:-8]
    assert labels.weight[inner].min() > 0.9
    assert (labels.disparity - slope)[inner].square().mean().sqrt() < 0.2


def test_later_labels_are_added_to_earlier_ones():
    earlier = PseudoLabels(torch.tensor([1.0, 2, np.nan]), torch.tensor([0.8, 0.8, 0]))
    later = PseudoLabels(torch.tensor([np.nan, 3, 4]), torch.tensor([0, 0.6, 0.7]))
    disparity, weight = later.added_to(earlier)
    assert disparity.tolist() == [1, 3, 4]
    assert weight.tolist() == pytest.approx([0.4, 0.6, 0.7])


@given(st.integers(20, 120), st.integers(0, 119), st.integers(-150, 150))
def test_a_crop_moves_disparities_by_its_shift(width, column, shift):
    columns = torch.arange(float(width)).expand(2, 6, -1)
    left, right = PairCrop(range(1, 4), column, shift, (4, 48)).of(columns)
    assert (left - right)[(left + right).isfinite()].eq(shift).all()
    assert left[3].isnan().all()


@pytest.mark.parametrize("turn", range(3))
def test_training_sees_matching_pixels_and_never_a_held_out_row(turn):
    rows, columns = torch.meshgrid(torch.arange(200.0), torch.arange(400.0), indexing="ij")
    images = torch.stack([1000 * rows + columns, 1000 * rows + columns + 30])
    tile = TrainingTile.holding_out(images, (0, 60), turn)
    labels = PseudoLabels(torch.full_like(images, 30), torch.ones_like(images))
    objective = UnaryObjective([tile], [labels])
    for seed in range(5):
        batch = objective.draw(np.random.default_rng(seed))
        trusted = batch.visible > 0
        assert trusted.float().mean() > 0.5
        assert (at_partners(batch.images, batch.disparity) == batch.images)[trusted].all()
        assert set((batch.images[trusted] // 1000).int().unique().tolist()).isdisjoint(
            tile.held_out
        )


def test_a_halved_batch_keeps_its_labels_on_their_partners(monkeypatch):
    monkeypatch.setattr(UnaryObjective, "halved_share", 1)
    columns = torch.arange(700.0).expand(300, -1)
    images = torch.stack([columns, columns + 30])
    labels = PseudoLabels(torch.full_like(images, 30), torch.ones_like(images))
    objective = UnaryObjective([TrainingTile.holding_out(images, (0, 60), 1)], [labels])
    batch = objective.draw(np.random.default_rng(0))
    errors = (at_partners(batch.images, batch.disparity) - batch.images)[batch.visible > 0]
    assert batch.images.diff().nanmedian() == 2 and errors.abs().nanquantile(0.99) <= 1


def test_validation_prefers_a_sound_model_to_a_damaged_one(matcher, town):
    validation = [ValidationTile.labelled_by(matcher, TrainingTile.holding_out(*town[:2], 0))]
    damaged = Matcher.load("fast", "cpu")
    torch.manual_seed(0)
    for weights in damaged.model.unary.parameters():
        weights.data += 0.3 * torch.randn_like(weights)
    sound, worse = validate(matcher, validation), validate(damaged, validation)
    assert sound.confirmed > worse.confirmed + 10
    assert not worse.beats(sound) and not sound.beats(sound)


def test_a_student_cannot_vote_itself_right_where_its_parent_is_sure(matcher, town):
    tile = ValidationTile.labelled_by(matcher, TrainingTile.holding_out(*town[:2], 0))
    collapsed = Matcher.load("fast", "cpu")
    for head in collapsed.model.unary.heads.values():
        head.weight.data.zero_()
    collapsed.model.stages[-1].refiner.logits.bias.data += 30
    joint, sure = tile.joined_by(collapsed), tile.disparity.isfinite()
    assert joint.disparity[sure].equal(tile.disparity[sure])
    assert not validate(collapsed, [joint]).beats(validate(matcher, [joint]), proven=True)


def test_an_overconfident_model_is_made_as_reliable_as_before(matcher, town):
    validation = [ValidationTile.labelled_by(matcher, TrainingTile.holding_out(*town[:2], 0))]
    before, overconfident = validate(matcher, validation), Matcher.load("fast", "cpu")
    overconfident.model.stages[-1].refiner.logits.bias.data += 1.5
    assert validate(overconfident, validation).doubtful > before.doubtful
    after = recalibrate(overconfident, validation, before)
    assert after.is_as_reliable(before)
    assert after == pytest.approx(before, abs=1)
    assert validate(overconfident, validation) == after


def test_denser_but_less_right_is_not_better():
    assert ValidationMetrics(85, 80, 1).beats(ValidationMetrics(75, 72, 1))
    assert not ValidationMetrics(85, 80, 3).beats(ValidationMetrics(75, 72, 1))
