"""The path search and the hard negatives, against brute force on the full similarity matrix."""

import numpy as np
import pytest

from stereo_plugin.engine.learning.paths import NONE, best_path, hard_negatives, path_matches


def cells_of(band, lowest):
    """Similarities by (left column, right column)."""
    return {
        (x, x - lowest - k): float(value)
        for (x, k), value in np.ndenumerate(band)
        if 0 <= x - lowest - k < len(band)
    }


def every_path(cells, width):
    unfinished = [[cell] for cell in cells if min(cell) == 0]
    while unfinished:
        path = unfinished.pop()
        if max(path[-1]) == width - 1:
            yield path
        x, partner = path[-1]
        onward = [(x + 1, partner), (x, partner + 1), (x + 1, partner + 1)]
        unfinished += [[*path, cell] for cell in onward if cell in cells]


def mean_of(path, cells, step_penalty):
    steps = np.count_nonzero(np.diff([x - partner for x, partner in path]))
    return (sum(cells[cell] for cell in path) - step_penalty * steps) / len(path)


@pytest.mark.parametrize("step_penalty", [0.0, 0.3])
def test_the_path_has_the_highest_mean_of_all_paths(step_penalty):
    random = np.random.default_rng(0)
    for _ in range(120):
        width, count, lowest = (int(n) for n in random.integers([3, 1, -2], [7, 5, 3]))
        band = random.uniform(-1, 1, (width, count)).astype(np.float32)
        cells = cells_of(band, lowest)
        paths = list(every_path(cells, width))
        found = [
            (x, x - lowest - k) for x, k in best_path(band, lowest, step_penalty)[::-1].tolist()
        ]
        assert found in paths
        best = max(mean_of(path, cells, step_penalty) for path in paths)
        assert mean_of(found, cells, step_penalty) == pytest.approx(best)


def test_a_band_beside_the_image_has_no_path():
    assert (path_matches(np.ones((1, 5, 3), np.float32), 9, 0.0) == NONE).all()


def test_pixels_that_a_roof_hides_are_not_matched():
    truth = np.array([1] * 8 + [NONE] * 3 + [4] * 9)
    band = (np.arange(8) == truth[:, None]).astype(np.float32)
    (labels,) = path_matches(band[None], -1, 0.1)
    assert (labels[8:11] == NONE).all()
    assert (labels[:7] == 1).all() and (labels[12:] == 4).all()


def test_rivals_are_the_best_cells_of_row_and_column_away_from_every_match():
    random, lowest = np.random.default_rng(1), -5
    bands = random.uniform(-1, 1, (4, 30, 16)).astype(np.float32)
    labels = path_matches(bands, lowest, 0.5)
    for band, own, found in zip(
        bands, labels, hard_negatives(bands, lowest, labels).swapaxes(0, 1), strict=True
    ):
        cells = cells_of(band, lowest)
        matches = [(x, x - lowest - k) for x, k in enumerate(own) if k != NONE]
        free = [c for c in cells if np.abs(np.subtract(matches, c)).max(1).min() > 2]
        assert matches
        for match in matches:
            for line in (0, 1):
                best = max((c for c in free if c[line] == match[line]), key=cells.get, default=None)
                assert found[line, match[0]] == (best[0] - best[1] - lowest if best else NONE)
