"""Photographs a town with a pinhole camera, in sunlight."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from .materials import paint
from .shapes import outlines, split_quads
from .town import LasClass, Town
from .zbuffer import rasterise, shadow_share, transformed

SUPERSAMPLING = 2


@dataclass(frozen=True)
class Pinhole:
    """Pixel (col, row), centres at integers, looks along `rotation (col - cx, cy - row, -f)`."""

    centre: np.ndarray
    rotation: np.ndarray
    focal: float
    cx: float
    cy: float
    shape: tuple[int, int]

    def project(self, points: np.ndarray) -> np.ndarray:
        """Points [..., 3] as (column, row, 1 / depth)."""
        x, y, z = np.moveaxis(transformed(points - self.centre, self.rotation.T), -1, 0)
        return np.stack([self.cx - self.focal * x / z, self.cy + self.focal * y / z, -1 / z], -1)

    def scaled(self, factor: float) -> "Pinhole":
        """The same view with `factor` times as many rows and columns."""
        cx, cy = ((value + 0.5) * factor - 0.5 for value in (self.cx, self.cy))
        shape = math.ceil(self.shape[0] * factor), math.ceil(self.shape[1] * factor)
        return replace(self, focal=self.focal * factor, cx=cx, cy=cy, shape=shape)

    def visible_points(self, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point [H, W, 3] and the triangle [H, W] that each pixel sees."""
        nearness, faces = rasterise(self.project(triangles), self.shape)
        rays = self.rotation @ np.array([[1, 0, -self.cx], [0, -1, self.cy], [0, 0, -self.focal]])
        return _points(nearness, self.centre, rays / self.focal), faces


@dataclass(frozen=True)
class Sun:
    azimuth: float = 150.0  # degrees clockwise from north
    elevation: float = 48.0
    shadow: float = 0.3  # the brightness of open ground in shadow, as a share of that in the sun

    @property
    def axes(self) -> np.ndarray:
        """Two unit vectors across the sunlight, then the one towards the sun."""
        azimuth, elevation = np.radians([self.azimuth, self.elevation])
        level = np.cos(elevation)
        towards = np.array([np.sin(azimuth) * level, np.cos(azimuth) * level, np.sin(elevation)])
        side = np.array([np.cos(azimuth), -np.sin(azimuth), 0])
        return np.array([side, np.cross(towards, side), towards])


def photograph(
    town: Town, camera: Pinhole, sun: Sun, exposure: int, albedo: np.ndarray
) -> np.ndarray:
    """Linear brightness [bands, H, W], given each material's `albedo` [bands, materials].

    Moving cars and ripples depend on the number of the `exposure`.
    """
    triangles = town.mesh.during(exposure)
    points, faces = camera.scaled(SUPERSAMPLING).visible_points(triangles)
    materials = town.mesh.materials[faces]
    _mark_ground(town, points, materials)
    axes, pixel = _texture_axes(town), town.pixel * 0.7
    brightness = paint(
        points, faces, axes, materials, town.materials, town.textures, pixel, exposure
    )
    brightness *= _illumination(town, triangles, points, faces, sun)
    if town.waves:
        water = materials == town.waves.material
        brightness[water] *= town.waves.brightness(points[water])
    veil: np.ndarray | float = 0.0
    if town.cloud:
        shade = town.cloud.along(points, sun.axes[2])[0]
        opacity, glow = town.cloud.along(points, camera.centre - points)
        brightness *= (1 - 0.6 * shade) * (1 - opacity)
        veil = (opacity * glow).astype(np.float32)
    bands = (band.astype(np.float32)[materials] * brightness + veil for band in albedo)
    return np.stack([binned(band) for band in bands])


def binned(samples: np.ndarray) -> np.ndarray:
    """The mean of each pixel's samples."""
    step = SUPERSAMPLING
    return np.mean([samples[i::step, j::step] for i in range(step) for j in range(step)], 0)


def _illumination(
    town: Town, triangles: np.ndarray, points: np.ndarray, faces: np.ndarray, sun: Sun
) -> np.ndarray:
    normals, cell = town.mesh.normals, town.pixel
    from_above = np.diag([1 / max(6 * cell, 0.5)] * 2 + [1.0])
    enclosed = shadow_share(triangles, points, from_above, bias=0.0, ramp=9.0, blur=3.0)
    # Sinking each surface a little keeps it from shadowing itself.
    sunk = triangles - 1.5 * cell * normals[:, None]
    shaded = shadow_share(sunk, points, sun.axes / cell, bias=0.5, ramp=1.0)
    towards = sun.axes[2]
    direct = (1 - sun.shadow) * np.maximum(normals @ towards, 0) / max(towards[2], 0.6)
    diffuse = sun.shadow * (0.85 + 0.15 * normals[:, 2])
    direct, diffuse = direct.astype(np.float32)[faces], diffuse.astype(np.float32)[faces]
    return direct * (1 - shaded) + diffuse * (1 - 0.6 * enclosed)


def _texture_axes(town: Town) -> np.ndarray:
    """Per triangle, u runs level and v up the slope; on level faces the material decides."""
    mesh = town.mesh
    normals = np.where((mesh.kinds == LasClass.GROUND)[:, None], [0.0, 0.0, 1.0], mesh.normals)
    angles = np.where(
        mesh.kinds == LasClass.GROUND, town.heading, town.materials["angle"][mesh.materials]
    )
    angles = np.where(normals[:, 2] > 0.9999, angles, np.arctan2(normals[:, 0], -normals[:, 1]))
    u = np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], 1)
    return np.stack([u, np.cross(normals, u)], 1)


def _mark_ground(town: Town, points: np.ndarray, materials: np.ndarray) -> None:
    """Replaces the terrain's material with that of the marking on it."""
    ground = materials == 0
    if not ground.any():
        return
    cell = town.pixel / SUPERSAMPLING
    columns, rows = (np.rint(points[..., axis][ground] / cell).astype(np.intp) for axis in (0, 1))
    left, top = columns.min(), rows.min()
    plots, paints = zip(*town.markings, strict=True)
    quads = outlines(np.array(plots), np.arange(len(plots))) / cell - [left, top, 0]
    _, faces = rasterise(split_quads(quads), (rows.max() - top + 1, columns.max() - left + 1))
    materials[ground] = np.append(np.repeat(paints, 2), 0)[faces[rows - top, columns - left]]


@njit(cache=True, nogil=True)
def _points(nearness: np.ndarray, centre: np.ndarray, rays: np.ndarray) -> np.ndarray:
    points = np.empty((*nearness.shape, 3), np.float32)
    for row in range(nearness.shape[0]):
        for column in range(nearness.shape[1]):
            depth = 1 / nearness[row, column]
            for axis in range(3):
                ray = rays[axis, 0] * column + rays[axis, 1] * row + rays[axis, 2]
                points[row, column, axis] = centre[axis] + depth * ray
    return points
