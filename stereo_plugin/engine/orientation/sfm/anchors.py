"""What places a block on the map: GPS, gimbal angles and ground control, in local metres."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ....protocol.messages import UserError
from ...formats import crs as crss
from ...formats.control import Control
from ...formats.exif import Exif

_WGS84 = "EPSG:4326"
_REGION_MARGIN_DEGREES = 10
_NOWHERE = (np.nan,) * 3


@dataclass(frozen=True, eq=False)
class LocalAxes:
    """Map coordinates as metres from the middle of the block."""

    crs: str
    origin: np.ndarray  # x, y
    to_metres: np.ndarray  # 2 x 2, symmetric

    def to_local(self, crs: str, points: Sequence[tuple[float, float, float]]) -> np.ndarray:
        x, y, z = np.reshape(points, (-1, 3)).T
        on_map = np.column_stack(crss.transform_xy(crs, self.crs, x, y))
        local = np.column_stack([(on_map - self.origin) @ self.to_metres, z])
        return np.where(np.isfinite(local).all(axis=1, keepdims=True), local, np.nan)

    def to_map(self, points: np.ndarray) -> np.ndarray:
        on_map = points[:, :2] @ np.linalg.inv(self.to_metres) + self.origin
        return np.column_stack([on_map, points[:, 2]])


@dataclass(frozen=True, eq=False)
class Anchors:
    """NaN marks what is not known."""

    axes: LocalAxes
    gps: np.ndarray  # (image, 3)
    gps_accuracy: np.ndarray  # (image, 3), as stated
    down: np.ndarray  # (image, 3), the plumb line in camera axes
    surveyed: np.ndarray  # (point, 3)
    control: np.ndarray  # the same, without the check points
    sequence: np.ndarray  # the images in the order of exposure


def choose_axes(tags: Sequence[Exif], control: Control, crs: str | None) -> LocalAxes:
    """In `crs`, else in the control's CRS if that is projected, else in the block's UTM zone."""
    if control.points:
        source, places = control.crs, [point.position for point in control.points]
    else:
        source, places = _WGS84, [each.position for each in tags if each.position]
    if not places:
        raise UserError(
            "no_position",
            "The images carry no GPS position with an altitude, so nothing places them on the "
            "map. Give ground control, or an orientation file.",
        )
    # One of the places, since a median between two sides of the date line would be far off.
    x, y, _ = sorted(places)[len(places) // 2]
    if crs and not crss.is_projected(crs):
        raise UserError(
            "bad_crs",
            "{crs} is not projected. Choose a projected CRS, or none for the UTM zone.",
            crs=crss.crs_name(crs),
        )
    if not crs and not crss.is_projected(source):
        crs = crss.utm_at(*map(float, crss.transform_xy(source, _WGS84, x, y)))
    crs = crss.horizontal(crs or source)
    x, y = map(float, crss.transform_xy(source, crs, x, y))
    if not crss.is_in_region(crs, x, y, _REGION_MARGIN_DEGREES):
        raise UserError(
            "bad_crs",
            "The block lies far outside the area of {crs}. Check that CRS and the coordinates.",
            crs=crss.crs_name(crs),
        )
    # Like the frames' geometry, this takes a map as flat and true unless it is far from that.
    stretch = crss.map_to_ground(crs, x, y)
    to_metres = (stretch if crss.is_stretched(stretch) else np.eye(2)) * crss.metres_per_unit(crs)
    return LocalAxes(crs, np.array([x, y]), to_metres)


def gather_anchors(
    tags: Sequence[Exif], control: Control, check_points: Collection[str], axes: LocalAxes
) -> Anchors:
    surveyed = axes.to_local(control.crs, [point.position for point in control.points])
    is_check = np.array([point.name in check_points for point in control.points], bool)
    accuracy = np.array([each.accuracy_m or _NOWHERE[:2] for each in tags])
    return Anchors(
        axes=axes,
        gps=axes.to_local(_WGS84, [each.position or _NOWHERE for each in tags]),
        gps_accuracy=accuracy[:, [0, 0, 1]],
        down=np.array([_down(each.attitude) if each.attitude else _NOWHERE for each in tags]),
        surveyed=surveyed,
        control=np.where(is_check[:, None], np.nan, surveyed),
        sequence=np.argsort([each.time for each in tags], kind="stable"),
    )


def _down(attitude: tuple[float, float, float]) -> tuple[float, float, float]:
    to_north_east_down = Rotation.from_euler("ZYX", attitude, degrees=True)
    forward, right, down = to_north_east_down.inv().apply([0, 0, 1])
    return right, -forward, down
