import numpy as np
import pytest

from tests.evaluation.files import NORTH, WEST, evaluate, texts, write_cloud, write_dsm

CELL = 0.5


def hills(east, south):
    return 100 + 4 * np.sin(east / 9) * np.cos(south / 7)


def houses(east, south):
    """Flat ground and flat roofs, so that only the walls tell where the DSM belongs."""
    along, across = 0.831 * east + 0.557 * south, 0.831 * south - 0.557 * east
    return 100 + 7.0 * ((along % 23 < 12) & (across % 17 < 9))


def ramp(east, south):
    return 100 + east / 5 + 0 * south


def aligned(tmp_path, ground, shift, built=0.0):
    """Scores a DSM that needs `shift`; the western share `built` of it has since risen."""
    random = np.random.default_rng(0)
    east, south = random.uniform(-5, 85, (2, 50_000))
    cloud = write_cloud(tmp_path / "a.las", WEST + east, NORTH - south, ground(east, south))
    south, east = (np.indices((160, 160)) + 0.5) * CELL
    heights = (
        ground(east + shift[0], south - shift[1]) - shift[2] + random.normal(0, 0.08, east.shape)
    )
    heights += (east < 80 * built) * random.uniform(3, 9, east.shape)
    heights[random.random(east.shape) < 0.05] = np.nan
    return evaluate(write_dsm(tmp_path / "d.tif", heights, CELL), cloud, align=True)


@pytest.mark.parametrize(
    ("ground", "shift", "built"),
    [
        (hills, (0.83, -0.41, 1.2), 0),
        (houses, (-3.37, 2.16, -47), 0),
        (houses, (0.6, 0.2, 0.3), 0.4),
    ],
)
def test_a_known_shift_is_recovered(tmp_path, ground, shift, built):
    values = aligned(tmp_path, ground, shift, built)
    assert values["shift"] == pytest.approx(shift, abs=CELL / 10)
    before, after = values["scores"]
    assert values["accuracy"] == before["accuracy"]
    assert before["accuracy"]["0.3"] < 40
    assert after["accuracy"]["0.3"] > 90 * (1 - built)


def test_even_ground_gets_no_horizontal_shift(tmp_path):
    values = aligned(tmp_path, ramp, (0, 0, 0.4))
    assert values["shift"] == pytest.approx((0, 0, 0.4), abs=0.005)
    assert "in height only" in texts(values["warnings"])
