"""A block: overlapping images with their cameras, in one CRS."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ...protocol.messages import Message
from ..core.cameras import CameraRecord, CameraSet
from ..core.grid import Bounds
from ..formats import crs as systems
from ..formats.heights import HeightRaster
from ..formats.images import Image
from ..geometry.ortho import CameraCentre, OrthoView, RpcRays, UnknownCamera
from ..geometry.terrain import Terrain
from ..geometry.views import Sensor, View
from .area import AreaOfInterest
from .options import BlockOptions, Imagery
from .ortho_dem import HeightArray, OrthoDem
from .photos import Photo, PhotoOnDem, Photos
from .sensors import centre_of, frame_view, rpc_view

Indices = tuple[int, int]  # of two images in their block


@dataclass(frozen=True, eq=False)
class Block:
    """The sensor models follow from the fields, so other cameras make another block."""

    imagery: Imagery
    images: list[Image]
    crs: str  # with the height datum, if that is known
    options: BlockOptions
    cameras: CameraSet | None  # None for RPCs, and for cameras that are yet to be found
    ortho_dem: HeightRaster | HeightArray | None = None
    left_out: tuple[tuple[str, Message], ...] = ()  # the sources of other images, and why

    @property
    def height_scale(self) -> float:
        return systems.height_scale(self.crs)

    @property
    def has_cameras(self) -> bool:
        return bool(self.cameras) or all(image.rpc for image in self.images)

    @property
    def calibration(self) -> dict[str, Any] | None:
        """The record of the reference that the cameras or the DEM were fitted to, if any."""
        dem_record = self.ortho_dem.record if self.ortho_dem else None
        records = [self.cameras and self.cameras.record, dem_record]
        fits = [record["calibration"] for record in records if record and "calibration" in record]
        return max(fits, key=lambda fit: "blocks" in fit, default=None)

    @property
    def left_out_record(self) -> list[dict[str, Any]]:
        return [{"image": source, "reason": why} for source, why in self.left_out]

    @property
    def is_height_checked(self) -> bool:
        """Whether the cameras were fitted to ground control or to a reference surface."""
        record = (self.cameras and self.cameras.record) or {}
        return "calibration" in record or "control" in record

    @cached_property
    def dem(self) -> OrthoDem | None:
        if self.ortho_dem is None:
            return None
        grids = [image.grid for image in self.images if image.grid]
        covered = [systems.transform_bounds(grid.crs, self.crs, grid.bounds) for grid in grids]
        return OrthoDem.under(reduce(Bounds.union, covered), self.crs, self.ortho_dem)

    @cached_property
    def projection_surface(self) -> Terrain | None:
        """Roughly what the orthophotos lie on."""
        if self.dem:
            return self.dem.rough(self.options.ortho_dem)
        height = self.options.ortho_height
        return None if height is None else Terrain.level(height * self.height_scale)

    @cached_property
    def photos(self) -> list[Photo]:
        return [self._photo(index, image) for index, image in enumerate(self.images)]

    @cached_property
    def area(self) -> AreaOfInterest:
        middles = np.array([photo.place[:2] for photo in self.photos])
        return AreaOfInterest.of(self.options, self.crs, Bounds.around(*middles.T))

    def both(self, indices: Indices) -> Photos:
        return self.photos[indices[0]], self.photos[indices[1]]

    def camera_name(self, index: int) -> str:
        record = self.cameras.records[index] if self.cameras else None
        if record is None or record.centre is None:
            return "RPC"
        return self.images[index].name if record.name == self.images[index].source else record.name

    def with_views(self, views: Sequence[View], record: dict[str, Any] | None = None) -> Block:
        """The same images with other sensor models, and the `record` of what those came from."""
        metre = 1 / systems.metres_per_unit(self.crs)
        records = [
            view.camera_record(image.source, metre)
            for view, image in zip(views, self.images, strict=True)
        ]
        record = ((self.cameras and self.cameras.record) or {}) | (record or {}) or None
        return replace(
            self,
            cameras=CameraSet(
                records, self.crs, "degrees", True, record, self.options.earth_curvature
            ),
        )

    def without(self, reasons: Mapping[int, Message]) -> Block:
        """Less some images, each with the reason that it is left out."""
        kept = [index for index in range(len(self.images)) if index not in reasons]
        cameras = self.cameras and replace(
            self.cameras, records=[self.cameras.records[index] for index in kept]
        )
        dropped = [(self.images[index].source, why) for index, why in reasons.items()]
        images, left_out = [self.images[index] for index in kept], (*self.left_out, *dropped)
        return replace(self, images=images, cameras=cameras, left_out=left_out)

    def _photo(self, index: int, image: Image) -> Photo:
        cameras, crs = self.cameras, self.crs
        record = cameras.records[index] if cameras else CameraRecord(image.name, None)
        offset = record.pixel_offset or (0.0, 0.0)
        if self.imagery is Imagery.FRAMES:
            assert cameras is not None  # nosec B101
            return Photo(image, frame_view(record, cameras, crs, self.options.earth_curvature))
        # Offsets that were fitted to the ground already hold the step to its height datum.
        rpc_crs = systems.horizontal(crs) if self.is_height_checked else crs
        if self.imagery is Imagery.SATELLITE:
            return Photo(image, replace(rpc_view(image, rpc_crs), pixel_offset=offset))
        assert image.grid is not None  # nosec B101
        sensor: Sensor = UnknownCamera()
        if cameras and record.centre:
            sensor = CameraCentre(centre_of(record, cameras, crs))
        elif image.rpc:
            sensor = RpcRays(rpc_view(image, systems.horizontal(crs)))
        there = partial(systems.transform_xy, crs, image.grid.crs)
        back = partial(systems.transform_xy, image.grid.crs, crs)
        surface = self.projection_surface or Terrain.level(0)
        view = OrthoView(image.grid, sensor, surface, there, back, offset)
        return PhotoOnDem(image, view, self.dem) if self.dem else Photo(image, view)
