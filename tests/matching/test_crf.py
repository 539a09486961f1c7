"""The solvers on a whole grid, judged by the energy that they claim to minimise."""

import numpy as np
import pytest
import torch

from scripts.pairs import read_image
from stereo_plugin.engine.matching.backends.numba_backend import NumbaBackend
from stereo_plugin.engine.matching.crf import belief_propagation, semi_global
from stereo_plugin.engine.matching.features import standardised
from stereo_plugin.engine.matching.model_file import read_model
from stereo_plugin.engine.matching.pairwise import ContrastWeights
from stereo_plugin.engine.synthetic.pairs import aerial_pair

KERNELS = NumbaBackend()


def energy(labels, costs, penalties):
    total = costs.gather(-1, labels[..., None]).sum()
    for axis, edge_penalties in ((2, penalties[:, :3, :, :-1]), (1, penalties[:, 3:, :-1])):
        steps = labels.diff(dim=axis)
        total += (torch.stack([steps == 1, steps == -1, steps.abs() > 1], 1) * edge_penalties).sum()
    return total


@torch.no_grad()
def assert_sweeps_beat_sgm(images):
    images = torch.stack([standardised(torch.from_numpy(image)) for image in images])
    unary = read_model("accurate").model.unary
    hidden = unary(images)[1]
    offset = torch.full(images.shape, -16, dtype=torch.int32)
    gain, _, penalties = ContrastWeights()(hidden, images, None)
    costs = -gain[..., None] * KERNELS.correlate(unary.describe(hidden, 1), offset, 96)
    ours, classical = (
        energy(solve(KERNELS, costs, offset, penalties).argmin(-1), costs, penalties)
        for solve in (belief_propagation, semi_global)
    )
    assert ours < classical < energy(costs.argmin(-1), costs, penalties)


def test_belief_propagation_reaches_a_lower_energy_than_sgm():
    assert_sweeps_beat_sgm(aerial_pair(3, (96, 256)).images)


@pytest.mark.parametrize("name", ["enschede_0000", "toulouse_0032", "toulouse_0051"])
def test_belief_propagation_reaches_a_lower_energy_than_sgm_on_real_tiles(shared_data, name):
    folder = shared_data / "pairs" / "aerial-unlabeled" / name
    assert_sweeps_beat_sgm(
        [read_image(folder / f"{s}.png")[400:528, 300:684] for s in ("left", "right")]
    )


def test_semi_global_matching_sums_eight_paths():
    torch.manual_seed(0)
    costs, (p1, p2) = torch.rand(1, 5, 4, 8), (0.1, 0.4)
    change = abs(np.subtract.outer(range(8), range(8)))
    penalty = np.select([change == 0, change == 1], [0, p1], p2)

    def path(y, x, dy, dx):
        if not (0 <= y + dy < 5 and 0 <= x + dx < 4):
            return np.zeros(8)
        return (costs[0, y + dy, x + dx].numpy() + path(y + dy, x + dx, dy, dx) + penalty).min(1)

    directions = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
    paths = [[sum(path(y, x, *d) for d in directions) for x in range(4)] for y in range(5)]
    truth = 4 * costs[0].numpy() + paths
    penalties = torch.tensor([p1, p1, p2] * 2)[None, :, None, None].expand(1, 6, 5, 4)

    found = semi_global(KERNELS, costs, torch.zeros(1, 5, 4, dtype=torch.int32), penalties)[
        0
    ].numpy()

    np.testing.assert_allclose(found - found[..., :1], truth - truth[..., :1], atol=1e-5)
