import numpy as np
from scipy.spatial.transform import Rotation

from stereo_plugin.engine.orientation.sfm.bundle import Bundle
from stereo_plugin.engine.orientation.sfm.pairs import first_pairs, further_pairs, nearest_images
from stereo_plugin.engine.orientation.sfm.tracks import ImagePoints


def test_derivatives_equal_differences():
    random = np.random.default_rng(0)
    lens = [900, 500, 400, -0.2, 0.1, 0.003, -0.002, 0.05, 1.01]
    bundle = Bundle(
        Rotation.from_rotvec(random.normal(0, 0.2, (3, 3))).as_matrix(),
        random.normal(0, 5, (3, 3)),
        random.normal(1, 0.01, (2, 9)) * lens,
        np.zeros((1, 3)),
        random.normal([0, 0, 60], 10, (4, 3)),
        np.array([0, 1, 1]),
    )
    seen = ImagePoints(*np.indices((3, 4)).reshape(2, -1), np.zeros((12, 2)))
    blocks, unknowns = bundle.derivatives(seen)
    step = random.normal(0, 1e-6, (bundle.starts["end"], 3))
    difference = (bundle.stepped(step).errors(seen) - bundle.stepped(-step).errors(seen)) / 2
    assert np.allclose(np.einsum("nkij,nkj->ni", blocks, step[unknowns]), difference, atol=1e-11)


def test_the_pairs_of_a_large_block_grow_linearly():
    count = 2000
    nearest = nearest_images(np.random.default_rng(0).uniform(0, 1000, (count, 3)))
    pairs = first_pairs(range(count), nearest, nearest) | further_pairs({}, nearest, nearest)
    assert 4 * count < len(pairs) < 15 * count
