"""Which cameras the tie points blame, for three orthophotos in a strip."""

import numpy as np
import pytest

from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.geometry.ortho import CameraCentre, OrthoView
from stereo_plugin.engine.geometry.terrain import Terrain
from stereo_plugin.engine.orientation.adjustment.bundle import BlockBundle
from stereo_plugin.engine.orientation.adjustment.snooping import (
    fewest_corrections,
    without_moving_points,
)
from stereo_plugin.engine.orientation.adjustment.tracks import TieTracks

CENTRES = np.array([[-125, 0, 500], [0, 0, 500], [125, 0, 500]], float)
COUNT, CLOUD = 300, 12  # tie points, and those of them that may lie on a cloud


def views(centres):
    def same(x, y):
        return x, y

    grid = Grid((-100, 0.2, 0, 100, 0, -0.2), 1000, 1000)
    return [OrthoView(grid, CameraCentre(each), Terrain.level(0), same, same) for each in centres]


def moved(true_centres, drift):
    """Which of the given cameras are corrected."""
    rng = np.random.default_rng(0)
    points = rng.uniform([-70, -70, 0], [70, 70, 10], (COUNT, 3))
    points[:CLOUD, 2] += 35
    pixels = np.stack([view.world_to_pixel(points) for view in views(true_centres)])
    pixels[2, :CLOUD, 0] += drift
    pixels += rng.normal(0, 0.07, pixels.shape)
    image, point = np.indices((3, COUNT)).reshape(2, -1)
    tracks = TieTracks(image, point, pixels.reshape(-1, 2), points)
    bundle = BlockBundle.start(views(CENTRES), tracks, 0.2, 1, 1).adjusted(range(3), (4, 2, 1))
    found = fewest_corrections(without_moving_points(bundle)).views
    return [bool((view.position != each).any()) for view, each in zip(found, CENTRES, strict=True)]


@pytest.mark.parametrize("drift", [0, 4])
def test_a_drifting_cloud_moves_no_camera(drift):
    assert moved(CENTRES, drift) == [False] * 3


def test_a_camera_that_is_off_still_moves():
    assert moved(CENTRES + np.outer([0, 0, 1], [0, 25, 0]), 0) == [False, False, True]
