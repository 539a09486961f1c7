"""One camera in every program's own file. Each must see the ground where pycolmap sees it."""

import json

import numpy as np
import pycolmap
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import CRS, Proj, Transformer
from scipy.spatial.transform import Rotation

from stereo_plugin.engine.commands import cameras as preview
from stereo_plugin.engine.formats.cameras import write_cameras
from stereo_plugin.engine.formats.crs import crs_code, vertical_datum
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.cameras import ListCameras
from stereo_plugin.protocol.messages import UserError
from tests.formats.camera_files import read, views

UTM = "EPSG:32632"
WKT = CRS(UTM).to_wkt("WKT1_GDAL")
NAME, SIZE = "a 1.jpg", (4000, 3000)
CENTRE = np.array([291_929.5, 5_419_972.75, 1168.125])  # where grid north is 2 degrees off
ANGLES = (-11.5, 7.25, 133.0)
R = Rotation.from_euler("XYZ", ANGLES, degrees=True).as_matrix()
TO_CAMERA = np.diag([1, -1, -1]) @ R.T  # with y down
FOCAL, CX, CY = 5000.0, 2012.5, 1480.25  # counted from the image's corner
K1, K2, P1, P2, K3 = DISTORTION = (-0.08, 0.03, 0.002, -0.001, 0.01)
RAYS = np.array([[0, 0, 1], [0.35, 0.25, 1], [-0.35, 0.2, 1], [0.1, -0.28, 1]])
GROUND = CENTRE + 900 * RAYS @ TO_CAMERA
PINHOLE = {"focal_length": FOCAL, "principal_point": (CX - 0.5, CY - 0.5)}


def text(*values, between=" "):
    return between.join(repr(float(value)) for value in np.hstack([np.ravel(v) for v in values]))


