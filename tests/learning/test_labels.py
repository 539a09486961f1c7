"""The teacher, the crops and the judge, against exact disparities."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.learning.consistency import PublishedLesson
from stereo_plugin.engine.learning.judge import Exam, Marks, mark, recalibrate
from stereo_plugin.engine.learning.teacher import (
    SURE,
    Labels,
    Look,
    agreed_labels,
    at_partners,
    checked_labels,
    consensus,
    look_at,
)
from stereo_plugin.engine.learning.tiles import Crop, TilePair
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


@pytest.mark.parametrize("look", [Look(), Look(0.7, True, True), Look(0.5)])
def test_every_look_answers_in_the_pixels_of_both_views(matcher, town, look):
    images, search, truth, visible = town
    error = look_at(matcher, images, search, look).disparity - truth
    for view in (0, 1):
        assert error[view][visible[view]].abs().nanmedian() < 0.5 / look.scale


@pytest.mark.parametrize("label", [agreed_labels, checked_labels])
def test_labels_are_right_and_avoid_hidden_pixels(matcher, town, label):
    images, search, truth, visible = town
    labels = label(matcher, images, search)
    sure = labels.trust > SURE
    assert sure[visible].float().mean() > 0.6
    assert sure[~visible].float().mean() < sure[visible].float().mean() / 2
    assert ((labels.disparity - truth).abs() < 2)[sure].float().mean() > 0.8


def test_sure_looks_outvote_an_unsure_one_and_their_noise_is_smoothed_on_a_slope():
    columns = torch.arange(80.0).expand(40, -1)
    slope = torch.stack([columns / 8, columns / 7])  # x - x / 8 on the right leads back to x
    noise = 0.5 * torch.randn(slope.shape, generator=torch.Generator().manual_seed(0))
    lost = Matches(slope + 20, torch.full_like(slope, 0.05))
    sure = Matches(slope + noise, torch.full_like(slope, 0.9))
    labels = consensus([lost, sure, sure], [1, 0.7, 0.5])
    inner = np.s_[0, 8:-8, 8:-8]
    assert labels.trust[inner].min() > 0.9
    assert (labels.disparity - slope)[inner].square().mean().sqrt() < 0.2


def test_later_labels_are_added_to_earlier_ones():
    earlier = Labels(torch.tensor([1.0, 2, np.nan]), torch.tensor([0.8, 0.8, 0]))
    later = Labels(torch.tensor([np.nan, 3, 4]), torch.tensor([0, 0.6, 0.7]))
    disparity, trust = later.added_to(earlier)
    assert disparity.tolist() == [1, 3, 4]
    assert trust.tolist() == pytest.approx([0.4, 0.6, 0.7])


@given(st.integers(20, 120), st.integers(0, 119), st.integers(-150, 150))
def test_a_crop_moves_disparities_by_its_shift(width, column, shift):
    columns = torch.arange(float(width)).expand(2, 6, -1)
    left, right = Crop(range(1, 4), column, shift, (4, 48)).of(columns)
    assert (left - right)[(left + right).isfinite()].eq(shift).all()
    assert left[3].isnan().all()


@pytest.mark.parametrize("turn", range(3))
def test_training_sees_matching_pixels_and_never_a_held_out_row(matcher, turn):
    rows, columns = torch.meshgrid(torch.arange(200.0), torch.arange(400.0), indexing="ij")
    images = torch.stack([1000 * rows + columns, 1000 * rows + columns + 30])
    tile = TilePair.holding_out(images, (0, 60), turn)
    labels = Labels(torch.full_like(images, 30), torch.ones_like(images))
    lesson = PublishedLesson(matcher, [tile], [labels])
    for seed in range(5):
        batch = lesson.draw_batch(np.random.default_rng(seed))
        trusted = batch.visible > 0
        assert trusted.float().mean() > 0.5
        assert (at_partners(batch.images, batch.disparity) == batch.images)[trusted].all()
        assert set((batch.images[trusted] // 1000).int().unique().tolist()).isdisjoint(tile.held)


def test_a_halved_batch_keeps_its_labels_on_their_partners(matcher, monkeypatch):
    monkeypatch.setattr(PublishedLesson, "halved_share", 1)
    columns = torch.arange(700.0).expand(300, -1)
    images = torch.stack([columns, columns + 30])
    labels = Labels(torch.full_like(images, 30), torch.ones_like(images))
    lesson = PublishedLesson(matcher, [TilePair.holding_out(images, (0, 60), 1)], [labels])
    batch = lesson.draw_batch(np.random.default_rng(0))
    errors = (at_partners(batch.images, batch.disparity) - batch.images)[batch.visible > 0]
    assert batch.images.diff().nanmedian() == 2 and errors.abs().nanquantile(0.99) <= 1


def test_the_judge_prefers_a_sound_model_to_a_damaged_one(matcher, town):
    exams = [Exam.set_by(matcher, TilePair.holding_out(*town[:2], 0))]
    damaged = Matcher.load("fast", "cpu")
    torch.manual_seed(0)
    for weights in damaged.model.unary.parameters():
        weights.data += 0.3 * torch.randn_like(weights)
    sound, worse = mark(matcher, exams), mark(damaged, exams)
    assert sound.confirmed > worse.confirmed + 10
    assert not worse.beats(sound) and not sound.beats(sound)


def test_a_student_cannot_vote_itself_right_where_its_parent_is_sure(matcher, town):
    exam = Exam.set_by(matcher, TilePair.holding_out(*town[:2], 0))
    collapsed = Matcher.load("fast", "cpu")
    for head in collapsed.model.unary.heads.values():
        head.weight.data.zero_()
    collapsed.model.stages[-1].refiner.logits.bias.data += 30
    joint, sure = exam.joined_by(collapsed), exam.disparity.isfinite()
    assert joint.disparity[sure].equal(exam.disparity[sure])
    assert not mark(collapsed, [joint]).beats(mark(matcher, [joint]), proven=True)


def test_a_bold_model_is_made_as_reliable_as_before(matcher, town):
    exams = [Exam.set_by(matcher, TilePair.holding_out(*town[:2], 0))]
    before, bold = mark(matcher, exams), Matcher.load("fast", "cpu")
    bold.model.stages[-1].refiner.logits.bias.data += 1.5
    assert mark(bold, exams).doubtful > before.doubtful
    after = recalibrate(bold, exams, before)
    assert after.is_as_reliable(before)
    assert after == pytest.approx(before, abs=1)
    assert mark(bold, exams) == after


def test_denser_but_less_right_is_not_better():
    assert Marks(85, 80, 1).beats(Marks(75, 72, 1))
    assert not Marks(85, 80, 3).beats(Marks(75, 72, 1))
