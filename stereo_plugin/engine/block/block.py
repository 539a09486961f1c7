"""A block: overlapping images with their cameras, in one CRS."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ..core.cameras import CameraSet
from ..core.grid import Bounds
from ..formats import crs as systems
from ..formats.heights import HeightRaster
from ..formats.images import Image
from ..geometry.ortho import CameraCentre, OrthoView, UnknownCamera
from ..geometry.terrain import Terrain
from ..geometry.views import Sensor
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
        return self.cameras.records[index].name if self.cameras else "RPC"

    def _photo(self, index: int, image: Image) -> Photo:
        cameras, crs = self.cameras, self.crs
        if self.imagery is Imagery.SATELLITE:
            return Photo(image, rpc_view(image, crs))
        if self.imagery is Imagery.FRAMES:
            assert cameras is not None  # nosec B101
            curved = self.options.earth_curvature
            return Photo(image, frame_view(cameras.records[index], cameras, crs, curved))
        assert image.grid is not None  # nosec B101
        sensor: Sensor = UnknownCamera()
        if cameras:
            sensor = CameraCentre(centre_of(cameras.records[index], cameras, crs))
        elif image.rpc:
            sensor = rpc_view(image, crs)
        there = partial(systems.transform_xy, crs, image.grid.crs)
        back = partial(systems.transform_xy, image.grid.crs, crs)
        view = OrthoView(
            image.grid, sensor, self.projection_surface or Terrain.level(0), there, back
        )
        return PhotoOnDem(image, view, self.dem) if self.dem else Photo(image, view)
