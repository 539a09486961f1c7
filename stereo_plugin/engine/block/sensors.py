"""Each image's sensor model, from its camera record or its RPCs."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...protocol.messages import UserError
from ..core.cameras import RADIANS_PER, CameraRecord, CameraSet
from ..formats import crs as systems
from ..formats.images import Image
from ..geometry.frame import Curvature, FrameView, rotation_from
from ..geometry.rpc import Rpc, RpcView

_WGS84 = "EPSG:4326"
_EARTH_RADIUS_M = 6_378_000


def centre_of(record: CameraRecord, cameras: CameraSet, crs: str) -> np.ndarray:
    """With all three axes in the map units of `crs`."""
    x, y, metres = np.array(record.centre)
    place = systems.transform_xy(cameras.crs, crs, x, y)
    return np.array([*place, metres / systems.metres_per_unit(crs)])


def frame_view(record: CameraRecord, cameras: CameraSet, crs: str, curved: bool) -> FrameView:
    assert record.angles is not None and record.interior is not None  # nosec B101
    centre = centre_of(record, cameras, crs)
    rotation = rotation_from(*np.multiply(record.angles, RADIANS_PER[cameras.angle_unit]))
    radius = _radius_m(crs) / systems.metres_per_unit(crs)
    curvature = Curvature(radius, systems.map_to_ground(crs, *centre[:2]))
    is_curved = curved or systems.is_stretched(curvature.map_to_ground)
    return FrameView(centre, rotation, record.interior, curvature if is_curved else None)


def rpc_of(image: Image) -> Rpc:
    try:
        return Rpc.from_metadata(image.rpc or {})
    except (LookupError, ValueError) as error:
        raise UserError(
            "bad_rpc",
            "The RPCs of {image} are incomplete. Copy the image and its sidecar files again.",
            image=image.source,
        ) from error


def rpc_view(image: Image, crs: str) -> RpcView:
    is_on_earth = abs(_radius_m(crs) - _EARTH_RADIUS_M) < 10_000
    geographic = _WGS84 if is_on_earth else systems.geographic(crs)
    return RpcView(
        rpc_of(image),
        partial(systems.transform_xy, crs, geographic),
        partial(systems.transform_xy, geographic, crs),
        systems.metres_per_unit(crs),
    )


def _radius_m(crs: str) -> float:
    ellipsoid = systems.definition(systems.horizontal(crs)).ellipsoid
    assert ellipsoid is not None  # nosec B101
    return ellipsoid.semi_major_metre
