import numpy as np
import pytest
import torch

from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.surface.alignment import Alignment
from stereo_plugin.engine.surface.fusion import fuse
from stereo_plugin.engine.surface.gridding import grid_points
from stereo_plugin.engine.surface.hysteresis import hysteresis_threshold
from stereo_plugin.engine.surface.tile import Side, Tile, rectify, to_surface

NAN = float("nan")


def level_tile(cell_size=2.0, subdivisions=1):
    """65 x 65 pixels of 1 m, under rays that close by a quarter of the height."""
    cols, rows = np.meshgrid(*[np.arange(0, 65, 16, dtype=np.float32)] * 2)
    image = np.pad(np.tile(np.arange(70, dtype=np.float32), (70, 1)), 2, constant_values=NAN)
    sides = [
        Side(image, np.stack([cols, rows]) + 4, np.stack([cols, -rows, cols * 0 + slope, cols * 0]))
        for slope in (-0.125, 0.125)
    ]
    count = round(40 / cell_size)
    cells = Grid((12, cell_size, 0, -12, 0, -cell_size), count, count)
    colours = np.zeros((3, 74, 74), np.uint8)
    return Tile(*sides, (65, 65), 16, (0, 8), cells, 4.0, subdivisions, colours)


def test_a_cell_at_the_eaves_takes_one_surface():
    cells = torch.tensor([[0.2, 0.4, 0.6, 0.8, 0.9, 1.5, 7.0, NAN], [0.5] * 8])
    heights = torch.tensor([10.0, 10.2, 0.0, 10.1, 0.3, NAN, 5, 5])
    gridded, confidence = grid_points(cells, heights, torch.ones(8), (1, 2), tolerance=1)
    assert gridded[0, 0] == pytest.approx(10.1) and confidence[0, 0] == pytest.approx(0.6)
    assert gridded[0, 1].isnan()


@pytest.mark.parametrize(("cell_size", "subdivisions"), [(2, 1), (0.5, 4)])
def test_a_ramp_of_disparity_is_gridded_in_place_without_pinholes(cell_size, subdivisions):
    tile = level_tile(cell_size, subdivisions)
    disparity = (1 + torch.arange(65) / 20).expand(65, 65)
    heights = to_surface(tile, disparity, torch.ones(65, 65)).heights.numpy()
    # Column c has z = 4 (1 + c / 20), and lies at x = c - z / 8.
    x, _ = tile.cells.centres()
    assert heights == pytest.approx((4 + x / 5) / (1 - 1 / 40), abs=0.11 * cell_size)


def test_doubtful_matches_count_at_an_edge_but_not_on_water():
    disparity = torch.tensor([5.0] * 6 + [7, 30] + [9] * 6 + [9] * 12).expand(3, -1)
    confidence = torch.tensor([0.9] * 6 + [0.3] * 2 + [0.9] * 6 + [0.3] * 12).expand(3, -1)
    kept = hysteresis_threshold(disparity, confidence).isfinite()[1].tolist()
    assert kept == [True] * 7 + [False] + [True] * 10 + [False] * 8


def test_no_data_survives_resampling():
    tile = level_tile()
    tile.left.image[30:34, 30:34] = NAN
    tile.left.pixels[:, -1, -1] = NAN
    left, _ = rectify(tile, torch.device("cpu"))
    assert left[26:30, 26:30].isnan().all() and left[-8:, -8:].isnan().all()
    assert left[5, 5:60].numpy() == pytest.approx(np.arange(7, 62), abs=1e-3)


def test_a_tile_and_fusion_stay_on_their_device():
    tile, meta = level_tile(0.5, 4), torch.device("meta")
    left, right = rectify(tile, meta)
    found = to_surface(tile, hysteresis_threshold(left, right), left)
    fused = fuse(found.heights[None], found.confidence[None], torch.ones(1, device=meta))
    for tensor in (left, found.points, *fused):
        assert tensor.device == meta and tensor.dtype == torch.float32


def test_fusion_picks_a_surface_and_reports_its_support():
    heights = torch.tensor([[10.0, 10, NAN, NAN], [10.2, 0, 4, NAN], [0, NAN, NAN, NAN]])[:, None]
    confidence = torch.tensor([[0.9, 0.9, 0, 0], [0.9, 0.6, 0.8, 0], [0.9, 0, 0, 0]])[:, None]
    fused, (trust, count, spread), _ = fuse(heights, confidence, torch.full((3,), 0.5))
    assert fused[0].tolist() == pytest.approx([10.1, 10, 4, NAN], nan_ok=True)
    assert count[0].tolist() == pytest.approx([3, 2, 1, NAN], nan_ok=True)
    assert spread[0, 0] > 5 and spread[0, 2].isnan()
    assert trust[0, 1] < trust[0, 2] == pytest.approx(0.8)


def test_alignment_follows_a_chain_of_overlaps_and_spares_the_precise_pair():
    rng, alignment = np.random.default_rng(0), Alignment()
    ground = rng.normal(0, 30, (40, 40))
    blunders = np.where(rng.random((40, 40)) < 0.2, 25, 0)
    alignment.add({0: ground, 1: ground + 4.3 + blunders})
    alignment.add({1: ground + 4.3, 2: ground - 1, 3: ground * NAN})
    shifts = alignment.shifts(np.array([0.05, 1, 1, 1]))
    assert shifts == pytest.approx([0, -4.3, 1, 0], abs=0.03)


def test_small_steps_between_pairs_do_not_tilt_a_long_strip():
    alignment, ground = Alignment(), np.zeros((8, 8))
    for pair in range(199):
        alignment.add({pair: ground, pair + 1: ground + 0.05})
    assert np.abs(alignment.shifts(np.ones(200))).max() < 0.3  # 5 m if the steps added up
