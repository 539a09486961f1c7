"""One flight, oriented relatively once, then placed by all kinds of GPS and control."""

from dataclasses import replace

import numpy as np
import pytest
from pyproj import Transformer

from benchmarks.drone_block import CRS, ORIGIN, DroneBlock
from stereo_plugin.engine.formats.control import Control
from stereo_plugin.engine.formats.crs import crs_code, vertical_datum
from stereo_plugin.engine.formats.exif import read_exif
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.orientation.sfm.anchors import choose_axes, gather_anchors
from stereo_plugin.engine.orientation.sfm.mapping import Piece
from stereo_plugin.engine.orientation.sfm.pipeline import orient_absolutely
from stereo_plugin.engine.orientation.sfm.relative import orient_relatively
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.messages import UserError
from tests.orientation.sfm_truth import bending_and_tilt, centre_errors, control_at, surface

FLIGHT = DroneBlock(size=(320, 240), k1=0.03, tilt=0.1)
CONTROL = control_at(FLIGHT, [(-5, 0), (60, 2), (58, 55), (0, 57), (28, 28), (14, 40), (45, 15)])
NONE = Control("", "", ())
NO_GPS = np.full((FLIGHT.count, 3), np.nan)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    images = [open_image(path) for path in FLIGHT.write(tmp_path_factory.mktemp("flight é"))]
    tags = [read_exif(image) for image in images]
    anchors = gather_anchors(tags, NONE, (), choose_axes(tags, NONE, None))
    relative = orient_relatively(images, tags, [each.interior for each in tags], anchors, ignore)
    to_degrees = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True)

    def placed(gps=FLIGHT.gps, control=NONE, checks=(), crs=None, accuracy=None, groups=None):
        fixes = [
            None if np.isnan(each[0]) else to_degrees.transform(*each) for each in gps + ORIGIN
        ]
        changed = [
            replace(each, position=fix, accuracy_m=accuracy)
            for each, fix in zip(tags, fixes, strict=True)
        ]
        anchors = gather_anchors(changed, control, checks, choose_axes(changed, control, crs))
        (whole,) = relative.pieces
        pieces = [
            Piece(whole.images[at], whole.rotations[at], whole.centres[at], whole.added_k1)
            for at in groups or [slice(None)]
        ]
        return orient_absolutely(replace(relative, pieces=pieces), anchors, control, None, ignore)

    return placed


def with_point(index, **changes):
    points = list(CONTROL.points)
    points[index] = replace(points[index], **changes)
    return replace(CONTROL, points=tuple(points))


def test_a_flat_block_with_a_wrong_k1_and_consumer_gps_stays_flat(place):
    result = place()
    assert result.oriented == tuple(range(FLIGHT.count))
    bending, tilt = bending_and_tilt(result, FLIGHT)
    assert bending < 0.5
    assert tilt < 2
    assert any("tilt" in str(warning) for warning in result.warnings)
    assert np.abs(centre_errors(result, FLIGHT)).max() < 2.5
    lens = result.cameras.records[0].interior
    assert lens.focal_px == pytest.approx(FLIGHT.focal_px, rel=0.005)
    assert lens.distortion[0] == pytest.approx(0.03, abs=0.004)
    assert crs_code(result.cameras.crs) == CRS
    assert "GPS" in str(result.heights)
    assert all(fit.tie_points > 100 and 0.02 < fit.rms_px < 0.3 for fit in result.fits)
    assert np.median(result.ground_points[:, 2]) == pytest.approx(ORIGIN[2], abs=3)


def test_wrong_and_missing_fixes_do_not_move_the_block(place):
    gps = FLIGHT.gps.copy()
    gps[[1, 7, 12]] += [[40, -25, 0], [0, 0, 80], [90_000, 0, 0]]
    gps[[4, 9]] = np.nan
    result = place(gps)
    assert len(result.oriented) == FLIGHT.count
    assert np.abs(centre_errors(result, FLIGHT)).max() < 3.5
    assert result.fits[1].gps_residual == pytest.approx((-40, 25, 0), abs=6)
    assert result.fits[4].gps_residual is None


def test_a_drifting_altitude_does_not_tilt_the_block(place):
    drift = np.outer(np.linspace(-30, 30, FLIGHT.count), [0, 0, 1])
    result = place(FLIGHT.gps + drift + np.random.default_rng(0).normal(0, [0, 0, 8], drift.shape))
    assert bending_and_tilt(result, FLIGHT)[1] < 4


