from types import SimpleNamespace

import numpy as np
import pytest

from tests.evaluation.files import NORTH, WEST, brute_force, write_cloud, write_dsm


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A rough DSM with holes, points in and around it, and their figures by the definition."""
    folder, random = tmp_path_factory.mktemp("données d'été"), np.random.default_rng(1)
    heights = (200 + np.arange(80) / 4 + random.normal(0, 0.4, (60, 80))).astype(np.float32)
    heights[random.random(heights.shape) < 0.1] = np.nan
    # Off the cells' edges by 2 mm or more, so that a change of CRS leaves each in its cell.
    east, south = (random.integers(-300, reach, 3000) / 100 + 0.005 for reach in (4300, 3300))
    x, y, z = WEST + east, NORTH - south, (200 + east / 2 + random.normal(0, 0.2, 3000)).round(3)
    return SimpleNamespace(
        dsm=write_dsm(folder / "dsm.tif", heights, 0.5),
        cloud=write_cloud(folder / "cloud.laz", x, y, z),
        heights=heights,
        xyz=(x, y, z),
        # Errors beyond a metre are tallied to the millimetre.
        expected=pytest.approx(brute_force(heights, 0.5, x, y, z), abs=1e-3),
    )