def tags(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


def pixels(terms=(0, 0, 0, 0, 0, 0, 0, 0)):
    camera = pycolmap.Camera(
        model="FULL_OPENCV", width=4000, height=3000, params=[FOCAL, FOCAL, CX, CY, *terms]
    )
    return camera.img_from_cam(RAYS) - 0.5


STRAIGHT, DISTORTED = pixels(), pixels((*DISTORTION, 0, 0, 0))

# The same numbers as a pose on the Earth: R turns the camera to east, true north and up.
LON, LAT = Transformer.from_crs(UTM, 4326, always_xy=True).transform(*CENTRE[:2])
ORIGIN = LON - 0.02, LAT + 0.01
CONVERGENCE = Proj(UTM).get_factors(LON, LAT).meridian_convergence
TO_GRID = Rotation.from_euler("z", CONVERGENCE, degrees=True).as_matrix()


def topocentric(lon, lat, height):
    return Transformer.from_pipeline(
        f"+proj=topocentric +ellps=WGS84 +lon_0={lon} +lat_0={lat} +h_0={height}"
    )


def geocentric(points):
    local = np.transpose(points - CENTRE)
    return np.transpose(topocentric(LON, LAT, CENTRE[2]).transform(*local, direction="INVERSE"))


def pose_in(change):
    """The centre and the rotation to the camera, after a rigid change of geocentric axes."""
    centre, *ends = change(geocentric(CENTRE + 1000 * np.vstack([np.zeros(3), TO_CAMERA])))
    return centre, (ends - centre) / 1000


EARTH_CENTRE, EARTH_TO_CAMERA = pose_in(lambda points: points)
ENU_CENTRE, ENU_TO_CAMERA = pose_in(lambda p: np.transpose(topocentric(*ORIGIN, 0).transform(*p.T)))
ON_EARTH = np.transpose(
    Transformer.from_crs(4978, CRS(UTM).to_3d(), always_xy=True).transform(*geocentric(GROUND).T)
)


def metashape_lens(**more):
    lens = {"f": FOCAL, "cx": CX - 2000, "cy": CY - 1500, "k1": K1, "k2": K2, "k3": K3}
    return tags(**lens, p1=P2, p2=P1, **more)


def metashape(reference=WKT):
    turn, scale, shift = Rotation.from_rotvec([0.3, -1, 2]).as_matrix(), 4.5, EARTH_CENTRE + 300
    inside = np.column_stack([turn.T @ EARTH_TO_CAMERA.T, turn.T @ (EARTH_CENTRE - shift) / scale])
    return f"""<document version="2.0.0"><chunk><sensors><sensor id="0" label="c" type="frame">
        <calibration type="frame" class="adjusted"><resolution width="4000" height="3000"/>
        {metashape_lens()}</calibration></sensor></sensors><cameras><group>
        <camera id="0" sensor_id="0" label="a 1">{tags(transform=text(inside, 0, 0, 0, 1))}</camera>
        </group><camera id="1" sensor_id="0" label="b"/></cameras>
        <transform>{tags(rotation=text(turn), translation=text(shift), scale=scale)}</transform>
        {tags(reference=reference)}</chunk></document>"""


def blocks_exchange(system, centre, rotation, axes="XRightYDown"):
    group = tags(
        ImageDimensions=tags(Width=4000, Height=3000),
        FocalLength=25,
        SensorSize=20,
        CameraOrientation=axes,
        PrincipalPoint=tags(x=CX - 0.5, y=CY - 0.5),
        Distortion=tags(K1=K1, K2=K2, K3=K3, P1=P2, P2=P1),
        Photo=tags(
            ImagePath=f"D:/photos/{NAME}",
            Pose=tags(Rotation=rotation, Center=tags(**dict(zip("xyz", centre, strict=True)))),
        ),
    )
    return tags(
        BlocksExchange=tags(
            SpatialReferenceSystems=tags(SRS=tags(Id=3, Definition=system)),
            Block=tags(SRSId=3, Photogroups=tags(Photogroup=group)),
        )
    )


def matrix_tags(matrix):
    return tags(**{f"M_{row}{column}": value for (row, column), value in np.ndenumerate(matrix)})


def angle_tags(rotation):
    omega, phi, kappa = Rotation.from_matrix(rotation).as_euler("XYZ", degrees=True)
    return tags(Omega=omega, Phi=phi, Kappa=kappa)


def inpho(affine, to_photo, more=""):
    return (
        f"$PROJECT 9.0.0\n  $LINEAR_UNITS_OF_OBJECT : m\n  $COORDINATE_SYSTEM :\n{WKT}\n$END\n"
        f"$PHOTO\n  $PHOTO_NUM : 7\n  $PHOTO_FILE : D:\\{NAME}\n  $CAMERA_ID : c\n"
        f"  $EXT_ORI : 10:00:00 01/02/2020\n   {text(25, CENTRE)}\n   {text(to_photo)}\n$END\n"
        "$CAMERA_DEFINITION\n  $ID : c\n  $CCD_COLUMNS : 4000\n  $CCD_ROWS : 3000\n"
        "  $PIXEL_REFERENCE : CenterTopLeft\n  $ACTIVE_CALIBRATION : 2\n"
        "  $CALIBRATION_SET :\n    $ID : 1\n    $FOCAL_LENGTH : 30\n  $END\n"
        f"  $CALIBRATION_SET :\n    $ID : 2\n    $CCD_INTERIOR_ORIENTATION :\n     {affine}\n"
        f"    $FOCAL_LENGTH : 25\n    $PRINCIPAL_POINT_PPA : 0.05 0.1\n{more}  $END\n$END\n"
    )


def reconstruction(centre, to_camera, gps):
    shot = {
        "rotation": list(Rotation.from_matrix(to_camera).as_rotvec()),
        "translation": list(-to_camera @ centre),
        "gps_position": list(gps),
        "camera": "v2 c",
    }
    reference = {"longitude": ORIGIN[0], "latitude": ORIGIN[1], "altitude": 0}
    cameras = {"v2 c": ODM_LENS}
    return json.dumps([{"cameras": cameras, "shots": {NAME: shot}, "reference_lla": reference}])


def geojson(members=(), **properties):
    point = {"type": "Point", "coordinates": [LON, LAT, CENTRE[2]]}
    feature = {"type": "Feature", "properties": {"filename": NAME, **properties}, "geometry": point}
    return json.dumps({"type": "FeatureCollection", **dict(members), "features": [feature]})


def yaw_pitch_roll():
    """By aviation's definition: from forward, right and down to north, east and down."""
    swap = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    return Rotation.from_matrix(swap @ R @ swap).as_euler("ZYX", degrees=True)


ODM_LENS = {
    "projection_type": "brown",
    "width": 4000,
    "height": 3000,
    "focal_x": FOCAL / 4000,
    "focal_y": FOCAL / 4000,
    "c_x": (CX - 2000) / 4000,
    "c_y": (CY - 1500) / 4000,
    **dict(zip(("k1", "k2", "p1", "p2", "k3"), DISTORTION, strict=True)),
}
ORIGIN_ON_MAP = [*Transformer.from_crs(4326, UTM, always_xy=True).transform(*ORIGIN), 0]
TABLE = f"name,x,y,z,omega,phi,kappa\n{NAME},{text(CENTRE, ANGLES, between=',')}\n"
EARTH_ANGLES = Rotation.from_matrix(EARTH_TO_CAMERA.T * (1, -1, -1)).as_euler("XYZ", degrees=True)
UPRIGHT = f"200 0 {CX - 10.5}\n     0 -200 {CY + 19.5}"
QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
MICMAC_LENS = tags(
    PP=text(CX - 0.5, CY - 0.5),
    F=FOCAL,
    SzIm="4000 3000",
    CalibDistortion=tags(
        ModPhgrStd=tags(
            RadialePart=tags(CDist=text(CX - 0.5, CY - 0.5))
            + "".join(tags(CoeffDist=k / FOCAL**n) for k, n in ((K1, 2), (K2, 4), (K3, 6))),
            P1=P2 / FOCAL,
            P2=P1 / FOCAL,
        )
    ),
)

# The files (the first is --cameras, one named lens.* is --interior), options, and what they show.
CASES = {
    "Metashape": ({"c.xml": metashape()}, {}, ON_EARTH, DISTORTED),
    "Metashape in degrees": ({"c.xml": metashape(CRS(4326).to_wkt())}, {}, ON_EARTH, DISTORTED),
    "Metashape calibration": (
        {
            "c.csv": TABLE,
            "lens.xml": tags(calibration=tags(width=4000, height=3000) + metashape_lens()),
        },
        {},
        GROUND,
        DISTORTED,
    ),
    "Metashape reference table": (
        {
            "c.txt": f"# CoordinateSystem: {CRS(4326).to_wkt('WKT1_GDAL')}\n"
            "#Label,X/Longitude,Y/Latitude,Z/Altitude,Yaw,Pitch,Roll,"
            "X_est,Y_est,Z_est,Yaw_est,Pitch_est,Roll_est\n"
            f"{NAME},6,48,1100,0,0,0,{text(LON, LAT, CENTRE[2], yaw_pitch_roll(), between=',')}"
        },
        PINHOLE,
        ON_EARTH,
        STRAIGHT,
    ),
    "BlocksExchange": (
        {"c.xml": blocks_exchange(UTM, CENTRE, matrix_tags(TO_CAMERA @ TO_GRID.T))},
        {},
        ON_EARTH,
        DISTORTED,
    ),
    "BlocksExchange with angles": (
        {"c.xml": blocks_exchange(UTM, CENTRE, angle_tags(TO_GRID @ R), "XRightYUp")},
        {},
        ON_EARTH,
        DISTORTED,
    ),
    "BlocksExchange on a horizon": (
        {
            "c.xml": blocks_exchange(
                f"ENU:{ORIGIN[1]},{ORIGIN[0]}", ENU_CENTRE, matrix_tags(ENU_TO_CAMERA)
            )
        },
        {},
        ON_EARTH,
        DISTORTED,
    ),
    "BlocksExchange geocentric": (
        {"c.xml": blocks_exchange("EPSG:4978", EARTH_CENTRE, matrix_tags(EARTH_TO_CAMERA))},
        {},
        ON_EARTH,
        DISTORTED,
    ),
    "Inpho": ({"c.prj": inpho(UPRIGHT, R.T)}, {}, GROUND, STRAIGHT),
    "Inpho with a turned sensor": (
        {"c.prj": inpho(f"0 200 {CX - 20.5}\n     200 0 {CY - 10.5}", QUARTER_TURN @ R.T)},
        {},
        GROUND,
        STRAIGHT,
    ),
    "PAT-B": (
        {"c.ori": f" a_1 {text(25, CENTRE)}\n {text(R.flat[:5])}\n {text(R.flat[5:])}\n"},
        {"pixel_size": 0.005, "principal_point": ((CX - 2000) / 200, (1500 - CY) / 200)},
        GROUND,
        STRAIGHT,
    ),
    "SURE": (
        {
            "a 1.ori": f"$ImageID_(ORI_Ver_1.0)\n {NAME}\n$IntOri_SensorSize___(x|y)\n 4000 3000\n"
            f"$IntOri_CameraMatrix___\n {text(FOCAL, 0, CX - 0.5, 0, FOCAL, CY - 0.5, 0, 0, 1)}\n"
            f"$ExtOri_RotationMatrix___\n {text(TO_CAMERA)}\n"
            f"$ExtOri_TranslationVector___\n {text(CENTRE)}\n$IntOri_Distortion___\n NONE 0\n"
        },
        {},
        GROUND,
        STRAIGHT,
    ),
    "MicMac": (
        {
            f"Orientation-{NAME}.xml": tags(
                OrientationConique=tags(
                    FileInterne="Ori-Map/AutoCal.xml",
                    Externe=tags(
                        KnownConv="eConvApero_DistM2C",
                        Centre=text(CENTRE),
                        ParamRotation=tags(
                            CodageMatr=tags(**{f"L{n + 1}": text(TO_CAMERA.T[n]) for n in range(3)})
                        ),
                    ),
                )
            ),
            "AutoCal.xml": tags(CalibrationInternConique=MICMAC_LENS),
        },
        {},
        GROUND,
        DISTORTED,
    ),
    "Pix4D": (
        {
            "p_calibrated_camera_parameters.txt": "camera matrix K [3x3]\ncamera model m = K\n\n"
            f"{NAME} 4000 3000\n{FOCAL} 0 {CX}\n0 {FOCAL} {CY}\n0 0 1\n{K1} {K2} {K3}\n{P1} {P2}\n"
            + "\n".join(map(text, [CENTRE - (291_000, 5_419_000, 100), *TO_CAMERA])),
            "p_offset.xyz": "291000 5419000 100",
            "p_wkt.prj": WKT,
        },
        {},
        GROUND,
        DISTORTED,
    ),
    "Pix4D calibration": (
        {
            "c.txt": TABLE,
            "lens.cam": "Pix4D camera calibration file 0\n#assuming a sensor width of 20x15mm\n"
            f"F 25\nPx {CX / 200}\nPy {CY / 200}\nK1 {K1}\nK2 {K2}\nK3 {K3}\nT1 {P1}\nT2 {P2}\n",
        },
        {},
        GROUND,
        DISTORTED,
    ),
    "IGN": (
        {
            "c.opk": TABLE,
            "lens.txt": f"Name = c\nPPAx = {CX}\nPPAy = {CY}\nfocal = {FOCAL}\n"
            "width = 4000\nheight = 3000\n",
        },
        {},
        GROUND,
        STRAIGHT,
    ),
    "Applanix in feet and grads, without ids": (
        {
            "eo.txt": " central meridian = 9.0 deg;\n Record Format:\n"
            " ID, # EVENT, TIME (s), EASTING, NORTHING, ORTHOMETRIC HEIGHT, OMEGA, PHI, KAPPA\n"
            " (position in International Feet, orientation in Grads, lat, long in Deg)\n"
            f"  a_1 {text(3812.5, CENTRE / (1, 1, 0.3048), np.divide(ANGLES, 0.9))}\n"
        },
        PINHOLE,
        GROUND,
        STRAIGHT,
    ),
    "OpenSfM": (
        {"r.json": reconstruction(ENU_CENTRE, ENU_TO_CAMERA, ENU_CENTRE + 2)},
        {},
        ON_EARTH,
        DISTORTED,
    ),
    "OpenDroneMap reconstruction": (
        {"r.json": reconstruction(CENTRE - ORIGIN_ON_MAP, TO_CAMERA, ENU_CENTRE + 2)},
        {},
        GROUND,
        DISTORTED,
    ),
    "OpenDroneMap shots": (
        {
            "shots.geojson": geojson(
                camera="v2 c",
                focal=1.25,
                width=4000,
                height=3000,
                translation=list(CENTRE),
                rotation=list(Rotation.from_matrix(TO_CAMERA).as_rotvec()),
            ),
            "cameras.json": json.dumps({"c": ODM_LENS}),
        },
        {},
        GROUND,
        DISTORTED,
    ),
    "OpenDroneMap geo.txt": (
        {"geo.txt": f"WGS84 UTM 32N\na_1.jpg {text(CENTRE, yaw_pitch_roll(), 0.02, 0.05)}\n"},
        PINHOLE,
        ON_EARTH,
        STRAIGHT,
    ),
    "orthority": (
        {"c.geojson": geojson({"world_crs": UTM}, xyz=list(CENTRE), opk=list(np.radians(ANGLES)))},
        PINHOLE,
        GROUND,
        STRAIGHT,
    ),
    "a table in degrees": (
        {"c.txt": f"name lon lat z omega phi kappa\na_1 {text(LON, LAT, CENTRE[2], ANGLES)}"},
        PINHOLE,
        ON_EARTH,
        STRAIGHT,
    ),
    "a geocentric table": (
        {"c.txt": f"a_1 {text(EARTH_CENTRE, EARTH_ANGLES)}"},
        PINHOLE | {"crs": "EPSG:4978"},
        ON_EARTH,
        STRAIGHT,
    ),
    "a geocentric table with angles on the horizon": (
        {"c.txt": f"a_1 {text(EARTH_CENTRE, ANGLES)}"},
        PINHOLE | {"crs": "EPSG:4978"},
        ON_EARTH,
        STRAIGHT,
    ),
}


def read_files(folder, files, frames=True, **options):
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
        options |= {"interior": str(folder / name)} if name.startswith("lens.") else {}
    return read(folder / next(iter(files)), [NAME], SIZE, frames, **options)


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


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.psx", "<document/>", "Metashape project.*Agisoft XML"),
        ("bundle.out", "# Bundle file v0.3\n2 5\n1 2 3", "Bundler"),
        ("a_pmatrix.txt", "a.jpg" + " 1.5" * 12, "calibrated_camera_parameters"),
        ("gcp_list.txt", "EPSG:25832\n1.5 2.5 3 100 50 a.JPG gcp1", "--control"),
        ("a.prj", WKT, "coordinate system"),
        ("a.xml", "<other/>", "XML of an unknown kind"),
        ("a.json", '{"a": [1, 2, 3]}', "JSON of an unknown kind"),
        ("a.yaml", "c: {im_size: [4, 3], focal_len: 2}", "--interior"),
        (
            "a.xml",
            metashape('LOCAL_CS["Local"]').replace("translation", "unused"),
            "local coordinates",
        ),
        ("a.xml", metashape()[:-30], "damaged"),
        ("p_calibrated_camera_parameters.txt", "camera matrix K [3x3]", "p_offset.xyz"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read_files(tmp_path, {name: content})


SCRAPS = ["", "0", "-", "x", " ", "\n", "nan", "1e999", "9" * 30, "<", "$", '"', "null"]


@settings(max_examples=400)
@given(
    st.sampled_from(list(CASES)),
    st.integers(0, 2),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.sampled_from(SCRAPS)), max_size=2),
)
def test_a_mangled_file_gives_finite_numbers_or_one_line(tmp_path_factory, case, which, edits):
    files, options, *_ = CASES[case]
    name = list(files)[which % len(files)]
    content = files[name]
    for place, length, scrap in edits:
        at = int(place * len(content))
        content = content[:at] + scrap + content[at + length :]
    try:
        (record,) = read_files(
            tmp_path_factory.mktemp("m"), files | {name: content}, **options
        ).records
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite([*record.centre, *record.angles, record.interior.focal_px]).all()
