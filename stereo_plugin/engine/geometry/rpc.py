"""Satellite cameras, given as rational polynomial coefficients (RPC00B)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..core.cameras import CameraRecord
from .terrain import Terrain
from .views import Pointing, View, at_height, invert, slope_of

Reprojection = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_OFFSET_PRIOR_PX = 10.0
_POLYNOMIALS = ("SAMP_NUM", "LINE_NUM", "SAMP_DEN", "LINE_DEN")


@dataclass(frozen=True, eq=False)
class Rpc:
    ground_offset: np.ndarray  # longitude, latitude, metres
    ground_scale: np.ndarray
    pixel_offset: np.ndarray  # col, row
    pixel_scale: np.ndarray
    coefficients: np.ndarray  # (4, 20), in the order of _POLYNOMIALS

    @classmethod
    def from_metadata(cls, items: Mapping[str, str]) -> Rpc:
        """From GDAL's RPC domain. Raises KeyError or ValueError if that is incomplete."""

        def values(suffix: str, *axes: str) -> np.ndarray:
            # Some sidecars follow a number with its unit.
            return np.array([float(items[f"{axis}_{suffix}"].split()[0]) for axis in axes])

        ground, pixel = ("LONG", "LAT", "HEIGHT"), ("SAMP", "LINE")
        rows = [items[f"{name}_COEFF"].split() for name in _POLYNOMIALS]
        coefficients = np.array(rows, np.float64).reshape(4, 20)
        scales = values("SCALE", *ground), values("SCALE", *pixel)
        if not (np.concatenate(scales).all() and coefficients.any(axis=1).all()):
            raise ValueError("a scale or a whole polynomial is zero")
        return cls(
            values("OFF", *ground), scales[0], values("OFF", *pixel), scales[1], coefficients
        )

    def geographic_to_pixel(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self.ground_offset
        offsets[..., 0] -= 360 * np.round(offsets[..., 0] / 360)
        x, y, z = np.moveaxis(offsets / self.ground_scale, -1, 0)
        xx, yy, zz = x * x, y * y, z * z
        quadratic = [np.ones_like(x), x, y, z, x * y, x * z, y * z, xx, yy, zz]
        cubic = [x * y * z, xx * x, x * yy, x * zz, xx * y, yy * y, y * zz, xx * z, yy * z, zz * z]
        sums = np.moveaxis(np.tensordot(self.coefficients, quadratic + cubic, 1), 0, -1)
        return sums[..., :2] / sums[..., 2:] * self.pixel_scale + self.pixel_offset

    def pixel_to_geographic(self, pixels: np.ndarray, metres: np.ndarray | float) -> np.ndarray:
        start = at_height(np.broadcast_to(self.ground_offset[:2], pixels.shape), metres)
        return invert(self.geographic_to_pixel, pixels, start, 1e-9)


@dataclass(frozen=True, eq=False)
class RpcView(View):
    rpc: Rpc
    map_to_geographic: Reprojection
    geographic_to_map: Reprojection
    metres_per_unit: float
    undulation: Terrain  # the height of the map's datum above the RPCs' ellipsoid
    pixel_offset: tuple[float, float] = (0.0, 0.0)  # added to what the RPCs give

    @property
    def pointing(self) -> Pointing:
        """A satellite's error is a large, harmless shift. The pairs of a triplet stay together."""
        return Pointing(largest_y_parallax_px=40.0, left_share=0.0)

    def priors(self, metre: float) -> np.ndarray:
        return np.full(2, _OFFSET_PRIOR_PX)

    def corrected(self, corrections: np.ndarray) -> RpcView:
        return replace(self, pixel_offset=tuple((self.pixel_offset + corrections).tolist()))

    def camera_record(self, name: str, metre: float) -> CameraRecord:
        return CameraRecord(name, None, pixel_offset=self.pixel_offset)

    def place(self, middle: np.ndarray) -> np.ndarray:
        return self.pixel_to_world(middle, self.ground_guesses(self)[0])

    def has_base_with(self, other: View, least: float) -> bool:
        point = self.place(self.rpc.pixel_offset)
        return bool(np.linalg.norm(self.ray_slope(point) - other.ray_slope(point)) > 0)

    def ground_guesses(self, other: View) -> list[float]:
        return [float(self.rpc.ground_offset[2] / self.metres_per_unit)]

    def world_to_pixel(self, points: np.ndarray) -> np.ndarray:
        place = self.map_to_geographic(points[..., 0], points[..., 1])
        metres = (points[..., 2] + self.undulation.height_at(points)) * self.metres_per_unit
        return self.rpc.geographic_to_pixel(np.stack([*place, metres], axis=-1)) + self.pixel_offset

    def pixel_to_world(self, pixels: np.ndarray, height: np.ndarray | float) -> np.ndarray:
        pixels, undulation = pixels - self.pixel_offset, np.nanmean(self.undulation.heights)
        # A geoid slopes so little that one refinement is exact.
        for _ in range(1 if self.undulation.is_level else 2):
            place = self.rpc.pixel_to_geographic(
                pixels, (height + undulation) * self.metres_per_unit
            )
            xy = np.stack(self.geographic_to_map(place[..., 0], place[..., 1]), -1)
            undulation = self.undulation.height_at(xy)
        return at_height(xy, height)

    def ray_slope(self, points: np.ndarray) -> np.ndarray:
        return slope_of(self.world_to_pixel, points)
