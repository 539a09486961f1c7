"""Orthophotos, which show each point where its ray meets the surface they were projected on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.cameras import CameraRecord
from ..core.grid import Grid
from .frame import slope_towards
from .rpc import Reprojection, RpcView
from .terrain import Terrain, along_ray
from .views import Pointing, Sensor, View

_CENTRE_PRIOR_M = 10.0
_SHIFT_PRIOR_PX = 3.0


@dataclass(frozen=True, eq=False)
class CameraCentre(Sensor):
    """All that an orthophoto needs of a frame camera."""

    centre: np.ndarray

    @property
    def position(self) -> np.ndarray:
        return self.centre

    def ray_slope(self, points: np.ndarray) -> np.ndarray:
        return slope_towards(self.centre, points)

    def priors(self, metre: float) -> np.ndarray:
        return np.full(3, _CENTRE_PRIOR_M * metre)

    def corrected(self, corrections: np.ndarray) -> CameraCentre:
        return CameraCentre(self.centre + corrections)

    def camera_record(self, name: str, metre: float) -> CameraRecord:
        return CameraRecord(name, tuple((self.centre / (1, 1, metre)).tolist()))


@dataclass(frozen=True, eq=False)
class RpcRays(Sensor):
    """All that an orthophoto needs of a satellite. A pointing error does not turn its rays."""

    view: RpcView

    @property
    def pointing(self) -> Pointing:
        return self.view.pointing

    def ray_slope(self, points: np.ndarray) -> np.ndarray:
        return self.view.ray_slope(points)


class UnknownCamera(Sensor):
    """Vertical rays, which leave an orthophoto as it lies on the map."""

    def ray_slope(self, points: np.ndarray) -> np.ndarray:
        return np.zeros_like(points[..., :2])


@dataclass(frozen=True, eq=False)
class OrthoView(View):
    grid: Grid
    sensor: Sensor
    surface: Terrain
    map_to_grid: Reprojection  # from the survey's CRS to the image's
    grid_to_map: Reprojection
    pixel_offset: tuple[float, float] = (0.0, 0.0)  # added to what the georeference gives

    @property
    def pointing(self) -> Pointing:
        return self.sensor.pointing

    @property
    def position(self) -> np.ndarray:
        return self.sensor.position

    def priors(self, metre: float) -> np.ndarray:
        """A shift on the map, which wrong angles left in the orthophoto; then the sensor's."""
        return np.append([_SHIFT_PRIOR_PX] * 2, self.sensor.priors(metre))

    def corrected(self, corrections: np.ndarray) -> OrthoView:
        offset = tuple((self.pixel_offset + corrections[:2]).tolist())
        return replace(self, pixel_offset=offset, sensor=self.sensor.corrected(corrections[2:]))

    def camera_record(self, name: str, metre: float) -> CameraRecord:
        return replace(self.sensor.camera_record(name, metre), pixel_offset=self.pixel_offset)

    def place(self, middle: np.ndarray) -> np.ndarray:
        return self.pixel_to_ground(middle, self.surface)

    def world_to_pixel(self, points: np.ndarray) -> np.ndarray:
        shown = self.surface.meet(points, self.ray_slope(points))
        return np.where(self.surface.covers(shown)[..., None], self.map_to_pixel(shown), np.nan)

    def pixel_to_world(self, pixels: np.ndarray, height: np.ndarray | float) -> np.ndarray:
        shown = self.pixel_to_ground(pixels, self.surface)
        return along_ray(shown, self.ray_slope(shown), height - shown[..., 2])

    def ray_slope(self, points: np.ndarray) -> np.ndarray:
        return self.sensor.ray_slope(points)

    def pixel_to_ground(self, pixels: np.ndarray, ground: Terrain) -> np.ndarray:
        """An orthophoto lies on its own surface, whatever else is known of the ground."""
        return self.surface.drape(self.pixel_to_map(pixels))

    def gsd_at(self, point: np.ndarray) -> float:
        first, across, down = self.pixel_to_map(np.array([[0, 0], [1, 0], [0, 1]]))
        return float(abs(np.linalg.det([across - first, down - first])) ** 0.5)

    def pixel_to_map(self, pixels: np.ndarray) -> np.ndarray:
        place = self.grid.pixel_to_world(*np.moveaxis(pixels - self.pixel_offset, -1, 0))
        return np.stack(self.grid_to_map(*place), axis=-1)

    def map_to_pixel(self, xy: np.ndarray) -> np.ndarray:
        place = self.map_to_grid(xy[..., 0], xy[..., 1])
        return np.stack(self.grid.world_to_pixel(*place), axis=-1) + self.pixel_offset
