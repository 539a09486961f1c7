"""Rectified grey pairs with exact disparities, for training the matcher."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import zoom

from .clutter import Clutter, arrange_clutter
from .materials import log_uniform, paint, texture_bank
from .planner import Relief, plan_town
from .render import SUPERSAMPLING, Pinhole, Sun, binned, photograph
from .town import Town
from .zbuffer import rasterise, shadow_share, transformed

_SPANS = 15.0, 110.0  # of the disparities in one pair, in pixels


@dataclass(frozen=True)
class StereoPair:
    """Arrays [2, H, W] for the left and the right view.

    `x_right = x_left - disparity[0]` and `x_left = x_right + disparity[1]`, at every pixel's
    centre; `visible` says whether the other view sees that point too. Images are in 0..1.
    """

    images: np.ndarray
    disparity: np.ndarray
    visible: np.ndarray


def aerial_pair(
    seed: int, shape: tuple[int, int] = (384, 512), textures: Sequence[np.ndarray] = ()
) -> StereoPair:
    """A town from above, with a ground pixel of 3 to 30 cm. `textures` are grey photographs."""
    rng = np.random.default_rng([1, seed])
    pixel = log_uniform(rng, 0.03, 0.3)
    mountainous = rng.random() < 0.12
    relief = Relief(*rng.uniform(0, 0.3 if mountainous else 0.05, 2))
    town = plan_town(int(rng.integers(2**32)), max(shape) * pixel + 45, pixel, relief, textures)
    cameras = _aim(rng, town, shape)

    sun = Sun(rng.uniform(0, 360), rng.uniform(20, 65), log_uniform(rng, 0.07, 0.6))
    later = sun
    if rng.random() < 0.4:
        turn = rng.choice([-1, 1]) * rng.uniform(12, 75)
        elevation = np.clip(sun.elevation + rng.normal(0, 10), 18, 68)
        later = Sun(sun.azimuth + turn, elevation, min(sun.shadow * log_uniform(rng, 0.6, 1.8), 1))
    response = np.exp(rng.normal(0, rng.uniform(0, 0.3), len(town.materials)))
    albedo = (town.materials[rng.choice(["red", "green", "blue"])] * response)[None]
    images = [photograph(town, cameras[i], s, i, albedo)[0] for i, s in enumerate((sun, later))]

    left, right = cameras
    base = right.centre[0] - left.centre[0]
    views = [rasterise(c.project(town.mesh.during(i)), shape) for i, c in enumerate(cameras)]
    nearness, faces = map(np.stack, zip(*views, strict=True))
    disparity = left.focal * base * nearness + left.cx - right.cx
    visible = visible_pixels(disparity, faces) & (town.mesh.parities[faces] < 0)
    return StereoPair(_tone_mapped(rng, images), disparity.astype(np.float32), visible)


def clutter_pair(
    seed: int, shape: tuple[int, int] = (384, 512), textures: Sequence[np.ndarray] = ()
) -> StereoPair:
    """Layered objects in a room or a street. `textures` are grey photographs."""
    rng = np.random.default_rng([2, seed])
    bank = texture_bank(rng, textures)
    scene = arrange_clutter(rng, shape, rng.uniform(*_SPANS), len(bank))
    lamp = _Lamp.random(rng, scene)
    lamps = [lamp, lamp.moved(rng) if rng.random() < 0.25 else lamp]
    images, views = [], []
    for side, lamp in zip((0.5, -0.5), lamps, strict=True):
        screen = transformed(scene.triangles, np.array([[1, 0, side], [0, 1, 0], [0, 0, 1]]))
        views.append(rasterise(screen, shape))
        points, faces = _visible_samples(screen, shape, side)
        surfaces = scene.surfaces[faces]
        image = paint(points, surfaces, scene.texture_axes, surfaces, scene.materials, bank, 0.7, 0)
        image *= scene.materials["green"].astype(np.float32)[surfaces]
        images.append(binned(lamp.shine(scene, image, points, surfaces, side)))
        if lamps[0] is not lamps[1]:
            field = np.exp(rng.normal(0, 0.15, (3, 4)))
            images[-1] *= zoom(field, np.divide(shape, field.shape), order=1)
    disparity, faces = map(np.stack, zip(*views, strict=True))
    visible = visible_pixels(disparity, faces)
    return StereoPair(_tone_mapped(rng, images), disparity.astype(np.float32), visible)


def _aim(rng: np.random.Generator, town: Town, shape: tuple[int, int]) -> list[Pinhole]:
    """Two rectified cameras that look aslant at a part of the town that is not level."""
    height = max(town.pixel * rng.uniform(4000, 15000), 300)
    lean = rng.normal(0, 0.17, 2).clip(-0.4, 0.4)
    focal = height / town.pixel

    def camera(target: np.ndarray, east: float, shift: float) -> Pinhole:
        x, y = lean * height + [east, 0]
        cx, cy = (shape[1] - 1) / 2 + x / town.pixel + shift, (shape[0] - 1) / 2 - y / town.pixel
        return Pinhole(target + np.array([x, y, height]), np.eye(3), focal, cx, cy, shape)

    def heights(cameras: list[Pinhole]) -> np.ndarray:
        return np.stack(
            [c.scaled(1 / 8).visible_points(town.mesh.triangles)[0][..., 2] for c in cameras]
        )

    for attempt in range(12):
        target = np.append(rng.uniform(-14, 14, 2), town.terrain[..., 2].mean() + 5)
        seen = heights([camera(target, 0, 0)])
        if seen.std() < 2 and attempt < 5:
            continue
        relief = max(float(np.ptp(seen)), 1) / town.pixel
        ratio = np.clip(rng.uniform(*_SPANS) / relief, 0.1, 0.5)
        ratio = min(ratio, _SPANS[1] / relief)  # a tower in a close view needs a shorter base
        shift = ratio * (target[2] - seen.min()) / town.pixel / 2  # the ground gets disparity 0
        cameras = [camera(target, side * ratio * height / 2, -side * shift) for side in (-1, 1)]
        if _SPANS[0] <= ratio * np.ptp(heights(cameras)) / town.pixel <= 1.05 * _SPANS[1]:
            break
    return cameras


@dataclass(frozen=True)
class _Lamp:
    """The light in a close-range scene. Arrays have one value per surface."""

    direction: np.ndarray  # how far a shadow falls per pixel of disparity
    shadow: float
    softness: float
    gains: np.ndarray
    gloss: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, scene: Clutter) -> "_Lamp":
        count = len(scene.materials)
        gloss = rng.uniform(0.1, 0.7, count) * (rng.random(count) < 0.15)
        softness = log_uniform(rng, 0.4, 4)
        return cls(rng.normal(0, 0.8, 2), rng.uniform(0, 0.75), softness, np.ones(count), gloss)

    def moved(self, rng: np.random.Generator) -> "_Lamp":
        gains = np.exp(rng.normal(0, 0.2, len(self.gains)))
        return replace(self, direction=rng.normal(0, 0.8, 2), gains=gains)

    def shine(
        self,
        scene: Clutter,
        albedo: np.ndarray,
        points: np.ndarray,
        surfaces: np.ndarray,
        side: float,
    ) -> np.ndarray:
        # Any more slant, and the light would graze the floor or a wall.
        x, y = self.direction.clip(-1, 1)
        axes = np.array([[0.5, 0, x / 2], [0, 0.5, y / 2], [0, 0, 1]])
        shaded = shadow_share(scene.triangles, points, axes, bias=1.5, ramp=5.0, blur=self.softness)
        image = albedo * (1 - self.shadow * shaded) * self.gains.astype(np.float32)[surfaces]
        glossy = (self.gloss > 0)[surfaces]
        own = surfaces[glossy]
        # A highlight lies behind its surface, so it slides over it between the views.
        offsets = points[glossy][:, :2] - scene.centres[own, :2] - [12 * x - 8 * side, 12 * y]
        width = 6 + 5 * (own % 7)
        image[glossy] += self.gloss[own] * np.exp(-(offsets**2).sum(1) / width**2)
        return image


def _visible_samples(
    screen: np.ndarray, shape: tuple[int, int], side: float
) -> tuple[np.ndarray, np.ndarray]:
    """The scene point and triangle at each of a view's samples."""
    step = SUPERSAMPLING
    fine = screen * [step, step, 1] + np.array([step - 1, step - 1, 0]) / 2
    disparity, faces = rasterise(fine, (shape[0] * step, shape[1] * step))
    rows, columns = ((np.arange(size) + 0.5) / step - 0.5 for size in faces.shape)
    points = np.empty((*faces.shape, 3), np.float32)
    points[..., 0], points[..., 1] = columns - side * disparity, rows[:, None]
    points[..., 2] = disparity
    return points, faces


def visible_pixels(disparity: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Whether a pixel beside each point's place in the other view shows the same surface."""
    width = disparity.shape[2]
    partner = np.arange(width) + disparity * np.array([-1, 1])[:, None, None]
    visible = np.zeros(disparity.shape, bool)
    for beside in (np.floor(partner), np.ceil(partner)):
        columns = beside.clip(0, width - 1).astype(np.intp)
        visible |= np.take_along_axis(faces[::-1], columns, 2) == faces
        visible |= np.abs(np.take_along_axis(disparity[::-1], columns, 2) - disparity) < 0.6
    return visible & (partner > -0.5) & (partner < width - 0.5)


def _tone_mapped(rng: np.random.Generator, images: list[np.ndarray]) -> np.ndarray:
    """Linear brightness through a camera's exposure and tone curve."""
    linear = np.stack(images)
    white = np.quantile(linear[:, ::4, ::4], 0.99) * rng.uniform(0.95, 1.5)
    return (np.minimum(linear / white, 1) ** rng.uniform(0.45, 0.85)).astype(np.float32)
