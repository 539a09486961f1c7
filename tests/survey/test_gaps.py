"""What is matched at all, and what is matched again."""

import numpy as np
import torch
from scipy import ndimage

from stereo_plugin.engine.commands.sample import write_survey
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.execution import tasks
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.matching.matcher import Matcher, Matches
from stereo_plugin.engine.surface import coarse_match
from stereo_plugin.engine.surface.fallback import with_fallback
from stereo_plugin.engine.surface.hysteresis import SURE
from stereo_plugin.engine.surface.tile import Side, Tile
from stereo_plugin.engine.surface.trimming import trimmed
from stereo_plugin.engine.synthetic.hard_cases import HardCases
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan

SHAPE, DISPARITY = (192, 256), 12


def turned_tile(size):
    """Pixels of 1 m, of which only a diagonal band holds data. Also that band."""
    cols, rows = np.meshgrid(*[np.arange(0, size + 16, 16, dtype=np.float32)] * 2)
    band = np.abs(np.subtract(*np.indices((size, size)))) < 100
    image = np.where(band, np.float32(1), np.nan)
    sides = [
        Side(image, np.stack([cols, rows]), np.stack([cols, -rows, cols * 0 + slope, cols * 0]))
        for slope in (-0.125, 0.125)
    ]
    return Tile(*sides, (size, size), 16, (-4, 8), Grid((0, 2, 0, 0, 0, -2), 9, 9), 4.0), band


def test_sections_hold_the_wanted_data_once_and_little_else():
    tile, band = turned_tile(1003)
    counts = np.zeros(tile.shape, int)
    for section in trimmed(tile, lambda x, y: x < 800).sections:
        counts[section.core, section.left] += 1
    assert (counts[:, :780][band[:, :780]] == 1).all()
    assert counts.mean() < 0.4 and not counts[:, 850:].any()
    assert trimmed(tile, lambda x, y: x < -100) is None


def filled(ground, noise, found=None):
    """The fallback on two views of level `ground`, each with noise of its own."""
    views = np.stack([ground[:, :-DISPARITY], ground[:, DISPARITY:]])
    views += np.random.default_rng(1).normal(0, noise, views.shape)
    found = torch.full(SHAPE, torch.nan) if found is None else found
    matches = Matches(found, found.isfinite().float())
    return with_fallback(
        matches, torch.tensor(views).float(), (-8, 40), Matcher.load("fast", "cpu")
    )


def texture(blur):
    white = np.random.default_rng(0).normal(size=(SHAPE[0], SHAPE[1] + DISPARITY))
    smooth = ndimage.gaussian_filter(white, blur)
    return smooth / smooth.std()


def test_crowns_match_reduced_where_their_leaves_differ():
    disparity, confidence = (each[:, 32:] for each in filled(texture(3), noise=1))
    assert ((disparity - DISPARITY).abs() < 2).float().mean() > 0.8
    assert confidence.max() <= SURE


def test_calm_water_gets_no_height_from_its_shading():
    assert filled(texture(30), noise=1).disparity.isfinite().float().mean() < 0.05


def test_a_patch_of_waves_that_correlates_by_chance_stays_empty():
    views = np.random.default_rng(2).normal(size=(2, *SHAPE))
    views = ndimage.gaussian_filter(views, (0, 3, 3))
    views[1, 30:100, 80:150] = views[0, 30:100, 80 + DISPARITY : 150 + DISPARITY]
    nothing = Matches(torch.full(SHAPE, torch.nan), torch.zeros(SHAPE))
    found = with_fallback(
        nothing, torch.tensor(views).float(), (-8, 40), Matcher.load("fast", "cpu")
    )
    assert found.disparity.isnan().all()


def test_the_fallback_keeps_full_size_matches_and_leaves_what_they_occlude():
    found = torch.full(SHAPE, torch.nan)
    found[:, 130:170] = DISPARITY + 24
    disparity = filled(texture(3), 1, found).disparity
    assert (disparity[:, 130:170] == DISPARITY + 24).all()
    assert disparity[:, 108:130].isnan().float().mean() > 0.99
    assert disparity[:, 40:100].isfinite().float().mean() > 0.8


def test_a_tower_that_the_overview_missed_is_found_in_its_gap(build, tmp_path, monkeypatch):
    survey = Survey(SurveyPlan(seed=1, size=80, overlap=0.95, hard=HardCases(towers=1)))
    files = write_survey(tmp_path, survey, frames=True, truth=True)
    monkeypatch.setattr(coarse_match, "_range", lambda *_: (-5.0, 30.0))

    def share_of_top():
        dsm = open_heights(build(images=files.frames, cameras=files.cameras)["output"])
        errors = dsm.read() - open_heights(files.true_dsm).warp(dsm.grid, "near")
        return np.mean(np.abs(errors[survey.mask("towers", dsm.grid)]) <= 1)

    assert share_of_top() > 0.8
    monkeypatch.setattr(tasks, "higher_searches", lambda *_: [])
    assert share_of_top() < 0.1
