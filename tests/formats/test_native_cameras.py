"""Each program's own file must see the ground where pycolmap sees it."""

import numpy as np
import pytest

from stereo_plugin.engine.commands import cameras as preview
from stereo_plugin.engine.formats.cameras import write_cameras
from stereo_plugin.engine.formats.crs import crs_code, vertical_datum
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.cameras import ListCameras
from stereo_plugin.protocol.messages import UserError
from tests.formats.camera_files import read, views
from tests.formats.native_files import (
    CASES,
    TABLE,
    UPRIGHT,
    inpho,
    metashape_lens,
    read_files,
    tags,
    text,
)
from tests.formats.one_camera import (
    CENTRE,
    CX,
    DISTORTED,
    EARTH_CENTRE,
    FOCAL,
    GROUND,
    LAT,
    LON,
    NAME,
    PINHOLE,
    RAYS,
    SIZE,
    UTM,
    R,
)


@pytest.mark.parametrize("case", CASES)
def test_each_format_sees_the_ground_at_the_same_pixels(tmp_path, case):
    files, options, ground, expected = CASES[case]
    cameras = read_files(tmp_path, files, **options)
    assert views(cameras)[0].world_to_pixel(ground) == pytest.approx(expected, abs=0.05)
    assert not cameras.crs or crs_code(cameras.crs) == UTM

    write_cameras(tmp_path / "again.csv", cameras)
    again = read(tmp_path / "again.csv", [NAME], SIZE)
    assert views(again)[0].world_to_pixel(ground) == pytest.approx(expected, abs=0.05)

    job = ListCameras(cameras=str(tmp_path / next(iter(files))), images=(NAME,))
    values = preview.run(job, ignore).values
    assert values["problem"] is None and values["matches"][0]["camera"]


def test_the_tie_point_in_bentleys_specification_meets_its_measurement(tmp_path):
    """It misses by 0.3 pixels on a flat map."""
    centre = tags(x=651999.7159189156, y=6863073.633923346, z=1318.897690166719)
    angles = tags(Omega=179.6523471469934, Phi=0.04985630236313049, Kappa=179.9065465708369)
    group = tags(
        ImageDimensions=tags(Width=9420, Height=14430),
        FocalLengthPixels=13991.05582,
        PrincipalPoint=tags(x=4683.755692, y=7223.0141002),
        Distortion=tags(K1=-0.0010041516639, K2=0.0056007056563, K3=-0.0098741711171),
        Photo=tags(ImagePath=NAME, Pose=tags(Rotation=angles, Center=centre)),
    )
    block = tags(SRS=tags(Id=0, Definition="EPSG:2154"), Block=tags(SRSId=0, Photogroup=group))
    (tmp_path / "c.xml").write_text(tags(BlocksExchange=block))
    (view,) = views(read(tmp_path / "c.xml", [NAME], (9420, 14430)))
    point = np.array([652119.8871409688, 6863304.305716386, 87.79328384995461])
    assert view.world_to_pixel(point) == pytest.approx((3324.26001, 9930.269531), abs=0.05)


def test_yaw_pitch_and_roll_give_the_angles_that_orthority_gives(tmp_path):
    table = (
        f"filename,latitude,longitude,altitude,roll,pitch,yaw\n{NAME},48.9,6.16,1168,7.5,-21,133"
    )
    (record,) = read_files(tmp_path, {"c.csv": table}, **PINHOLE).records
    assert record.angles == pytest.approx((20.383526, 9.096361, -138.171522), abs=1e-5)


def test_terms_beyond_browns_are_converted_while_they_are_small(tmp_path):
    def read_with(**terms):
        lens = tags(calibration=tags(width=4000, height=3000) + metashape_lens(**terms))
        return read_files(tmp_path, {"c.csv": TABLE, "lens.xml": lens})

    (view,) = views(read_with(k4=0.5, b1=4))
    across = (DISTORTED[:, :1] - CX + 0.5) / FOCAL
    fourth = 0.5 * (RAYS[:, :2] ** 2).sum(axis=1, keepdims=True) ** 4 * RAYS[:, :2] * FOCAL
    assert np.abs(fourth).max() > 1
    expected = DISTORTED + fourth + 4 * across * (1, 0)
    assert view.world_to_pixel(GROUND) == pytest.approx(expected, abs=0.2)
    with pytest.raises(UserError, match="b2"):
        read_with(b2=5)


def test_inphos_distortion_is_refused_unless_it_is_negligible(tmp_path):
    def read_with(k1):
        more = f"    $DISTORTION_TYPE : Polynomial\n    $RADIAL_COEFFS :\n     0 {k1} 0 0\n"
        return read_files(tmp_path, {"c.prj": inpho(UPRIGHT, R.T, more)})

    assert not any(read_with(1e-7).records[0].interior.distortion)
    with pytest.raises(UserError, match="Polynomial"):
        read_with(-1.5e-5)


def test_geocentric_heights_are_ellipsoidal_and_never_relabelled(tmp_path):
    files = {"c.txt": f"a_1 {text(EARTH_CENTRE)}"}
    cameras = read_files(tmp_path, files, frames=False, crs="EPSG:4978")
    assert cameras.records[0].centre == pytest.approx((LON, LAT, CENTRE[2]))
    assert vertical_datum(cameras.crs) == "ellipsoidal"
    with pytest.raises(UserError, match="heights from"):  # no grid leads to Australia's from here
        read_files(tmp_path, files, frames=False, crs="EPSG:4978", height_crs="EPSG:5711")
