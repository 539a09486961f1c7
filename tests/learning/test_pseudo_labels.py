"""Pseudo-labels, crops and validation, against exact disparities."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.learning.consistency import ConsistencyObjective, CropSettings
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
from stereo_plugin.engine.learning.recipes import DEFAULT, FROM_SURFACE
from stereo_plugin.engine.learning.selection import best_variant, blended
from stereo_plugin.engine.learning.teachers import PairTeacher
from stereo_plugin.engine.learning.tiles import PairCrop, TrainingTile
from stereo_plugin.engine.learning.validation import (
    ValidationMetrics,
    validate,
)
from stereo_plugin.engine.matching.features import standardised
from stereo_plugin.engine.matching.matcher import Matcher, Matches
from stereo_plugin.engine.matching.model_file import write_model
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
    sure = labels.visible > RELIABLE_WEIGHT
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
    assert labels.visible[inner].min() > 0.9
    assert (labels.disparity - slope)[inner].square().mean().sqrt() < 0.2


def test_coarser_sizes_do_not_round_off_what_the_finest_is_sure_of():
    sharp, sure = torch.zeros(2, 40, 80), torch.full((2, 40, 80), 0.95)
    sharp[:, 20:] = 1
    coarse = Matches(torch.full_like(sharp, 0.5), sure)
    labels = consensus([Matches(sharp, sure), coarse, coarse], [1, 0.7, 0.5])
    assert labels.disparity[..., 4:-4].equal(sharp[..., 4:-4])


def labels_of(disparity, visible=None, weight=None):
    ones = torch.ones_like(disparity)
    visible, weight = (ones if each is None else each for each in (visible, weight))
    return PseudoLabels(disparity, visible, weight, 0 * ones)


def test_later_labels_are_added_to_earlier_ones():
    earlier = labels_of(torch.tensor([1.0, 2, np.nan]), torch.tensor([0.8, 0.8, 0]))
    later = labels_of(torch.tensor([np.nan, 3, 4]), torch.tensor([0, 0.6, 0.7]))
    disparity, visible, *_ = later.added_to(earlier)
    assert disparity.tolist() == [1, 3, 4]
    assert visible.tolist() == pytest.approx([0.4, 0.6, 0.7])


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
    labels = labels_of(torch.full_like(images, 30))
    objective = ConsistencyObjective([tile], [labels], CropSettings())
    for seed in range(5):
        batch = objective.draw(np.random.default_rng(seed))
        trusted = batch.visible > 0
        assert trusted.float().mean() > 0.5
        assert (at_partners(batch.images, batch.disparity) == batch.images)[trusted].all()
        assert set((batch.images[trusted] // 1000).int().unique().tolist()).isdisjoint(
            tile.held_out
        )


def test_a_halved_batch_keeps_its_labels_on_their_partners():
    columns = torch.arange(700.0).expand(300, -1)
    images = torch.stack([columns, columns + 30])
    tile, labels = TrainingTile.holding_out(images, (0, 60), 1), torch.full_like(images, 30)
    objective = ConsistencyObjective([tile], [labels_of(labels)], CropSettings(halved=1))
    batch = objective.draw(np.random.default_rng(0))
    errors = (at_partners(batch.images, batch.disparity) - batch.images)[batch.visible > 0]
    assert batch.images.diff().nanmedian() == 2 and errors.abs().nanquantile(0.99) <= 1


def test_a_label_counts_as_often_as_its_weight_says():
    images = torch.randn(2, 200, 400, generator=torch.Generator().manual_seed(0))
    labels = labels_of(0 * images, weight=torch.full_like(images, 0.3))
    objective = ConsistencyObjective([TrainingTile(images, (-8, 8))], [labels], CropSettings())
    batches = [objective.draw(np.random.default_rng(seed)) for seed in range(5)]
    counted = sum(batch.disparity.isfinite().sum() for batch in batches)
    assert counted / sum(b.images.isfinite().sum() for b in batches) == pytest.approx(0.3, abs=0.05)


@pytest.fixture(scope="module")
def validation(matcher, town):
    teacher = PairTeacher([TrainingTile.holding_out(*town[:2], 0)], None, is_for_dsm=False)
    return teacher.label(matcher, 0).validation


def test_validation_prefers_a_sound_model_to_a_damaged_one(matcher, validation):
    damaged = Matcher.load("fast", "cpu")
    torch.manual_seed(0)
    for weights in damaged.model.unary.parameters():
        weights.data += 0.3 * torch.randn_like(weights)
    sound, worse = validate(matcher, validation), validate(damaged, validation)
    assert sound.confirmed > worse.confirmed + 10
    assert not worse.beats(sound) and not sound.beats(sound)


def test_a_model_that_is_only_bolder_is_not_better(matcher, validation):
    before, bolder = validate(matcher, validation), blended(matcher, matcher, 1, caution=-1.4)
    assert validate(bolder, validation).confirmed > before.confirmed
    assert not validate(bolder, validation).beats(before)
    chosen = best_variant(bolder, matcher, validation, before)
    assert chosen.metrics == pytest.approx(before, abs=0.5)
    assert validate(chosen.matcher, validation) == chosen.metrics


def test_a_model_that_needs_more_support_keeps_less(matcher, validation, tmp_path):
    path = tmp_path / "strict.safetensors"
    write_model(path, blended(matcher, matcher, 1, support=0.55).model, {})
    strict = Matcher.load(str(path), "cpu")
    assert validate(strict, validation).kept < validate(matcher, validation).kept


def test_the_least_gain_counts_unless_it_costs_precision_or_puts_heights_on_water():
    before = ValidationMetrics(kept=75, confirmed=70, doubtful=2, nmad=0.3, false=1, shore=1)
    assert before._replace(confirmed=70.01).beats(before)
    for loss in ({"nmad": 0.34}, {"false": 2}, {"false": 0, "shore": 1.1}, {"doubtful": 6}):
        assert not before._replace(kept=85, confirmed=80, **loss).beats(before)


def test_a_lone_pair_must_fill_holes_to_prove_a_gain():
    before = ValidationMetrics(kept=90, confirmed=80, doubtful=2, nmad=0.3, false=0, shore=0)
    smoother = before._replace(confirmed=85)
    assert FROM_SURFACE.keeps(before, smoother) and not DEFAULT.keeps(before, smoother)
    assert DEFAULT.keeps(before, smoother._replace(kept=95))
