"""Whole runs, from JPEGs to cameras."""

import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.drone_block import DroneBlock
from stereo_plugin.engine.formats.control import read_control
from stereo_plugin.engine.formats.images import list_images, open_image
from stereo_plugin.protocol.events import Progress
from stereo_plugin.protocol.messages import UserError
from tests.orientation.sfm_truth import (
    bending_and_tilt,
    centre_errors,
    control_at,
    orient,
    surface,
)

STRIP = DroneBlock(strips=1, per_strip=6, size=(280, 210), k1=0.03)


@pytest.fixture(scope="module")
def strip(tmp_path_factory):
    return STRIP.write(tmp_path_factory.mktemp("strip é"))


@pytest.mark.long
def test_a_straight_strip_is_levelled_by_the_ground_silently_and_repeatably(strip, capfd):
    events = []
    result = orient(strip, report=events.append)
    bending, tilt = bending_and_tilt(result, STRIP)
    assert bending < 1
    assert tilt < 3
    assert any("taken as level" in str(warning) for warning in result.warnings)
    assert orient(strip).cameras == result.cameras
    assert capfd.readouterr() == ("", "")
    assert len({str(event.stage) for event in events if isinstance(event, Progress)}) >= 4


def test_gimbal_angles_keep_the_slope_beside_a_strip(tmp_path):
    flight = replace(STRIP, slope=0.2, has_gimbal=True)
    assert bending_and_tilt(orient(flight.write(tmp_path)), flight)[1] < 1


def test_a_strip_across_a_steep_slope_without_angles_is_refused(tmp_path):
    with pytest.raises(UserError, match="which way is up"):
        orient(replace(STRIP, slope=0.4).write(tmp_path))


@pytest.mark.long
def test_hills_survive_and_a_block_that_fixes_its_lens_corrects_it(tmp_path):
    flight = replace(STRIP, strips=2, per_strip=4, hills=4, tilt=6, k1=-0.15, focal_error=0.04)
    control = control_at(flight, [(0, 5), (28, 3), (26, 40), (2, 38), (14, 20)])
    result = orient(flight.write(tmp_path, [None] * flight.count), control)
    truths, found = surface(result, flight)
    assert np.percentile(np.abs(found - truths)[:, 2], 90) < 1.5 * flight.gsd
    assert result.cameras.records[0].interior.focal_px == pytest.approx(flight.focal_px, rel=0.01)


@pytest.mark.long
def test_a_smooth_mound_is_not_taken_for_a_dome(tmp_path):
    flight = replace(STRIP, strips=2, per_strip=5, mound=3, k1=0)
    bending = bending_and_tilt(orient(flight.write(tmp_path)), flight)[0] * flight.gsd
    assert bending < flight.mound / 3


@pytest.mark.long
def test_mixed_sizes_and_orientation_flags_keep_the_pixels_of_each_file(tmp_path):
    paths, scales = STRIP.write(tmp_path), {1: 0.8, 4: 1.5}
    for index, scale in scales.items():
        tags = STRIP.tags(index, STRIP.gps[index])
        tags["exif"][ExifTags.Base.Orientation] = 6
        size = tuple(round(side * scale) for side in STRIP.size)
        STRIP.picture(index).resize(size, Image.LANCZOS).save(paths[index], **tags)
    result = orient(paths)
    assert len(result.oriented) == STRIP.count
    assert bending_and_tilt(result, STRIP, scales)[0] < 1


@pytest.mark.long
def test_pieces_that_gps_places_are_kept_and_the_rest_is_named(strip, tmp_path):
    far = replace(STRIP, seed=1)
    lost = replace(STRIP, seed=2, per_strip=3).write(tmp_path, [None] * 3, "lost")
    blank, cut = tmp_path / "blank.jpg", tmp_path / "cut.jpg"
    Image.new("L", STRIP.size, 128).save(blank, **STRIP.tags(0, STRIP.gps[0]))
    cut.write_bytes(strip[0].read_bytes()[:9000])
    east = np.array([400, 0, 0])
    result = orient([*strip, *far.write(tmp_path, far.gps + east), *lost, blank, cut])
    assert result.oriented == tuple(range(12))
    truth = replace(STRIP, per_strip=12)
    truth.centres[:] = np.concatenate([STRIP.centres, far.centres + east])
    assert np.abs(centre_errors(result, truth)).max() < 4
    reasons = [str(reason) for reason in result.left_out.values()]
    assert all("neither two GPS positions" in reason for reason in reasons[:3])
    assert "matches no other" in reasons[3]
    assert "cut short" in reasons[4]
    assert any("2 groups" in str(warning) for warning in result.warnings)


def test_images_without_overlap_are_refused(strip):
    with pytest.raises(UserError, match="matches no other image"):
        orient([strip[0], strip[5]])


def test_untagged_images_need_a_focal_length(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(STRIP.count)]
    for index, path in enumerate(paths):
        STRIP.picture(index).save(path)
    control = control_at(STRIP, [(-20, 10), (20, 12), (18, 60), (-22, 58)])
    with pytest.raises(UserError, match="focal length"):
        orient(paths, control)
    result = orient(paths, control, focal_length=STRIP.focal_px)
    assert np.abs(centre_errors(result, STRIP)).max() < 0.6


@pytest.mark.parametrize("stage", ["Matching features", "Orienting images", "Adjusting the block"])
def test_a_cancellation_ends_the_run_and_leaves_nothing(strip, stage, tmp_path, monkeypatch):
    def cancel(event):
        if str(event.stage) == stage:
            raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        orient(strip[:4], report=cancel)
    assert not list(tmp_path.iterdir())


def test_loading_pycolmap_leaves_termination_to_the_engine():
    program = """
import signal
signal.signal(signal.SIGTERM, lambda *_: print("cancelled"))
import stereo_plugin.engine.orientation.sfm.colmap
signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "cancelled")


@pytest.mark.long
def test_real_images_are_placed_by_their_control(shared_data):
    folder = shared_data / "drone" / "dunes"
    paths = list_images([str(folder)])[3:15]
    result = orient(paths, read_control(folder / "gcp_list.txt", list(map(open_image, paths))))
    assert len(result.oriented) == 12
    residuals = np.array([point.residual for point in result.control if point.residual])
    assert len(residuals) >= 4
    assert (np.abs(residuals) < [2, 2, 0.1]).all()


@pytest.mark.long
def test_real_oblique_images_get_the_cameras_of_opendronemap(shared_data):
    folder = shared_data / "surveys" / "drone-oblique"
    rows = sorted(
        line.split() for line in (folder / "odm_xyz_opk.csv").read_text().splitlines()[1:]
    )
    theirs = np.array([row[1:7] for row in rows], float)
    cameras = orient(list_images([str(folder / "frames")])).cameras.records
    assert np.abs([camera.centre for camera in cameras] - theirs[:, :3]).max() < 0.05
    assert np.abs([camera.angles for camera in cameras] - theirs[:, 3:]).max() < 0.25
