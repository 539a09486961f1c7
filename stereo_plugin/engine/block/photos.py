"""An image file together with its sensor model."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..core.grid import Bounds, Window
from ..formats.images import Image, open_image
from ..formats.library import RasterFile
from ..geometry.ortho import OrthoView
from ..geometry.rectification import window_around
from ..geometry.views import View
from .ortho_dem import OrthoDem

_THUMBNAIL = 640  # pixels along the longer side, at most
_RIM = 3  # pixels round a window, for the bicubic kernel


@dataclass(frozen=True, eq=False)
class SourceWindow:
    """The part of a source image that a rectified window needs."""

    window: Window  # in reduced pixels
    reduction: int
    nodes: np.ndarray  # (2, rows, cols): col and row within that window


@dataclass(frozen=True, eq=False)
class Photo:
    image: Image
    view: View

    @property
    def middle(self) -> np.ndarray:
        return np.array([self.image.width - 1, self.image.height - 1]) / 2

    @property
    def place(self) -> np.ndarray:
        return self.view.place(self.middle)

    @property
    def thumbnail_reduction(self) -> int:
        return math.ceil(max(self.image.width, self.image.height) / _THUMBNAIL)

    def thumbnail(self) -> np.ndarray:
        return _thumbnail(self.image.file, self.thumbnail_reduction)

    def node_step(self, gsd: float) -> int:
        """Rectified pixels between the nodes at which the geometry is computed."""
        return 16

    def project(self, ground: np.ndarray, spacing: float) -> np.ndarray:
        """The pixels that show points (..., 3) about `spacing` apart."""
        return self.view.world_to_pixel(ground)

    def window_for(self, pixels: np.ndarray, step: int) -> SourceWindow:
        """For source `pixels` (rows, cols, 2) at nodes that are `step` rectified pixels apart."""
        strides = np.linalg.norm(np.diff(pixels, axis=0), axis=-1)[:, 1:]
        strides = strides * np.linalg.norm(np.diff(pixels, axis=1), axis=-1)[1:]
        strides = strides[np.isfinite(strides)]
        # Averaging first, where rectified pixels are larger than the image's, avoids aliasing.
        reduction = max(int(np.median(strides) ** 0.5 / step + 0.35), 1) if len(strides) else 1
        reduced = (pixels + 0.5) / reduction - 0.5
        whole = Window(0, 0, self.image.width // reduction, self.image.height // reduction)
        window = window_around(reduced).intersection(whole).padded(_RIM + 1)
        nodes = np.moveaxis(reduced - (window.col, window.row), -1, 0)
        return SourceWindow(window, reduction, np.ascontiguousarray(nodes, np.float32))

    def read(self, source: SourceWindow) -> np.ndarray:
        """Grey values, with NaN all round for whatever falls outside."""
        grey = self.image.read_grey(source.window, source.reduction)
        grey[[0, -1]] = grey[:, [0, -1]] = np.nan
        return grey


@dataclass(frozen=True, eq=False)
class PhotoOnDem(Photo):
    """An orthophoto whose view holds only a rough copy of its DEM."""

    view: OrthoView
    dem: OrthoDem

    def node_step(self, gsd: float) -> int:
        """Fewer pixels, as the DEM bends the way between nodes."""
        return 8 if self.dem.cell_size >= 8 * gsd else 4

    def project(self, ground: np.ndarray, spacing: float) -> np.ndarray:
        view = self.view
        slopes = view.ray_slope(ground)
        cell_size = max(self.dem.cell_size / 8, spacing / 2)
        surface, loaded = view.surface, None
        # The rough DEM tells which piece to read, and that piece whether it was the right one.
        for _ in range(3):
            shown = surface.meet(ground, slopes).reshape(-1, 3)
            if np.isnan(shown).any(axis=1).all():
                break
            needed = Bounds.around(*shown.T[:2])
            if loaded and loaded.union(needed) == loaded:
                return np.where(
                    surface.covers(shown)[:, None], view.map_to_pixel(shown), np.nan
                ).reshape(slopes.shape)
            loaded = needed.padded(8 * cell_size)
            surface = self.dem.terrain(loaded, cell_size)
            if np.isnan(surface.heights).all():
                return np.full(slopes.shape, np.nan)
        return replace(view, surface=surface).world_to_pixel(ground)


Photos = tuple[Photo, Photo]


@lru_cache(maxsize=32)
def _thumbnail(file: RasterFile, reduction: int) -> np.ndarray:
    return open_image(file.source).read_grey(downscale=reduction)
