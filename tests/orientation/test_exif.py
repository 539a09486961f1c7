import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from stereo_plugin.engine.formats.exif import read_exif
from stereo_plugin.engine.formats.images import open_image

Tag, Gps = ExifTags.Base, ExifTags.GPS
FULL_SIZE = {Tag.ExifImageWidth: 4000, Tag.ExifImageHeight: 3000}
SENSOR = {Tag.FocalLength: 4.8, Tag.FocalPlaneXResolution: 625, Tag.FocalPlaneResolutionUnit: 4}
DEWARP = 'drone-dji:DewarpData="2018-09-07;3000,3003,-40,20,-0.2,0.1,0.001,0.002,-0.03"'


@pytest.fixture
def tagged(tmp_path):
    def read(camera=None, gps=None, xmp=">", size=(400, 300), orientation=1):
        exif = Image.Exif()
        exif[Tag.Orientation] = orientation
        for directory, tags in ((ExifTags.IFD.Exif, camera), (ExifTags.IFD.GPSInfo, gps)):
            if tags:
                exif[directory] = tags
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jpg"
        packet = f"<x:xmpmeta><rdf:Description {xmp}</rdf:Description></x:xmpmeta>"
        Image.new("RGB", size).save(path, exif=exif, xmp=packet.encode())
        return read_exif(open_image(path))

    return read


def fix(latitude=(33, 30, 36), longitude=(70, 15, 0), sides="NE", below=0):
    return {
        Gps.GPSLatitudeRef: sides[0],
        Gps.GPSLatitude: latitude,
        Gps.GPSLongitudeRef: sides[1],
        Gps.GPSLongitude: longitude,
        Gps.GPSAltitudeRef: below,
        Gps.GPSAltitude: 120.5,
    }


def test_positions_take_their_signs_from_the_references(tagged):
    assert tagged(gps=fix()).position == pytest.approx((70.25, 33.51, 120.5))
    assert tagged(gps=fix(sides="SW", below=1)).position == pytest.approx((-70.25, -33.51, -120.5))


@pytest.mark.parametrize(
    "gps",
    [None, fix((0, 0, 0), (0, 0, 0)), fix(latitude=(95, 0, 0)), dict(list(fix().items())[:4])],
    ids=["none", "no fix", "past the pole", "no altitude"],
)
def test_a_useless_position_is_none(tagged, gps):
    assert tagged(gps=gps).position is None


@pytest.mark.parametrize(
    ("camera", "size", "focal"),
    [
        (SENSOR | FULL_SIZE, (400, 300), 300),
        (SENSOR | FULL_SIZE, (300, 400), 300),
        (SENSOR | FULL_SIZE, (400, 225), 300),
        ({Tag.FocalLengthIn35mmFilm: 24}, (360, 240), 240),
        (SENSOR | {Tag.FocalLengthIn35mmFilm: 26}, (400, 300), 300.5),
    ],
    ids=["resized", "turned", "cut to 16:9", "equivalent alone", "size tags lost"],
)
def test_the_focal_length_is_in_the_pixels_of_the_file(tagged, camera, size, focal):
    interior = tagged(camera, size=size).interior
    assert interior.focal_px == pytest.approx(focal, abs=0.1)
    assert (interior.cx_px, interior.cy_px) == ((size[0] - 1) / 2, (size[1] - 1) / 2)


def test_a_focal_length_without_a_sensor_is_no_lens(tagged):
    assert tagged({Tag.FocalLength: 4.8}).interior is None


def test_tags_in_a_windows_code_page_spoil_nothing(tmp_path):
    exif = Image.Exif()
    exif[Tag.Model], exif[ExifTags.IFD.GPSInfo] = "Caméra".encode("cp1252"), fix()
    packet = '<a dc:creator="Müller" Camera:Yaw="9" Camera:Pitch="1" Camera:Roll="2"/>'
    Image.new("L", (40, 30)).save(tmp_path / "a.jpg", exif=exif, xmp=packet.encode("cp1252"))
    tags = read_exif(open_image(tmp_path / "a.jpg"))
    assert (tags.position[2], tags.attitude) == (120.5, (9, 1, 2))


