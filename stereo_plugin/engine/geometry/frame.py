"""Frame cameras: a pinhole with Brown's lens distortion."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.cameras import CameraRecord, Interior
from .terrain import along_ray
from .views import STEEPEST_SLOPE, View, invert, slope_of, times

# The errors of direct georeferencing. Mostly their ratio counts: it decides what gives way.
_POSITION_PRIOR_M = 1.0
_ANGLE_PRIOR = np.radians(0.5)


@dataclass(frozen=True, eq=False)
class Curvature:
    """The body under a camera: its radius in map units, and how the projection stretches it."""

    radius: float
    map_to_ground: np.ndarray  # 2 x 2, symmetric


@dataclass(frozen=True, eq=False)
class FrameView(View):
    centre: np.ndarray
    rotation: np.ndarray  # camera axes to map axes
    interior: Interior
    curvature: Curvature | None = None

    @property
    def position(self) -> np.ndarray:
        return self.centre

    @property
    def optical_axis(self) -> np.ndarray:
        return self.rotation[:, 2]

    def priors(self, metre: float) -> np.ndarray:
        """A shift, and a rotation vector in map axes."""
        return np.repeat([_POSITION_PRIOR_M * metre, _ANGLE_PRIOR], 3)

    @property
    def lens(self) -> Hashable:
        return self.interior.focal_px, self.interior.distortion

    @property
    def lens_priors(self) -> np.ndarray:
        """The focal length and the principal point in focal lengths; k1, k2, p1 and p2."""
        return np.array([0.005, 0.003, 0.003, 0.05, 0.05, 0.002, 0.002])

    def corrected(self, corrections: np.ndarray) -> FrameView:
        shift, turn, pinhole, distortion = np.split(corrections, [3, 6, 9])
        old = self.interior
        focal, cx, cy = ((old.focal_px, old.cx_px, old.cy_px) + pinhole * old.focal_px).tolist()
        terms = tuple((old.distortion + np.append(distortion, 0)).tolist())
        rotation = Rotation.from_rotvec(turn).as_matrix() @ self.rotation
        interior = Interior(focal, cx, cy, old.aspect, terms)
        return FrameView(self.centre + shift, rotation, interior, self.curvature)

    def camera_record(self, name: str, metre: float) -> CameraRecord:
        angles = Rotation.from_matrix(self.rotation).as_euler("XYZ", degrees=True)
        centre = self.centre / (1, 1, metre)
        return CameraRecord(name, tuple(centre.tolist()), tuple(angles.tolist()), self.interior)

    def looks_down(self, pixels: np.ndarray) -> np.ndarray:
        below = self.pixel_to_world(pixels, self.centre[2] - 1)
        return np.linalg.norm(below[..., :2] - self.centre[:2], axis=-1) < STEEPEST_SLOPE

    def world_to_pixel(self, points: np.ndarray) -> np.ndarray:
        return self._distort(self._ideal(points)) * self._focal + self._principal

    def pixel_to_world(self, pixels: np.ndarray, height: np.ndarray | float) -> np.ndarray:
        ideal = recorded = (pixels - self._principal) / self._focal
        if any(self.interior.distortion):
            ideal = invert(self._distort, recorded, recorded, 1e-8)
        x, y = np.moveaxis(ideal, -1, 0)
        direction = np.stack([x, -y, -np.ones_like(x)], axis=-1) @ self.rotation.T
        descent = np.where(direction[..., 2:] < 0, direction[..., 2:], np.nan)
        points = along_ray(self.centre, direction[..., :2] / descent, height - self.centre[2])
        return invert(self._ideal, ideal, points, 1e-4) if self.curvature else points

    def ray_slope(self, points: np.ndarray) -> np.ndarray:
        if self.curvature:
            return slope_of(self._ideal, points)
        return slope_towards(self.centre, points)

    def _ideal(self, points: np.ndarray) -> np.ndarray:
        """Right and down from the optical axis, in focal lengths, before distortion."""
        offsets = points - self.centre
        if self.curvature:
            radius, level = (
                self.curvature.radius,
                times(offsets[..., :2], self.curvature.map_to_ground),
            )
            offsets[..., :2] = level * (1 + points[..., 2:] / radius)
            offsets[..., 2] -= (offsets[..., :2] ** 2).sum(axis=-1) / (2 * radius)
        camera = times(offsets, self.rotation)
        depth = np.where(camera[..., 2:] < 0, -camera[..., 2:], np.nan)
        return camera[..., :2] * (1, -1) / depth

    def _distort(self, ideal: np.ndarray) -> np.ndarray:
        if not any(self.interior.distortion):
            return ideal
        k1, k2, p1, p2, k3 = self.interior.distortion
        x, y = np.moveaxis(ideal, -1, 0)
        r2 = x * x + y * y
        trusted = np.minimum(r2, self._fold)
        radial = 1 + trusted * (k1 + trusted * (k2 + trusted * k3))
        return np.stack(
            [
                x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
            ],
            axis=-1,
        )

    @cached_property
    def _fold(self) -> float:
        """The squared radius past which the polynomial would bend far ground into the image."""
        k1, k2, _, _, k3 = self.interior.distortion
        roots = np.roots([7 * k3, 5 * k2, 3 * k1, 1])
        return float(roots[np.isreal(roots) & (roots.real > 0)].real.min(initial=np.inf))

    @property
    def _focal(self) -> np.ndarray:
        return self.interior.focal_px * np.array([1, self.interior.aspect])

    @property
    def _principal(self) -> np.ndarray:
        return np.array([self.interior.cx_px, self.interior.cy_px])


def slope_towards(centre: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The slopes of the rays from `points` up to `centre`; NaN for points that are not below it."""
    offsets = centre - points
    return offsets[..., :2] / np.where(offsets[..., 2:] > 0, offsets[..., 2:], np.nan)


def rotation_from(omega: float, phi: float, kappa: float) -> np.ndarray:
    """Rx(omega) Ry(phi) Rz(kappa), of angles in radians."""
    (so, sp, sk), (co, cp, ck) = np.sin([omega, phi, kappa]), np.cos([omega, phi, kappa])
    about_x = np.array([[1, 0, 0], [0, co, -so], [0, so, co]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    about_z = np.array([[ck, -sk, 0], [sk, ck, 0], [0, 0, 1]])
    return about_x @ about_y @ about_z
