"""The shipped models on pairs whose disparities are known by construction."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from benchmarks.matching import score_of
from scripts.pairs import read_set
from stereo_plugin.engine.matching.backends.torch_backend import Backend
from stereo_plugin.engine.matching.matcher import Matcher
from stereo_plugin.engine.synthetic.pairs import aerial_pair
from stereo_plugin.protocol.messages import UserError

every_model = pytest.mark.parametrize("matcher", ["accurate", "fast", "sgm"], indirect=True)
learned_models = pytest.mark.parametrize("matcher", ["accurate", "fast"], indirect=True)


@pytest.fixture
def matcher(request):
    return Matcher.load(getattr(request, "param", "accurate"), "cpu")


def texture(seed, shape=(90, 250)):
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return sum(scale * ndimage.gaussian_filter(noise, scale) for scale in (1, 3))


def shifted_pair(disparity):
    left = texture(0)
    return torch.from_numpy(left), torch.from_numpy(
        ndimage.shift(left, (0, -disparity), mode="grid-wrap")
    )


@every_model
@pytest.mark.parametrize("disparity", [-23.5, 0.0, 11.25])
def test_a_signed_fractional_shift_is_recovered(matcher, disparity):
    found = matcher.match(*shifted_pair(disparity), (-32, 32)).disparity[:, 30:-30]
    assert found.isfinite().float().mean() > 0.95
    assert (found - disparity).abs().nanmedian() < 0.25


@learned_models
def test_a_town_is_matched_without_a_range(matcher):
    pair = aerial_pair(2_000_000, (192, 384))
    images = torch.from_numpy(pair.images)
    found = matcher.match(*images, matcher.find_range(*images)).disparity.numpy()
    error = abs(found - pair.disparity[0])[pair.visible[0]]
    assert np.isfinite(error).mean() > 0.92
    assert (error[np.isfinite(error)] < 1).mean() > 0.96


@pytest.mark.long
@pytest.mark.parametrize(
    ("matcher", "name", "documented"),
    [
        ("accurate", "aerial-lidar", (85.6, 90.9, 17.7)),
        ("accurate", "middlebury-test", (97.4, 88.7, 13.1)),
        ("fast", "aerial-lidar", (84.3, 91.4, 18.4)),
        ("fast", "kitti", (98.5, 96.6, 4.2)),
        ("sgm", "aerial-lidar", (56.2, 81.4, 32.1)),
    ],
    indirect=["matcher"],
)
def test_the_documented_figures_hold(shared_data, matcher, name, documented):
    assert score_of(matcher, read_set(name)) == pytest.approx(documented, abs=0.3)


@pytest.mark.parametrize(
    ("matcher", "size", "lean"),
    [("accurate", 10, 4), ("accurate", 14, 10), ("accurate", 24, 30), ("fast", 24, 30)],
    indirect=["matcher"],
)
def test_a_tower_that_looks_like_the_ground_survives_the_coarse_levels(matcher, size, lean):
    ground, (wall, top) = texture(0, (96, 256)), np.hsplit(texture(1, (size, size + lean)), [lean])
    left, right, rows = ground.copy(), ground.copy(), slice(40, 40 + size)
    left[rows, 120 : 120 + lean + size] = np.hstack([0.4 * wall, top]) + 0.5
    right[rows, 120 : 120 + size] = top + 0.5
    found = matcher.match(*map(torch.from_numpy, (left, right)), (-10, 118)).disparity
    on_top = found[rows, 120 + lean : 120 + lean + size][1:-1, 1:-1]
    assert ((on_top - lean).abs() < 1).float().mean() > 0.75


@every_model
def test_nothing_is_matched_where_either_image_has_no_data(matcher):
    left, right = shifted_pair(10)
    left[:, 200:], right[20:60, 50:100] = torch.nan, torch.nan
    found = matcher.match(left, right, (0, 32)).disparity
    assert found[:, 200:].isnan().all()
    assert found[20:60, 62:108].isfinite().float().mean() < 0.03
    assert (found[:, 120:190] - 10).abs().nanmedian() < 0.2


@learned_models
def test_unrelated_images_keep_next_to_nothing(matcher):
    images = [torch.from_numpy(texture(seed, (200, 300))) for seed in (1, 2)]
    assert matcher.match(*images, (-32, 32)).disparity.isfinite().float().mean() < 0.02
    with pytest.raises(UserError, match="too little in common"):
        matcher.find_range(*images)


def test_brightness_and_bit_depth_do_not_matter(matcher):
    left, right = shifted_pair(7.5)
    plain = matcher.match(left, right, (0, 16)).disparity
    deep = matcher.match(left * 4000 + 30000, right * 16 + 100, (0, 16)).disparity
    assert torch.isclose(plain, deep, 0, 0.02, equal_nan=True).float().mean() > 0.999


@learned_models
def test_tiles_give_what_the_whole_image_gives(matcher):
    images = torch.from_numpy(aerial_pair(2_000_001, (448, 448)).images)
    counts = []
    whole = matcher.match(*images, (-4, 92)).disparity
    tiled = matcher.match(*images, (-4, 92), lambda _, n: counts.append(n), tile_pixels=150_000)
    assert counts[0] > 1
    assert torch.isclose(whole, tiled.disparity, 0, 0.25, equal_nan=True).float().mean() > 0.99


def test_the_torch_and_numba_back_ends_match_alike(matcher):
    images = [image[:48, :96] for image in shifted_pair(5.5)]
    plain = Matcher(matcher.model, matcher.device, Backend())
    ours, theirs = (each.match(*images, (0, 16)).disparity for each in (matcher, plain))
    assert torch.isclose(ours, theirs, 0, 0.01, equal_nan=True).float().mean() > 0.995


def test_a_few_rows_have_no_range_to_find():
    with pytest.raises(UserError, match="too little in common"):
        Matcher.load("fast", "cpu").find_range(*torch.rand(2, 3, 300))


@pytest.mark.parametrize("search", [(20, 10), (900, 1000)])
def test_an_impossible_range_is_refused(matcher, search):
    with pytest.raises(UserError, match="cannot be searched"):
        matcher.match(*shifted_pair(0), search)


def test_the_fused_baseline_matches_as_its_definition():
    matcher = Matcher.load("sgm", "cpu")
    images = torch.from_numpy(aerial_pair(2_000_002, (64, 160)).images)
    images[0, :9, :20] = torch.nan
    plain = Matcher(matcher.model, matcher.device, Backend())
    ours, theirs = (each.match(*images, (-5, 60)).disparity for each in (matcher, plain))
    assert torch.isclose(ours, theirs, 0, 0.05, equal_nan=True).float().mean() > 0.99