def test_the_orientation_flag_changes_nothing(tagged):
    assert tagged(SENSOR | FULL_SIZE, orientation=6) == tagged(SENSOR | FULL_SIZE)


def test_dji_calibration_is_scaled_and_ignored_once_applied(tagged):
    interior = tagged(SENSOR | FULL_SIZE, xmp=f"{DEWARP}>").interior
    assert (interior.focal_px, interior.cx_px, interior.cy_px) == pytest.approx((300, 195.5, 151.5))
    assert interior.aspect == pytest.approx(1.001)
    assert interior.distortion == (-0.2, 0.1, 0.001, 0.002, -0.03)
    applied = tagged(SENSOR | FULL_SIZE, xmp=f'{DEWARP} drone-dji:DewarpFlag="1">')
    assert not any(applied.interior.distortion)


def test_a_calibration_in_pixels_of_a_lost_size_is_not_used(tagged):
    interior = tagged({Tag.FocalLengthIn35mmFilm: 26}, xmp=f"{DEWARP}>").interior
    assert interior.focal_px == pytest.approx(300.5, abs=0.1)


def test_pix4d_tags_are_read_as_elements(tagged):
    values = {
        "PerspectiveFocalLength": "4.64",
        "PrincipalPoint": "3.2,2.32",
        "PerspectiveDistortion": "0.1,0.2,0.3,0.001,0.002",
        "GPSXYAccuracy": "2301/1000",
        "GPSZAccuracy": "3.5",
        "Yaw": "-16",
        "Pitch": "5",
        "Roll": "1",
    }
    elements = "".join(f"<Camera:{name}>{text}</Camera:{name}>" for name, text in values.items())
    exif = tagged(SENSOR | FULL_SIZE, xmp=f">{elements}")
    interior = exif.interior
    assert (interior.focal_px, interior.cx_px, interior.cy_px) == pytest.approx((290, 199.5, 144.5))
    assert interior.distortion == (0.1, 0.2, 0.001, 0.002, 0.3)
    assert (exif.accuracy_m, exif.attitude) == ((2.301, 3.5), (-16, 5, 1))


@pytest.mark.parametrize(
    ("gimbal", "attitude"),
    [((30, -90, 0), (30, 0, 0)), ((30, -60, 0), (30, 30, 0)), ((30, -90, 180), (210, 0, 0))],
)
def test_dji_gimbal_angles_count_from_the_nadir(tagged, gimbal, attitude):
    angles = zip(("Yaw", "Pitch", "Roll"), gimbal, strict=True)
    xmp = " ".join(f'drone-dji:Gimbal{axis}Degree="{value:+.2f}"' for axis, value in angles)
    assert tagged(xmp=f"{xmp}>").attitude == attitude


def test_real_dji_tags_agree_with_opendronemap(shared_data):
    from scipy.spatial.transform import Rotation

    from stereo_plugin.engine.formats.control import Control
    from stereo_plugin.engine.orientation.sfm.anchors import choose_axes, gather_anchors

    folder = shared_data / "surveys" / "drone-oblique"
    (model,) = json.loads((folder / "reconstruction.json").read_text())
    (lens,) = model["cameras"].values()
    tags = [read_exif(open_image(folder / "frames" / f"{name}.tif")) for name in model["shots"]]
    interior = tags[0].interior
    assert interior.focal_px == pytest.approx(1368 * lens["focal_x"], rel=0.005)
    assert interior.cy_px == pytest.approx(455.5 + 1368 * lens["c_y"], abs=1.5)
    assert interior.distortion[0] == pytest.approx(lens["k1"], abs=0.01)
    none = Control("", "", ())
    anchors = gather_anchors(tags, none, (), choose_axes(tags, none, None))
    to_camera = Rotation.from_rotvec([shot["rotation"] for shot in model["shots"].values()])
    assert np.abs(anchors.down - to_camera.apply([0, 0, -1])).max() < np.radians(2)
