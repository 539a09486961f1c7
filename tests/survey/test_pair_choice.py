import math
from datetime import date
from itertools import combinations

import numpy as np
import pytest

from stereo_plugin.engine.block.coverage import Candidate
from stereo_plugin.engine.block.overlaps import Overlaps
from stereo_plugin.engine.block.pairs import best_first
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.polygons import Polygons


def chosen(cameras, max_pairs):
    """Of cameras at a height of 1 that all show the same ground."""
    overlaps = Overlaps([Polygons("POLYGON((0 0,9 0,9 9,0 9,0 0))")] * len(cameras))
    candidates = [
        Candidate((i, j), 1.0, math.dist(a, b), math.atan2(b[1] - a[1], b[0] - a[0]))
        for (i, a), (j, b) in combinations(enumerate(cameras), 2)
    ]
    return [pair for pair, _, _ in best_first(candidates, overlaps, max_pairs)]


def test_pairs_differ_in_length_direction_and_images():
    cameras = [(0.15 * col, 0.15 * row) for row, col in np.ndindex(3, 3)]
    first, second, *_ = pairs = chosen(cameras, 4)
    assert len(pairs) == 4
    assert first.base_to_height > 0.29 and second.base_to_height < 0.22
    assert abs(math.cos(first.direction - second.direction)) < 0.5
    assert len({index for pair in pairs for index in pair.indices}) >= 7


def test_a_very_long_base_is_used_only_where_there_is_no_other():
    assert [pair.indices for pair in chosen([(0, 0), (0.3, 0), (2, 0)], 6)] == [(0, 1)]
    assert [pair.indices for pair in chosen([(0, 0), (0.001, 0), (2, 0)], 6)] in (
        [(0, 2)],
        [(1, 2)],
    )


def test_the_same_season_of_another_year_beats_another_season():
    overlaps = Overlaps([Polygons("POLYGON((0 0,9 0,9 9,0 9,0 0))")] * 6)
    candidates = [
        Candidate((0, 1), 1.0, 0.3, 0, days_apart=150),
        Candidate((2, 3), 1.0, 0.3, 0, days_apart=370),
        Candidate((4, 5), 1.0, 0.25, 0, days_apart=3),
    ]
    assert [pair.days_apart for pair, _, _ in best_first(candidates, overlaps, 3)] == [3, 370, 150]


@pytest.mark.parametrize(
    ("domain", "item", "taken"),
    [
        ("IMAGERY", {"ACQUISITIONDATETIME": "2015-02-15 16:12:08"}, date(2015, 2, 15)),
        ("", {"NITF_IDATIM": "20141005160138"}, date(2014, 10, 5)),
        ("", {"NITF_IDATIM": "--------------"}, None),
        ("", {"TIFFTAG_DATETIME": "2020:01:01 00:00:00"}, None),  # when the file was written
    ],
)
def test_dates_come_from_the_vendors_metadata(tmp_path, domain, item, taken):
    with gdal.GetDriverByName("GTiff").Create(str(tmp_path / "scene.tif"), 8, 8) as dataset:
        dataset.SetMetadata(item, domain)
    assert open_image(tmp_path / "scene.tif").taken == taken
