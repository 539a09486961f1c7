"""Models that pycolmap wrote, as text and binary."""

import numpy as np
import pycolmap
import pytest

from stereo_plugin.protocol.messages import UserError
from tests.formats.camera_files import read, views
from tests.formats.one_camera import (
    CENTRE,
    CX,
    CY,
    DISTORTION,
    FOCAL,
    GROUND,
    K1,
    K2,
    NAME,
    P1,
    P2,
    RAYS,
    SIZE,
    TO_CAMERA,
)


def colmap_model(folder, model, parameters, binary=False):
    model_files = pycolmap.Reconstruction()
    camera = pycolmap.Camera(model=model, width=4000, height=3000, params=parameters, camera_id=4)
    model_files.add_camera_with_trivial_rig(camera)
    image = pycolmap.Image(name=NAME, keypoints=np.ones((3, 2)), camera_id=4, image_id=2)
    pose = pycolmap.Rigid3d(pycolmap.Rotation3d(TO_CAMERA), -TO_CAMERA @ CENTRE)
    model_files.add_image_with_trivial_frame(image, pose)
    (model_files.write_binary if binary else model_files.write_text)(folder)
    return camera


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("SIMPLE_PINHOLE", [FOCAL, CX, CY]),
        ("PINHOLE", [FOCAL, FOCAL + 9, CX, CY]),
        ("SIMPLE_RADIAL", [FOCAL, CX, CY, K1]),
        ("RADIAL", [FOCAL, CX, CY, K1, K2]),
        ("OPENCV", [FOCAL, FOCAL + 9, CX, CY, K1, K2, P1, P2]),
        ("FULL_OPENCV", [FOCAL, FOCAL, CX, CY, *DISTORTION, 0.3, -0.1, 0.05]),
    ],
)
def test_what_pycolmap_writes_projects_as_it_does(tmp_path, model, parameters, binary):
    camera = colmap_model(tmp_path, model, parameters, binary)
    (view,) = views(read(tmp_path, [NAME], SIZE))
    assert view.world_to_pixel(GROUND) == pytest.approx(camera.img_from_cam(RAYS) - 0.5, abs=0.05)


@pytest.mark.parametrize("binary", [False, True])
def test_a_fisheye_is_refused_by_name_for_frames_only(tmp_path, binary):
    colmap_model(tmp_path, "RADIAL_FISHEYE", [FOCAL, CX, CY, K1, K2], binary)
    assert read(tmp_path, [NAME], frames=False).records[0].centre == pytest.approx(CENTRE)
    with pytest.raises(UserError, match="RADIAL_FISHEYE"):
        read(tmp_path, [NAME], SIZE)
