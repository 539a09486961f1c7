"""Opens what a job names, and gives each image its view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial, reduce
from pathlib import Path

import numpy as np

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import UserError
from ..core.cameras import RADIANS_PER, CameraSet
from ..core.grid import Bounds
from ..formats import crs as systems
from ..formats.cameras import CameraOptions, read_cameras
from ..formats.heights import open_heights
from ..formats.images import Image, list_images
from ..geometry.frame import Curvature, FrameView, rotation_from
from ..geometry.ortho import CameraCentre, OrthoView
from ..geometry.rpc import Rpc, RpcView
from ..geometry.terrain import Terrain
from ..geometry.views import Sensor
from .photos import OrthoDem, Photo, Photos

_WGS84 = "EPSG:4326"
_ROUGH_DEM_CELLS = 256


class Kind(str, Enum):
    ORTHOPHOTOS = "orthophotos"
    FRAMES = "frames"
    SATELLITE = "satellite"


@dataclass(frozen=True, eq=False)
class Survey:
    kind: Kind
    crs: str  # with the height datum, if that is known
    photos: list[Photo]
    cameras: CameraSet | None = None
    surface: Terrain | None = None  # roughly what the orthophotos lie on

    @property
    def height_scale(self) -> float:
        return height_scale(self.crs)

    def both(self, indices: tuple[int, int]) -> Photos:
        return self.photos[indices[0]], self.photos[indices[1]]


def source_files(job: SurveyJob) -> list[str]:
    named = [job.cameras, job.ortho_dem, job.interior, job.area, job.exclude, job.model]
    return list_images(job.images) + [source for source in named if source]


def absolute(source: str) -> str:
    """So that it means the same to a worker, or to whoever reads the record."""
    return str(Path(source).absolute()) if Path(source.partition("|")[0]).exists() else source


def open_survey(job: SurveyJob, images: Sequence[Image], kind: Kind) -> Survey:
    has_rpcs = not job.cameras and all(image.rpc for image in images)
    cameras = (
        None if has_rpcs else read_cameras(job.unpack(CameraOptions), images, kind is Kind.FRAMES)
    )
    crs = map_crs(job, images, kind, cameras)
    stated = cameras.crs if cameras and systems.vertical_datum(cameras.crs) else None
    crs = systems.with_heights(crs, job.height_crs or (stated if cameras else systems.ELLIPSOIDAL))
    if cameras is None:
        views = [_rpc_view(image, crs) for image in images]
        if kind is Kind.ORTHOPHOTOS:
            return _orthophotos(job, images, crs, views, ["RPC"] * len(images))
        photos = [Photo(image, view, "RPC") for image, view in zip(images, views, strict=True)]
        return Survey(kind, crs, photos)

    x, y, z = np.array([record.centre for record in cameras.records]).T
    centres = np.column_stack(
        [*systems.transform_xy(cameras.crs, crs, x, y), z / systems.metres_per_unit(crs)]
    )
    if kind is Kind.ORTHOPHOTOS:
        names = [record.name for record in cameras.records]
        return _orthophotos(job, images, crs, [CameraCentre(centre) for centre in centres], names)
    photos = []
    for image, record, centre in zip(images, cameras.records, centres, strict=True):
        assert record.angles is not None and record.interior is not None  # nosec B101
        rotation = rotation_from(*np.multiply(record.angles, RADIANS_PER[cameras.angle_unit]))
        curvature = _curvature(crs, centre)
        is_curved = job.earth_curvature or systems.is_stretched(curvature.map_to_ground)
        view = FrameView(centre, rotation, record.interior, curvature if is_curved else None)
        photos.append(Photo(image, view, record.name, centre))
    return Survey(kind, crs, photos, cameras)


def height_scale(crs: str) -> float:
    """Map units per height unit."""
    return systems.metres_per_height_unit(crs) / systems.metres_per_unit(crs)


def map_crs(job: SurveyJob, images: Sequence[Image], kind: Kind, cameras: CameraSet | None) -> str:
    grid = images[0].grid
    own = grid.crs if grid else ""
    given = cameras.crs if cameras else systems.parse_map_crs(job.crs) if job.crs else ""
    choices = {Kind.ORTHOPHOTOS: [own, given], Kind.FRAMES: [given, own], Kind.SATELLITE: [given]}
    for crs in choices[kind]:
        if systems.is_projected(crs):
            return systems.horizontal(crs)
    if kind is Kind.SATELLITE and not given:
        middle = np.array([images[0].width, images[0].height]) / 2
        rpc = _rpc(images[0])
        return systems.utm_at(*rpc.pixel_to_geographic(middle, rpc.ground_offset[2])[:2])
    if kind is Kind.ORTHOPHOTOS and grid and own:
        x, y = systems.transform_xy(own, _WGS84, *grid.bounds.corners())
        return systems.utm_at(x.mean(), y.mean())
    raise UserError(
        "no_crs",
        "Neither {image} nor its camera comes with a projected CRS. Give one with --crs, such as "
        "EPSG:25832.",
        image=images[0].source,
    )


def _orthophotos(
    job: SurveyJob, images: Sequence[Image], crs: str, sensors: Sequence[Sensor], names: list[str]
) -> Survey:
    grids = [image.grid for image in images if image.grid]
    dem = None
    if job.ortho_dem:
        covered = [systems.transform_bounds(grid.crs, crs, grid.bounds) for grid in grids]
        dem, surface = open_dem(absolute(job.ortho_dem), crs, reduce(Bounds.union, covered))
    else:
        assert job.ortho_height is not None  # nosec B101
        surface = Terrain.level(job.ortho_height * height_scale(crs))
    photos = []
    for image, grid, sensor, name in zip(images, grids, sensors, names, strict=True):
        there = partial(systems.transform_xy, crs, grid.crs)
        back = partial(systems.transform_xy, grid.crs, crs)
        centre = sensor.centre if isinstance(sensor, CameraCentre) else None
        photos.append(
            Photo(image, OrthoView(grid, sensor, surface, there, back), name, centre, dem)
        )
    return Survey(Kind.ORTHOPHOTOS, crs, photos, surface=surface)


def open_dem(source: str, crs: str, bounds: Bounds) -> tuple[OrthoDem, Terrain]:
    raster = open_heights(source)
    left, bottom, right, top = bounds
    under = raster.grid.window_of(systems.transform_bounds(crs, raster.grid.crs, bounds))
    cell_size = ((right - left) * (top - bottom) / (under.width * under.height)) ** 0.5
    dem = OrthoDem(raster, crs, height_scale(crs), cell_size)
    rough = dem.terrain(bounds, max(right - left, top - bottom) / _ROUGH_DEM_CELLS)
    if np.isnan(rough.heights).all():
        raise UserError(
            "wrong_dem",
            "{file} has no heights under the orthophotos. Choose the DEM that they were projected "
            "on, and check its CRS.",
            file=source,
        )
    return dem, rough


def _rpc(image: Image) -> Rpc:
    try:
        return Rpc.from_metadata(image.rpc or {})
    except (LookupError, ValueError) as error:
        raise UserError(
            "bad_rpc",
            "The RPCs of {image} are incomplete. Copy the image and its sidecar files again.",
            image=image.source,
        ) from error


def _rpc_view(image: Image, crs: str) -> RpcView:
    ellipsoid = systems.definition(crs).ellipsoid
    is_on_earth = ellipsoid is not None and abs(ellipsoid.semi_major_metre - 6_378_000) < 10_000
    geographic = _WGS84 if is_on_earth else systems.geographic(crs)
    return RpcView(
        _rpc(image),
        partial(systems.transform_xy, crs, geographic),
        partial(systems.transform_xy, geographic, crs),
        systems.metres_per_unit(crs),
    )


def _curvature(crs: str, centre: np.ndarray) -> Curvature:
    definition = systems.definition(systems.horizontal(crs))
    assert definition.ellipsoid is not None  # nosec B101
    radius = definition.ellipsoid.semi_major_metre / systems.metres_per_unit(crs)
    return Curvature(radius, systems.map_to_ground(crs, *centre[:2]))
