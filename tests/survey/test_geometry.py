from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from scipy import ndimage
from scipy.spatial.transform import Rotation

from stereo_plugin.engine.core.cameras import Interior
from stereo_plugin.engine.core.grid import Bounds, Grid
from stereo_plugin.engine.formats.crs import map_to_ground
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.geometry.frame import Curvature, FrameView, rotation_from
from stereo_plugin.engine.geometry.ortho import CameraCentre, OrthoView
from stereo_plugin.engine.geometry.rectification import LEFT, RIGHT, Rectification
from stereo_plugin.engine.geometry.rpc import Rpc
from stereo_plugin.engine.geometry.terrain import Terrain
from stereo_plugin.engine.geometry.ties import find_ties
from stereo_plugin.engine.geometry.triangulation import cross_rays, triangulate
from stereo_plugin.engine.geometry.y_parallax import YParallax

HERE = np.array([500_000.0, 5_400_000.0, 0.0])
DRONE = Interior(911.7, 681.4, 462.0, 1.0, (-0.264, 0.102, 0.0007, 0.0003, -0.0258))
small_angles = st.floats(-0.3, 0.3)
headings = st.floats(-np.pi, np.pi)


def ortho_view(centre, surface):
    grid = Grid.covering(Bounds(*HERE[:2], *HERE[:2]).padded(300), 0.5)
    return OrthoView(grid, CameraCentre(HERE + centre), surface, *[lambda x, y: (x, y)] * 2)


def hills(slope):
    grid = Grid.covering(Bounds(*HERE[:2], *HERE[:2]).padded(400), 4)
    x, y = grid.centres()
    return Terrain(grid, slope * (y - HERE[1]) + 8 * np.sin((x - HERE[0]) / 40))


@given(small_angles, small_angles, headings, st.floats(0, 1367), st.floats(0, 911))
def test_a_pixel_looks_where_the_conventions_say(omega, phi, kappa, col, row):
    centre, pinhole = HERE + np.array([0, 0, 100]), replace(DRONE, distortion=(0,) * 5)
    view = FrameView(centre, rotation_from(omega, phi, kappa), pinhole)
    look = Rotation.from_euler("XYZ", [omega, phi, kappa]).apply([col - 681.4, 462 - row, -911.7])
    assert view.world_to_pixel(centre + look / 9) == pytest.approx([col, row], abs=1e-6)


@given(small_angles, small_angles, headings)
def test_strong_distortion_is_inverted_up_to_the_corners(omega, phi, kappa):
    view = FrameView(HERE + np.array([0, 0, 100]), rotation_from(omega, phi, kappa), DRONE)
    pixels = np.array([[0, 0], [1367, 0], [1367, 911], [0, 911], [700, 400.0]])
    assert view.world_to_pixel(view.pixel_to_world(pixels, 7.0)) == pytest.approx(pixels, abs=1e-4)


def test_distortion_acts_on_axes_that_point_right_and_down():
    lens = Interior(1000, 0, 0, 1.0, (0.1, 0, 0.01, 0.02, 0))
    view = FrameView(np.array([0, 0, 10.0]), np.eye(3), lens)
    # x = 0.3 and y = 0.4, so r² = 0.25: OpenCV's formula, worked by hand.
    assert view.world_to_pixel(np.array([3, -4, 0.0])) == pytest.approx([318.5, 420.5])


def test_far_ground_is_not_folded_into_the_image_and_the_sky_is_unseen():
    view = FrameView(np.array([0, 0, 1.0]), np.eye(3), DRONE)
    far = np.outer(np.linspace(1.2, 4, 50), [1, 0, 0])
    assert (view.world_to_pixel(far)[:, 0] > 1368).all()
    assert np.isnan(view.world_to_pixel(np.array([0, 0, 2.0]))).all()


def test_curvature_matches_a_camera_over_the_ellipsoid():
    utm, centre = "EPSG:32632", HERE + np.array([0, 0, 3000])
    points = HERE + np.array([[2000, 0, 0], [-1200, 1500, 400]])
    lon, lat = Transformer.from_crs(utm, 4326, always_xy=True).transform(
        *np.vstack([centre, points]).T[:2]
    )
    tangent = Transformer.from_pipeline(
        "+proj=pipeline +step +proj=cart +ellps=WGS84 +step +proj=topocentric +ellps=WGS84 "
        f"+lon_0={lon[0]} +lat_0={lat[0]} +h_0=3000"
    )
    east, north, up = tangent.transform(lon[1:], lat[1:], points[:, 2])
    true = np.column_stack([east, -north]) / -up[:, None] * 10_000
    flat = FrameView(centre, np.eye(3), Interior(10_000, 0, 0))
    curved = replace(flat, curvature=Curvature(6_378_137, map_to_ground(utm, *HERE[:2])))
    assert np.abs(flat.world_to_pixel(points) - true).max() > 1
    assert curved.world_to_pixel(points) == pytest.approx(true, abs=0.01)
    assert curved.pixel_to_world(true, points[:, 2]) == pytest.approx(points, abs=0.01)


