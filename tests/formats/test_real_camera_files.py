"""Files that other programs wrote, each held against something else that it contains."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from pyproj import Transformer
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from stereo_plugin.engine.commands import cameras as preview
from stereo_plugin.engine.formats.crs import crs_code
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.cameras import ListCameras
from stereo_plugin.protocol.messages import UserError
from tests.formats.camera_files import read, views

ANY_MAP = "EPSG:25832"  # for a model in local coordinates


@pytest.fixture(scope="module")
def real(shared_data):
    return shared_data / "orientation"


def floats(text):
    return np.array(text.split(), float)


def intersect(rays, near):
    """The point that (view, pixel) pairs show, and by how many pixels each misses it."""

    def misses(step):
        return np.ravel([view.world_to_pixel(near + step - 1000) - pixel for view, pixel in rays])

    fit = least_squares(misses, np.full(3, 1000.0), diff_step=1e-6)
    return near + fit.x - 1000, np.hypot(*fit.fun.reshape(-1, 2).T)


def test_metashape_markers_are_intersected_from_every_camera_of_a_rig(real):
    path = real / "metashape/cameras_1.5.xml"
    root = ElementTree.parse(path).getroot()
    labels = {each.get("id"): each.get("label") for each in root.iter("camera")}
    errors = []
    for marker in root.iterfind(".//frame/markers/marker"):
        place = root.find(f"chunk/markers/marker[@id='{marker.get('marker_id')}']/reference")
        surveyed = np.array([float(place.get(axis)) for axis in "xyz"])
        seen = marker.findall("location")
        cameras = read(path, [labels[each.get("camera_id")] for each in seen], (1280, 960))
        pixels = np.array([[float(each.get(axis)) for axis in "xy"] for each in seen]) - 0.5
        rays = list(zip(views(cameras), pixels, strict=True))
        assert np.abs(intersect(rays, surveyed)[0] - surveyed).max() < 0.15
        # Those that are not pinned are Metashape's own projections of one point.
        own = [ray for ray, each in zip(rays, seen, strict=True) if each.get("pinned") == "false"]
        errors.extend(intersect(own, surveyed)[1])
    assert crs_code(cameras.crs) == "EPSG:25830"
    assert len(errors) > 150 and np.median(errors) < 0.04


def test_metashape_poses_agree_with_the_drones_own_yaw_pitch_and_roll(real, tmp_path):
    path = real / "metashape/cameras_2.0.xml"
    aligned = ElementTree.parse(path).findall(".//camera[transform]")
    names = [each.get("label") for each in aligned]
    keys = ("x", "y", "z", "yaw", "pitch", "roll")
    rows = [[each.get("label"), *map(each.find("reference").get, keys)] for each in aligned]
    table = tmp_path / "flight.csv"
    table.write_text("\n".join(map(",".join, [["name", "lon", "lat", *keys[2:]], *rows])))
    adjusted = read(path, names, (4864, 3648))
    flown = read(table, names, (4864, 3648), focal_length=3665)
    assert crs_code(adjusted.crs) == crs_code(flown.crs) == "EPSG:32610"
    pairs = list(zip(views(adjusted), views(flown), strict=True))
    apart = [np.hypot(*(one.centre - other.centre)[:2]) for one, other in pairs]
    turns = Rotation.from_matrix([one.rotation.T @ other.rotation for one, other in pairs])
    across, along, about_the_view = np.median(np.abs(turns.as_rotvec(degrees=True)), axis=0)
    assert np.median(apart) < 4 and max(across, along) < 2
    assert about_the_view < 6  # a compass is no better


def test_an_image_that_metashape_did_not_align_is_named(real):
    path = real / "metashape/cameras_2.0.xml"
    cameras = ElementTree.parse(path).iter("camera")
    label = next(each.get("label") for each in cameras if each.find("transform") is None)
    with pytest.raises(UserError, match="not its orientation"):
        read(path, [label], frames=False)


def test_pix4d_agrees_with_its_projection_matrices(real):
    rows = [line.split() for line in (real / "pix4d/site_pmatrix.txt").read_text().splitlines()]
    path = real / "pix4d/site_calibrated_camera_parameters.txt"
    cameras = read(path, [row[0] for row in rows], (5472, 3648), distortion=(0, 0, 0, 0, 0))
    offset = floats((real / "pix4d/site_offset.xyz").read_text())
    for row, view in zip(rows, views(cameras), strict=True):
        point = view.centre + np.array([3, -2, -15])
        x, y, w = np.array(row[1:], float).reshape(3, 4) @ [*(point - offset), 1]
        assert view.world_to_pixel(point) + 0.5 == pytest.approx((x / w, y / w), abs=0.05)


def test_pix4d_gives_one_lens_in_both_its_files(real):
    path = real / "pix4d/site_calibrated_camera_parameters.txt"
    interior = str(next(real.glob("pix4d/*.cam")))
    own, filed = (
        read(path, ["DJI_0172"], (5472, 3648), interior=each).records[0].interior
        for each in (None, interior)
    )
    assert np.hstack([*vars(own).values()]) == pytest.approx(np.hstack([*vars(filed).values()]))


def test_colmap_rays_of_one_tie_point_meet(real):
    lines = [
        line for line in (real / "colmap/images.txt").read_text().splitlines() if line[0] != "#"
    ]
    names = [line.split()[-1] for line in lines[:4:2]]
    first, second = views(read(real / "colmap", names, (2832, 2128), crs=ANY_MAP))
    tracks = [{id: (x, y) for x, y, id in floats(line).reshape(-1, 3)} for line in lines[1:4:2]]
    common = sorted((tracks[0].keys() & tracks[1].keys()) - {-1})
    rays = []
    for view, track in zip((first, second), tracks, strict=True):
        lens = view.interior
        recorded = (
            np.array([track[id] for id in common]) - 0.5 - (lens.cx_px, lens.cy_px)
        ) / lens.focal_px
        ideal = recorded
        for _ in range(20):
            ideal = recorded / (1 + lens.distortion[0] * (ideal**2).sum(axis=1, keepdims=True))
        rays.append(np.column_stack([ideal * (1, -1), -np.ones(len(ideal))]) @ view.rotation.T)
    normals = np.cross(second.centre - first.centre, rays[0])
    misses = (normals * rays[1]).sum(axis=1) / np.linalg.norm(normals, axis=1) * lens.focal_px
    assert len(common) > 100 and np.median(np.abs(misses)) < 1


def test_micmac_projects_its_own_verification_points(real):
    files = sorted(real.glob("micmac/Ori-Rel/Orientation-*"))
    names = [file.stem.removeprefix("Orientation-") for file in files]
    cameras = read(files[0], names, (1407, 938), crs=ANY_MAP)
    for file, view in zip(files, views(cameras), strict=True):
        for point in ElementTree.parse(file).iter("Appuis"):
            pixel = floats(point.findtext("Im")) * 1407 / 36
            assert view.world_to_pixel(floats(point.findtext("Ter"))) == pytest.approx(
                pixel, abs=1e-3
            )


def test_sure_agrees_with_its_own_camera_matrix(real):
    text = (real / "sure/20773.ori").read_text()
    values = floats(re.sub(r"\$.*", "", text[text.index("$IntOri_CameraMatrix") :]))
    matrix, rotation, centre = values[:9].reshape(3, 3), values[9:18].reshape(3, 3), values[18:]
    (view,) = views(read(real / "sure", ["20773.tif"], (4288, 2848)))
    offset = np.array([40, -25, -250])
    x, y, w = matrix @ rotation @ offset
    assert view.world_to_pixel(centre + offset) == pytest.approx((x / w, y / w), abs=1e-3)


def test_blocks_exchange_agrees_with_the_drones_metadata(real):
    path = real / "blocksexchange/one_photo.xml"
    metadata = ElementTree.parse(path).find(".//Metadata")
    cameras = read(path, ["DJI_0001.jpg"], (4856, 3640))
    (view,) = views(cameras)
    lon, lat = (float(metadata.findtext(f"Center/{axis}")) for axis in "xy")
    place = Transformer.from_crs(4326, cameras.crs, always_xy=True).transform(lon, lat)
    looking = [float(metadata.findtext(f"Rotation/M_2{column}")) for column in range(3)]
    assert view.centre[:2] == pytest.approx(place, abs=2)
    assert np.degrees(np.arccos(-view.rotation[:, 2] @ looking)) < 5


def test_ign_cameras_fit_their_reduced_frames(shared_data, real):
    table = shared_data / "surveys/ign-ultracam/20FUALPMAR_alt.OPK"
    for file, cx in (("camera.xml", 661.0), ("Camera1.txt", 660.0)):
        interior = str(real / "ign" / file)
        cameras = read(table, ["20FUALPMAR10x00001_00002"], (1323, 850), interior=interior)
        lens = cameras.records[0].interior
        assert (lens.focal_px, lens.cx_px, lens.cy_px) == pytest.approx((1548.75, cx, 424.5))
        assert crs_code(cameras.crs) == "EPSG:2154"


def test_a_reconstruction_is_told_from_its_topocentric_form_by_its_gps(shared_data, tmp_path):
    blocks = json.loads((shared_data / "surveys/drone-oblique/reconstruction.json").read_text())
    names = list(blocks[0]["shots"])
    (tmp_path / "odm.json").write_text(json.dumps(blocks))
    for shot in blocks[0]["shots"].values():
        shot["translation"] = list(
            -Rotation.from_rotvec(shot["rotation"]).apply(shot["gps_position"])
        )
    (tmp_path / "opensfm.json").write_text(json.dumps(blocks))
    odm, opensfm = (
        read(tmp_path / f"{each}.json", names, (1368, 912)) for each in ("odm", "opensfm")
    )
    assert opensfm.earth_curvature and not odm.earth_curvature
    for one, other in zip(odm.records, opensfm.records, strict=True):
        assert one.centre == pytest.approx(other.centre, abs=0.1)  # the drone had RTK


@pytest.mark.parametrize(
    ("file", "format", "count"),
    [
        ("metashape/cameras_1.5.xml", "Metashape", 1050),
        ("pix4d", "Pix4D", 168),
        ("colmap/cameras.txt", "COLMAP", 11),
        ("micmac/Ori-Rel", "MicMac", 4),
        ("sure/20773.ori", "SURE", 1),
        ("blocksexchange/one_photo.xml", "BlocksExchange", 1),
    ],
)
def test_the_preview_names_the_format(real, file, format, count):
    values = preview.run(ListCameras(cameras=str(real / file)), ignore).values
    assert (values["format"], values["row_count"], values["problem"]) == (format, count, None)
