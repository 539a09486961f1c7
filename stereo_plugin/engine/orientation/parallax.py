"""Orthophotos matched as they lie on the map, with no knowledge of their cameras."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ...protocol.messages import UserError
from ..block.block import Block, Indices
from ..block.footprints import footprints_on, without_margins
from ..block.overlaps import Overlaps
from ..block.photos import Photo, Photos
from ..core.calls import Caller
from ..core.grid import Grid, Window
from ..core.statistics import spread_out
from ..formats.crs import metres_per_unit, transform_bounds
from ..formats.heights import resample
from ..formats.polygons import Polygons
from ..geometry.parallax_axis import chip, parallax_axis
from ..geometry.terrain import Terrain
from ..matching.matcher import Matcher
from .tie_search import MapPlane, tie_points

_PARTNERS = 2  # of each image
_SMALLEST_OVERLAP = 100**2  # pixels
_CONTEXT = 32  # pixels round what is matched
_MOST_WINDOWS = 9  # in which ties are sought
_WINDOW_SIDE, _WINDOW_REACH = 224, 32  # pixels
_WINDOW_SCALES = 1, 3, 9  # a level plane far from the ground makes all parallax large


@dataclass(frozen=True)
class Direction:
    # A unit vector on the map. Its sign is a guess: that more things stand up than are sunk.
    axis: np.ndarray
    search: tuple[int, int]  # pixels of parallax: those that were seen, and half as many again

    @property
    def margin(self) -> int:
        """The pixels along a row by which the second image may show a thing elsewhere."""
        return max(map(abs, self.search))


@dataclass(frozen=True, eq=False)
class OrthoPair:
    photos: Photos
    overlap: Polygons
    gsd: float  # to match at

    @cached_property
    def places(self) -> np.ndarray:
        """A lattice of some hundred points (n, 2) in the overlap."""
        grid = Grid.covering(self.overlap.bounds, self.overlap.area**0.5 / 24)
        return np.dstack(grid.centres())[self.overlap.mask(grid)]

    def direction(self) -> Direction | None:
        """None if the images show no parallax, or none that lies along one line."""
        for scale in _WINDOW_SCALES:
            gsd = scale * self.gsd
            count = min(round(self.overlap.area / (_WINDOW_SIDE * gsd) ** 2) + 1, _MOST_WINDOWS)
            chips = [
                chip(centre, np.array([1.0, 0.0]), gsd, (_WINDOW_SIDE, _WINDOW_SIDE))
                for centre in self._window_centres(count)
            ]
            ties = np.concatenate([self.ties(each, _WINDOW_REACH, 16) for each in chips], axis=1)
            shifts = ties[0] - ties[1]
            if (axis := parallax_axis(shifts / gsd)) is not None:
                along = shifts @ axis
                sign = np.copysign(1, np.quantile(along, [0.03, 0.5, 0.97]) @ [1, -2, 1])
                lowest, highest = np.quantile(sign * along / self.gsd, [0.002, 0.998]).tolist()
                spare = (highest - lowest) / 4 + 16
                return Direction(sign * axis, (round(lowest - spare), round(highest + spare)))
        return None

    def ties(self, grid: Grid, reach: int, spacing: int) -> np.ndarray:
        """Where each image shows sparse points, [2, n, xy], up to `reach` rows apart."""
        tall = Window(0, -reach, grid.width, grid.height + 2 * reach)
        return tie_points(
            self.photos, MapPlane(grid, Terrain.level(0)), (grid.window, tall), spacing
        )[..., :2]

    def parallax(
        self, grid: Grid, matcher: Matcher, search: tuple[int, int] | None = None
    ) -> np.ndarray:
        """How far ahead along the rows the first image shows each cell, in map units, or NaN."""
        images = np.stack(
            [_read(each, replace(grid, crs=self.overlap.crs)) for each in self.photos]
        )
        parallax = np.full(grid.shape, np.nan, np.float32)
        common = np.isfinite(images).all(axis=0)
        if not common.any():
            return parallax
        rows, columns = (_span(common.any(axis)) for axis in (1, 0))
        first, second = torch.from_numpy(images[:, rows, columns].copy())
        if not search:
            with suppress(UserError):  # water or cloud has no range; other places may do
                search = matcher.find_range(first, second)
        if search:
            disparity = matcher.match(first, second, search).disparity
            parallax[rows, columns] = disparity.cpu().numpy() * grid.cell_size
        return parallax

    def _window_centres(self, count: int) -> np.ndarray:
        middle = self.places.mean(axis=0)
        return middle + 0.7 * (self.places[spread_out(self.places, count, middle)] - middle)


def _span(lines: np.ndarray) -> slice:
    """From the first true line to the last, with context."""
    first, last = np.flatnonzero(lines)[[0, -1]]
    return slice(max(first - _CONTEXT, 0), last + 1 + _CONTEXT)


def _read(photo: Photo, target: Grid) -> np.ndarray:
    """Grey values on any grid, by cubic convolution; NaN where there are none."""
    assert photo.image.grid is not None  # nosec B101
    factor = max(int(target.cell_size / photo.view.gsd_at(photo.place) + 0.35), 1)
    reduced = photo.image.grid.downscaled(factor)
    window = reduced.window_of(transform_bounds(target.crs, reduced.crs, target.bounds))
    window = window.intersection(reduced.window).padded(3)
    grey = photo.image.read_grey(window, factor)
    return resample(grey, reduced.subgrid(window), target, "cubic", voids_spread=True)


def ortho_pairs(block: Block, caller: Caller, finest_m: float = 0.0) -> dict[Indices, OrthoPair]:
    """Each image with those it overlaps most, at the coarsest GSD, merged to `finest_m`."""
    # They are compared as they lie on the map, whatever surface they were projected on.
    block = replace(block, ortho_dem=None, options=replace(block.options, ortho_height=None))
    gsd = float(f"{max(photo.view.gsd_at(photo.place) for photo in block.photos):.5g}")
    gsd *= max(np.ceil(finest_m / metres_per_unit(block.crs) / gsd), 1)
    areas = without_margins(block, footprints_on(block, Terrain.level(0), {}), caller).areas
    overlaps = {
        (i, j): areas[i].intersection(areas[j]) for i, j in Overlaps(areas).widest(_PARTNERS)
    }
    pairs = {
        indices: OrthoPair(block.both(indices), overlap, gsd)
        for indices, overlap in overlaps.items()
        if overlap.area > _SMALLEST_OVERLAP * gsd**2
    }
    for index, image in enumerate(block.images):
        if not any(index in indices for indices in pairs):
            raise UserError(
                "no_overlap",
                "{image} overlaps no other image enough to be matched. Choose images that overlap.",
                image=image.source,
            )
    return pairs
