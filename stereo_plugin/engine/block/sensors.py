"""Each image's sensor model, from its camera record or its RPCs."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...protocol.messages import UserError
from ..core.cameras import RADIANS_PER, CameraRecord, CameraSet
from ..core.grid import Bounds, Grid
from ..formats import crs as systems
from ..formats.datums import convert_heights, datums_differ
from ..formats.images import Image
from ..geometry.frame import Curvature, FrameView, rotation_from
from ..geometry.rpc import Rpc, RpcView
from ..geometry.terrain import Terrain

_WGS84 = "EPSG:4326"
_EARTH_RADIUS_M = 6_378_000
_GEOID_CELLS = 32  # along an image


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
    """In the heights of `crs`, to which the RPCs' ellipsoidal ones are converted."""
    is_on_earth = abs(_radius_m(crs) - _EARTH_RADIUS_M) < 10_000
    geographic = _WGS84 if is_on_earth else systems.geographic(crs)
    view = RpcView(
        rpc_of(image),
        partial(systems.transform_xy, crs, geographic),
        partial(systems.transform_xy, geographic, crs),
        systems.metres_per_unit(crs),
        Terrain.level(0),
    )
    ellipsoidal = systems.with_heights(geographic, systems.ELLIPSOIDAL)
    if not datums_differ(crs, ellipsoidal):
        return view
    bounds = Bounds.around(
        *view.pixel_to_world(_corners(image), view.ground_guesses(view)[0]).T[:2]
    )
    if image.grid:
        bounds = systems.transform_bounds(image.grid.crs, crs, image.grid.bounds)
    size = max(bounds.right - bounds.left, bounds.top - bounds.bottom)
    grid = Grid.covering(bounds.padded(size / 8), size / _GEOID_CELLS)
    metres = convert_heights(crs, ellipsoidal, *grid.centres(), 0)
    return replace(view, undulation=Terrain(grid, metres / view.metres_per_unit))


def _corners(image: Image) -> np.ndarray:
    return np.column_stack(Bounds(0, 0, image.width, image.height).corners())


def _radius_m(crs: str) -> float:
    ellipsoid = systems.definition(systems.horizontal(crs)).ellipsoid
    assert ellipsoid is not None  # nosec B101
    return ellipsoid.semi_major_metre
