"""An image file together with its geometry."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..core.grid import Bounds, Grid, Window
from ..formats.heights import HeightRaster
from ..formats.images import Image, open_image
from ..formats.library import RasterFile
from ..geometry.ortho import OrthoView
from ..geometry.rectification import window_around
from ..geometry.rpc import RpcView
from ..geometry.terrain import Terrain
from ..geometry.views import View

_THUMBNAIL = 640  # pixels along the longer side, at most
_RIM = 3  # pixels round a window, for the bicubic kernel


@dataclass(frozen=True)
class OrthoDem:
    """The DEM that orthophotos were projected on, read piece by piece into the survey's space."""

    raster: HeightRaster
    crs: str
    height_scale: float  # map units per height unit
    cell_size: float  # in the survey's map units

    def terrain(self, bounds: Bounds, cell_size: float) -> Terrain:
        grid = Grid.covering(bounds, cell_size, self.crs)
        resampling = "cubic" if cell_size <= self.cell_size else "bilinear"
        heights = self.raster.heights_on(grid, resampling).astype(np.float64)
        return Terrain(grid, heights * self.height_scale)


@dataclass(frozen=True, eq=False)
class Cut:
    """The part of a source image that a rectified window needs."""

    window: Window  # in reduced pixels
    reduction: int
    nodes: np.ndarray  # (2, rows, cols): col and row within that window


@dataclass(frozen=True, eq=False)
class Photo:
    image: Image
    view: View  # an orthophoto's has only a rough copy of its DEM
    camera: str  # its row in the orientation file, or "RPC"
    centre: np.ndarray | None = None
    dem: OrthoDem | None = None

    @property
    def middle(self) -> np.ndarray:
        return np.array([self.image.width - 1, self.image.height - 1]) / 2

    @property
    def place(self) -> np.ndarray:
        """Its camera, or the ground in the middle of a satellite image."""
        if self.centre is not None:
            return self.centre
        height = self.view.middle_height if isinstance(self.view, RpcView) else 0
        return self.view.pixel_to_world(self.middle, height)

    @property
    def thumbnail_reduction(self) -> int:
        return math.ceil(max(self.image.width, self.image.height) / _THUMBNAIL)

    def thumbnail(self) -> np.ndarray:
        return _thumbnail(self.image.file, self.thumbnail_reduction)

    def node_step(self, pixel_size: float) -> int:
        """Rectified pixels between nodes; fewer where a DEM bends the way between them."""
        if self.dem is None:
            return 16
        return 8 if self.dem.cell_size >= 8 * pixel_size else 4

    def project(self, ground: np.ndarray, spacing: float) -> np.ndarray:
        """The pixels that show points (..., 3) about `spacing` apart."""
        view = self.view
        if self.dem is None or not isinstance(view, OrthoView):
            return view.world_to_pixel(ground)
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

    def cut(self, pixels: np.ndarray, step: int) -> Cut:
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
        return Cut(window, reduction, np.ascontiguousarray(nodes, np.float32))

    def read(self, cut: Cut) -> np.ndarray:
        """Grey values, with NaN all round for whatever falls outside."""
        grey = self.image.read_grey(cut.window, cut.reduction)
        grey[[0, -1]] = grey[:, [0, -1]] = np.nan
        return grey


Photos = tuple[Photo, Photo]


@lru_cache(maxsize=32)
def _thumbnail(file: RasterFile, reduction: int) -> np.ndarray:
    return open_image(file.source).read_grey(downscale=reduction)
