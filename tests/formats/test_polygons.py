import numpy as np
import pytest
from pyproj import Transformer

from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.polygons import Polygons, read_polygons
from stereo_plugin.protocol.messages import UserError

UTM = "EPSG:25832"
GRID = Grid.covering(Bounds(497000, 5420000, 497100, 5420100), 1, UTM)


def box(left, bottom, right, top):
    x, y = Bounds(left, bottom, right, top).corners()
    return np.column_stack([x + 497000, y + 5420000])


def in_degrees(ring):
    to_degrees = Transformer.from_crs(UTM, 4326, always_xy=True)
    points = [to_degrees.transform(*point) for point in [*ring, ring[0]]]
    return "(" + ",".join(f"{x} {y}" for x, y in points) + ")"


def test_a_filtered_layer_in_degrees_is_rasterised_with_its_hole(vector):
    yard = f"POLYGON({in_degrees(box(10, 10, 50, 40))},{in_degrees(box(20, 20, 30, 30))})"
    other = f"POLYGON({in_degrees(box(60, 60, 90, 90))})"
    vector([("POINT(9 49)", {})], "EPSG:4326", "points")
    path = vector([(yard, {"kind": "a|b"}), (other, {"kind": "c"})], "EPSG:4326", "äreas")
    expected = np.zeros(GRID.shape, bool)
    expected[60:90, 10:50] = True
    expected[70:80, 20:30] = False
    area = read_polygons(f"{path}|layername=äreas|subset=kind = 'a|b'", UTM, GRID.bounds)
    assert (area.mask(GRID) == expected).all()
    with pytest.raises(UserError, match="holds these layers"):
        read_polygons(path, UTM, GRID.bounds)
    with pytest.raises(UserError, match="no polygons"):
        read_polygons(f"{path}|layername=points", UTM, GRID.bounds)


def test_an_ocean_keeps_its_island_and_what_lies_far_away_is_left_out(vector):
    ocean = f"POLYGON((-180 -90,180 -90,180 90,-180 90,-180 -90),{in_degrees(box(0, 0, 50, 100))})"
    path = vector([(ocean, {})], "EPSG:4326", "ocean")
    mask = read_polygons(path, UTM, GRID.bounds).mask(GRID)
    assert mask[:, 50:].all() and not mask[:, :50].any()
    vector([("POLYGON((100 0,101 0,101 1,100 0))", {})], "EPSG:4326", "lake")
    assert read_polygons(f"{path}|layername=lake", UTM, GRID.bounds).is_empty


def test_areas_combine():
    first, second = (Polygons.from_rings([box(at, 0, at + 10, 10)], UTM) for at in (0, 6))
    assert first.union(second).area == 160
    assert first.intersection(second).area == 40
    assert first.difference(second).area == 60
    nothing = first.intersection(second.shifted(4, 0))
    assert nothing.is_empty and not nothing.mask(GRID).any()


def test_an_outline_that_crosses_itself_is_mended():
    assert Polygons.from_rings([[(0, 0), (2, 2), (2, 0), (0, 2)]]).area == 2


def test_an_outline_of_many_vertices_is_masked_in_any_window():
    angles = np.linspace(0, 2 * np.pi, 20_000)
    circle = Polygons.from_rings([np.column_stack([np.cos(angles), np.sin(angles)]) * 40.3])
    for bounds in [(-50, -50, 50, 50), (20, 0, 60, 30), (-5, -5, 5, 5), (50, 50, 60, 60)]:
        grid = Grid.covering(Bounds(*bounds), 1)
        np.testing.assert_array_equal(circle.mask(grid), np.hypot(*grid.centres()) < 40.3)
