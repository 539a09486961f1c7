"""Tie points between two images that are resampled onto one plane."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import ndimage

from ..block.photos import Photo, Photos
from ..core.grid import Grid, Window
from ..geometry.rectification import nodes_of
from ..geometry.terrain import Terrain
from ..geometry.ties import find_ties

_STEP = 8  # pixels between the nodes at which the geometry is computed


class Plane(Protocol):
    """Pixels on the ground, such as a `Rectification`."""

    @property
    def gsd(self) -> float: ...

    def to_ground(self, pixels: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class MapPlane:
    """The cells of a grid, draped on a surface."""

    grid: Grid
    surface: Terrain
    above: float = 0.0  # the surface, in map units

    @property
    def gsd(self) -> float:
        return self.grid.cell_size

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        xy = self.grid.pixel_to_world(pixels[..., 0], pixels[..., 1])
        return self.surface.drape(np.stack(xy, axis=-1)) + np.array([0, 0, self.above])


def tie_points(
    photos: Photos,
    plane: Plane,
    windows: tuple[Window, Window],
    spacing: int,
    from_thumbnails: bool = False,
) -> np.ndarray:
    """Where on the plane each image shows the ties (2, n, 3), about `spacing` pixels apart.

    The right window is searched along whole rows, and as many rows aside as it is taller.
    """
    left, right = (
        resampled(photo, plane, window, from_thumbnails)
        for photo, window in zip(photos, windows, strict=True)
    )
    ties = find_ties(left, right, spacing).agreeing()
    corners = [[(window.col, window.row)] for window in windows]
    return plane.to_ground(np.stack([ties.left, ties.right]) + corners)


def resampled(photo: Photo, plane: Plane, window: Window, from_thumbnail: bool) -> np.ndarray:
    """A window of the plane as one image shows it."""
    ground = plane.to_ground(nodes_of(window, _STEP))
    pixels = photo.project(ground, _STEP * plane.gsd)
    if from_thumbnail:
        grey = photo.thumbnail()
        nodes = np.moveaxis((pixels + 0.5) / photo.thumbnail_reduction - 0.5, -1, 0)
    else:
        source = photo.window_for(pixels, _STEP)
        grey, nodes = photo.read(source), source.nodes
    for axis, size in enumerate(window.shape, 1):
        before, remainder = np.divmod(np.arange(size), _STEP)
        first, second = nodes.take(before, axis), nodes.take(before + (remainder > 0), axis)
        nodes = first + (second - first) * np.expand_dims(remainder / _STEP, 2 - axis)
    return ndimage.map_coordinates(grey, np.nan_to_num(nodes[::-1], nan=-9), order=1, cval=np.nan)