@pytest.mark.long
def test_pieces_that_share_tie_points_become_one_surface(place):
    gps = FLIGHT.gps + np.outer(np.arange(FLIGHT.count) >= 10, [2, -2, 4])
    result = place(gps, groups=[slice(10), slice(10, None)])
    assert len(result.oriented) == FLIGHT.count
    assert bending_and_tilt(result, FLIGHT)[0] < 0.5


def test_rtk_positions_are_followed(place):
    gps = FLIGHT.centres + np.random.default_rng(0).normal(0, 0.02, FLIGHT.centres.shape)
    result = place(gps, accuracy=(0.02, 0.02))
    assert np.abs(centre_errors(result, FLIGHT)).max() < 0.1
    assert bending_and_tilt(result, FLIGHT)[1] < 0.1
    (warning,) = result.warnings
    assert "do not fix the focal length" in str(warning)
    assert "0.6 m" in str(warning)


@pytest.mark.long
def test_control_alone_places_the_block_and_check_points_take_no_part(place):
    wrong = with_point(4, position=tuple(np.add(CONTROL.points[4].position, (0, 0, 0.3))))
    result = place(NO_GPS, wrong, {"p4"})
    truths, found = surface(result, FLIGHT)
    assert np.abs(found - truths).max() < 1.5 * FLIGHT.gsd
    assert [point.is_check for point in result.control] == [at == 4 for at in range(7)]
    assert result.control[4].residual == pytest.approx((0, 0, -0.3), abs=0.15)
    assert result.cameras == place(NO_GPS, CONTROL, {"p4"}).cameras
    assert "6 of its points" in str(result.heights)


@pytest.mark.parametrize("points", [1, 7])
def test_control_overrules_the_datum_of_gps(place, points):
    control = replace(CONTROL, crs=f"{CRS}+5773", points=CONTROL.points[-points:])
    result = place(FLIGHT.gps + np.array([4, -3, 47]), control)
    assert result.gps_offset == pytest.approx((4, -3, 47), abs=3)
    assert all(np.abs(point.residual).max() < 0.3 for point in result.control)
    assert "EGM96" in vertical_datum(result.cameras.crs)


def test_a_wrong_coordinate_shows_in_its_own_residual_alone(place):
    wrong = with_point(1, position=tuple(np.add(CONTROL.points[1].position, (10, 0, 3))))
    result = place(NO_GPS, wrong)
    assert np.abs(centre_errors(result, FLIGHT)).max() < 0.5
    assert result.control[1].residual == pytest.approx((-10, 0, -3), abs=0.4)


def test_a_wrong_mark_is_named_and_not_used(place):
    result = place(NO_GPS, with_point(4, marks=CONTROL.points[4].marks | {7: (20.0, 30.0)}))
    assert result.control[4].rejected_marks == (7,)
    assert np.abs(result.control[4].residual).max() < 0.15
    assert any("p4 in IMG_0007" in str(warning) for warning in result.warnings)


@pytest.mark.parametrize(
    "crs", ["EPSG:25833", "EPSG:3857", "+proj=utm +zone=32 +datum=WGS84 +units=us-ft"]
)
def test_another_crs_gives_the_same_cameras_with_heights_in_metres(place, crs):
    result = place(NO_GPS, CONTROL, crs=crs)
    x, y, z = np.transpose([camera.centre for camera in result.cameras.records])
    back = np.column_stack([*Transformer.from_crs(crs, CRS, always_xy=True).transform(x, y), z])
    assert np.abs(back - ORIGIN - FLIGHT.centres).max() < 0.5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"gps": NO_GPS}, "no GPS position"),
        ({"gps": NO_GPS, "control": replace(CONTROL, points=CONTROL.points[:2])}, "three control"),
        ({"gps": np.tile(FLIGHT.gps[0], (FLIGHT.count, 1))}, "No image could be oriented"),
        ({"gps": np.random.default_rng(0).permutation(FLIGHT.gps)}, "fix their scale"),
        ({"control": replace(CONTROL, crs="EPSG:32633")}, "from their GPS positions"),
        ({"crs": "EPSG:4326"}, "not projected"),
        ({"crs": "EPSG:2263"}, "outside the area"),
    ],
)
def test_a_block_that_nothing_places_is_refused(place, arguments, words):
    with pytest.raises(UserError, match=words):
        place(**arguments)
