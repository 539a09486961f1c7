"""Generated inputs for the GPU benchmark, which need no file and no library that reads one."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from scripts.pairs import Pair
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.matching.features import standardised
from stereo_plugin.engine.matching.network import TrainingBatch
from stereo_plugin.engine.surface.tile import Side, Tile
from stereo_plugin.engine.synthetic.pairs import aerial_pair

DISPARITY, BASE_TO_HEIGHT = 6, 0.25  # of the level ground that `shifted_views` shows
_STEP = 16


def shifted_views(shape: tuple[int, int], pairs: int = 1) -> torch.Tensor:
    """Standardised textures [2 * pairs, H, W]: left views, then right views."""
    noise = np.random.default_rng(0).random((pairs, shape[0], shape[1] + DISPARITY), np.float32)
    scenes = torch.stack([standardised(torch.from_numpy(gaussian_filter(n, 1))) for n in noise])
    return torch.cat([scenes[..., :-DISPARITY], scenes[..., DISPARITY:]])


def level_tile(shape: tuple[int, int], search: tuple[int, int]) -> Tile:
    """Two rectified images with parallel rays and pixels of 1 m, for cells of 1 m, with colours."""
    rows, columns = np.mgrid[: shape[0] + _STEP : _STEP, : shape[1] + _STEP : _STEP]
    nodes = np.float32([columns, rows])
    images = shifted_views((shape[0] + _STEP, shape[1] + _STEP)).numpy()
    left, right = (
        Side(image, nodes, np.float32([columns, -rows, np.full(rows.shape, slope), 0 * rows]))
        for image, slope in zip(images, (-BASE_TO_HEIGHT / 2, BASE_TO_HEIGHT / 2), strict=True)
    )
    cells = Grid((0, 1, 0, 0, 0, -1), shape[1], shape[0])
    colours = np.zeros((3, *left.image.shape), np.uint8)
    return Tile(left, right, shape, _STEP, search, cells, 1 / BASE_TO_HEIGHT, 2, colours)


def training_batch(shape: tuple[int, int], crops: int) -> TrainingBatch:
    images = shifted_views(shape, crops)
    return TrainingBatch(
        images, torch.full_like(images, DISPARITY), torch.ones_like(images), (-32, 32)
    )


def town_pair(seed: int, shape: tuple[int, int]) -> Pair:
    pair = aerial_pair(seed, shape)
    truth = np.where(pair.visible[0], pair.disparity[0], np.nan)
    search = int(pair.disparity.min()) - 4, int(pair.disparity.max()) + 4
    return Pair(str(seed), *pair.images.astype(np.float32), search, truth)
