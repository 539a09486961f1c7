"""The camera of `one_camera` in every program's own file."""

import json

import numpy as np
from pyproj import CRS, Transformer
from scipy.spatial.transform import Rotation

from tests.formats.camera_files import read
from tests.formats.one_camera import (
    ANGLES,
    CENTRE,
    CX,
    CY,
    DISTORTED,
    DISTORTION,
    EARTH_CENTRE,
    EARTH_TO_CAMERA,
    ENU_CENTRE,
    ENU_TO_CAMERA,
    FOCAL,
    GROUND,
    K1,
    K2,
    K3,
    LAT,
    LON,
    NAME,
    ON_EARTH,
    ORIGIN,
    P1,
    P2,
    PINHOLE,
    SIZE,
    STRAIGHT,
    TO_CAMERA,
    TO_GRID,
    UTM,
    WKT,
    R,
)


def text(*values, between=" "):
    return between.join(repr(float(value)) for value in np.hstack([np.ravel(v) for v in values]))


def tags(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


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
