"""One camera in several coordinate systems, and where pycolmap sees the ground with it."""

import numpy as np
import pycolmap
from pyproj import CRS, Proj, Transformer
from scipy.spatial.transform import Rotation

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