@pytest.mark.parametrize("name", ["pleiades-reunion", "pleiades-provence"])
def test_rpc_agrees_with_gdal(shared_data, name):
    source = str(shared_data / "surveys" / name / "img_02.tif")
    rpc = Rpc.from_metadata(open_image(source).rpc)
    pixels = np.random.default_rng(0).uniform(0, 1000, (50, 2))
    ground = rpc.pixel_to_geographic(pixels, np.linspace(0, 2400, 50))
    theirs, _ = gdal.Transformer(gdal.Open(source), None, ["METHOD=RPC"]).TransformPoints(1, ground)
    assert np.array(theirs)[:, :2] - 0.5 == pytest.approx(pixels, abs=0.001)


def test_parallax_on_a_level_plane_gives_the_textbook_height():
    flying, base, parallax = 900, 260, 12
    views = [ortho_view([x, 0, flying], Terrain.level(0)) for x in (0, base)]
    seen = HERE + np.array([[[100 + parallax, 30, 0]], [[100, 30, 0]]])
    (point,), (miss,) = triangulate(*views, seen)
    height = flying * parallax / (base + parallax)
    assert point - HERE == pytest.approx([*np.array([112, 30]) * (1 - height / flying), height])
    assert miss == pytest.approx(0, abs=1e-6)


@given(headings, st.floats(-120, 120), st.floats(-0.4, 0.4), st.booleans())
def test_rows_are_epipolar_and_give_back_the_point(heading, climb, slope, is_ortho):
    step = np.array([130 * np.cos(heading), 130 * np.sin(heading), climb / 2])
    centres = [np.array([40, -60, 900]) + sign * step for sign in (-1, 1)]
    lens = replace(DRONE, focal_px=2000)
    views = tuple(
        ortho_view(centre, hills(slope))
        if is_ortho
        else FrameView(HERE + centre, rotation_from(0.05, -0.02, heading + index), lens)
        for index, centre in enumerate(centres)
    )
    rectification = Rectification(views, HERE, 0.5, hills(slope / 2).smoothed(30))
    xy = HERE[:2] + np.random.default_rng(0).uniform(-150, 150, (40, 2))
    points = hills(slope).drape(xy) + np.outer(np.linspace(0, 40, 40), [0, 0, 1])

    left, right = (rectification.locate(side, points) for side in (LEFT, RIGHT))
    assert left[:, 1] == pytest.approx(right[:, 1], abs=0.02)
    ground = [rectification.to_ground(pixels) for pixels in (left, right)]
    for view, shown in zip(views, ground, strict=True):
        assert view.world_to_pixel(shown) == pytest.approx(view.world_to_pixel(points), abs=0.05)
    crossed = cross_rays(rectification.rays(LEFT, ground[0]), rectification.rays(RIGHT, ground[1]))
    assert np.column_stack(crossed) + HERE == pytest.approx(points, abs=0.06)
    higher = [rectification.locate(side, points + np.array([0, 0, 5])) for side in (LEFT, RIGHT)]
    assert ((higher[0] - higher[1])[:, 0] > (left - right)[:, 0]).all()


def test_ties_find_a_known_shift_and_skip_empty_ground():
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(140, 260)), 1.2)
    left, right = texture[10:-10, :200].copy(), 3 * ndimage.shift(texture, (2.3, 31.6)) + 50
    left[:, :50] = np.nan
    ties = find_ties(left, right, 20).agreeing()
    assert len(ties.left) > 30 and ties.left[:, 0].min() > 55
    assert np.median(ties.right - ties.left, axis=0) == pytest.approx([31.6, 12.3], abs=0.05)


def test_unrelated_images_give_hardly_any_ties():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 200, 300)), (0, 2, 2))
    ties = find_ties(noise[0, 4:-4], noise[1], 16).agreeing()
    assert len(ties.left) < 0.03 * ties.tried


def test_the_row_error_ignores_wrong_ties():
    rng = np.random.default_rng(0)
    local = rng.uniform(-500, 500, (300, 3))
    true = 3 + 0.004 * local[:, 0] + 4e-6 * local[:, 0] * local[:, 1]
    misses = true + rng.normal(0, 0.1, 300)
    misses[:70] = rng.uniform(-8, 8, 70)
    assert YParallax.fit(local + HERE, misses, 1).at(local + HERE) == pytest.approx(true, abs=0.15)
