"""Camera poses between other programs' axes, the Earth's and a map's.

A rotation here turns camera axes (x right, y up, view along -z) into world axes.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Transformer
from pyproj.crs import GeographicCRS

from ...core.cameras import RADIANS_PER, CameraSet
from .. import crs as systems
from ..datums import convert_heights
from .orientation import Angles

# Turns x right, y down, view along +z, as computer vision has it, into our axes, and back.
FLIP_YZ = np.diag([1.0, -1.0, -1.0])
_ROUNDING = 1e-3  # the most by which a printed rotation matrix may miss being one
_STEP_DEGREES = 1e-5


def scipy_rotation() -> Any:
    from scipy.spatial.transform import Rotation  # slow to import, and seldom needed

    return Rotation


def degrees_of(rotation: ArrayLike) -> tuple[float, float, float]:
    """Omega, phi and kappa."""
    matrix = np.reshape(rotation, (3, 3))
    if not (
        np.allclose(matrix @ matrix.T, np.eye(3), atol=_ROUNDING) and np.linalg.det(matrix) > 0
    ):
        raise ValueError(f"R = {matrix.round(3).tolist()}")
    omega, phi, kappa = scipy_rotation().from_matrix(matrix).as_euler("XYZ", degrees=True).tolist()
    return omega, phi, kappa


def from_horizon(
    origin: ArrayLike, centres: np.ndarray, rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Geocentric poses, from ones on east, north and up at a WGS 84 (lon, lat, height)."""
    longitude, latitude, height = np.asarray(origin)
    start = _to_geocentric("EPSG:4326").transform(longitude, latitude, height)
    axes = _horizon_axes(longitude, latitude)
    return start + centres @ axes, axes.T @ rotations


def from_geocentric(
    crs: str, centres: np.ndarray, rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Centres in `crs` with ellipsoidal heights in metres, and rotations on each one's horizon."""
    x, y, z = centres.T
    longitude, latitude, height = _to_geocentric(crs).transform(x, y, z, direction="INVERSE")
    x, y = systems.transform_xy(systems.geographic(crs), crs, longitude, latitude)
    return np.column_stack([x, y, height]), _horizon_axes(longitude, latitude) @ rotations


def geocentric_to_geographic(cameras: CameraSet, angles: Angles) -> CameraSet:
    """With angles on the horizon. Programs differ, so they are taken to be there already unless
    the cameras look down more steeply if they are on geocentric axes."""
    crs = GeographicCRS(datum=systems.definition(cameras.crs).datum).to_wkt()
    if cameras.records[0].angles is None:
        return _moved(cameras, crs, from_geocentric(crs, _centres(cameras), np.eye(3))[0])
    given = _rotations(cameras, angles)
    centres, turned = from_geocentric(crs, _centres(cameras), given)
    is_geocentric = angles is Angles.ON_MAP and turned[:, 2, 2].mean() > given[:, 2, 2].mean()
    return _moved(cameras, crs, centres, turned if is_geocentric else given)


def ellipsoidal_to_datum(cameras: CameraSet, height_crs: str | None) -> CameraSet:
    """Heights on the datum of `height_crs`, else of the cameras' CRS, else on the ellipsoid."""
    ellipsoidal = systems.with_heights(cameras.crs, systems.ELLIPSOIDAL)
    crs = systems.with_heights(cameras.crs, height_crs)
    crs = crs if systems.vertical_datum(crs) else ellipsoidal
    x, y, z = _centres(cameras).T
    z = convert_heights(ellipsoidal, crs, x, y, z) * systems.metres_per_height_unit(crs)
    return _moved(cameras, crs, np.column_stack([x, y, z]))


def horizon_to_map(cameras: CameraSet, angles: Angles) -> CameraSet:
    """Angles on the axes of the cameras' map: their UTM zone, if they are in degrees."""
    (x, y, z), crs = _centres(cameras).T, cameras.crs
    longitude, latitude = systems.transform_xy(crs, systems.geographic(crs), x, y)
    if not systems.is_projected(crs):
        zone = systems.utm_at(*np.sort([longitude, latitude])[:, len(x) // 2])
        crs = systems.with_heights(zone, systems.vertical_datum(crs) and crs)
    (x, north_x), (y, north_y) = systems.transform_xy(
        systems.geographic(cameras.crs), crs, longitude, [latitude, latitude + _STEP_DEGREES]
    )
    convergence = np.arctan2(x - north_x, north_y - y)
    if np.isnan(convergence).any():
        return cameras  # they have no place in this CRS, which the caller's checks will say
    turns = scipy_rotation().from_euler("z", convergence[:, None]).as_matrix()
    moved = _moved(cameras, crs, np.column_stack([x, y, z]), turns @ _rotations(cameras, angles))
    return replace(moved, earth_curvature=True)


def _centres(cameras: CameraSet) -> np.ndarray:
    return np.array([record.centre for record in cameras.records])


def _rotations(cameras: CameraSet, angles: Angles) -> np.ndarray:
    radians = np.array([each.angles for each in cameras.records]) * RADIANS_PER[cameras.angle_unit]
    if angles is Angles.YAW_PITCH_ROLL:  # yaw runs clockwise from north to the top of the image
        return scipy_rotation().from_euler("ZXY", radians * (-1, 1, 1)).as_matrix()
    return scipy_rotation().from_euler("XYZ", radians).as_matrix()


def _moved(
    cameras: CameraSet, crs: str, centres: np.ndarray, rotations: np.ndarray | None = None
) -> CameraSet:
    records = [
        replace(record, centre=tuple(centre))
        for record, centre in zip(cameras.records, centres.tolist(), strict=True)
    ]
    if rotations is None:
        return replace(cameras, records=records, crs=crs)
    records = [replace(r, angles=degrees_of(m)) for r, m in zip(records, rotations, strict=True)]
    return replace(cameras, records=records, crs=crs, angle_unit="degrees", angle_unit_stated=True)


def _to_geocentric(crs: str) -> Transformer:
    """From longitude, latitude and height on the ellipsoid of `crs`."""
    ellipsoid: Any = systems.definition(systems.geographic(crs)).ellipsoid
    axes = f"+a={ellipsoid.semi_major_metre} +b={ellipsoid.semi_minor_metre}"
    return Transformer.from_pipeline(f"+proj=cart {axes}")


def _horizon_axes(longitude: ArrayLike, latitude: ArrayLike) -> np.ndarray:
    """Matrices whose rows are east, north and up in geocentric coordinates."""
    turns = np.stack([np.add(longitude, 90), np.subtract(90, latitude)], axis=-1)
    return scipy_rotation().from_euler("ZX", turns, degrees=True).inv().as_matrix()
