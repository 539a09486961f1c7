"""Orthophotos matched as they lie on the map, with no knowledge of their cameras."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import UserError
from ..block.footprints import polygons_from, trace
from ..block.opening import Kind, map_crs
from ..block.recognition import refuse_mosaics
from ..core.grid import Grid, Window
from ..core.statistics import spread_out
from ..formats.crs import metres_per_unit, transform_bounds, transform_xy
from ..formats.heights import resample
from ..formats.images import Image
from ..formats.polygons import Polygons
from ..geometry.ties import find_ties
from ..matching.matcher import Matcher
from .lidar.direction import chip, parallax_axis

_OUTLINE_CELLS = 256
_CONTEXT = 32  # pixels round what is matched
_PROBES = 9
_PROBE_SIDE, _PROBE_REACH = 224, 32  # pixels
_PROBE_SCALES = 1, 3, 9  # a level plane far from the ground makes all parallax large


@dataclass(frozen=True, eq=False)
class Orthophoto:
    image: Image
    grid: Grid
    crs: str  # of the work, which need not be the image's

    @cached_property
    def pixel(self) -> float:
        corners = self.grid.pixel_to_world([0, 1, 1, 0], [0, 0, 1, 1])
        x, y = transform_xy(self.grid.crs, self.crs, *corners)
        return Polygons.from_rings([np.column_stack([x - x[0], y - y[0]])]).area ** 0.5

    @cached_property
    def footprint(self) -> Polygons:
        factor = max(min(self.grid.shape) // _OUTLINE_CELLS, 1)
        shown = np.isfinite(self.image.read_grey(downscale=factor))
        outline = trace(shown, self.grid.downscaled(factor))
        return polygons_from(outline, self.grid.crs).to_crs(self.crs)

    def read(self, target: Grid) -> np.ndarray:
        """Grey values on any grid in the work's CRS; NaN where there are none."""
        factor = max(int(target.cell_size / self.pixel + 0.35), 1)
        reduced = self.grid.downscaled(factor)
        window = reduced.window_of(transform_bounds(self.crs, reduced.crs, target.bounds))
        window = window.intersection(reduced.window).padded(3)
        grey = self.image.read_grey(window, factor)
        target = replace(target, crs=self.crs)
        return resample(grey, reduced.subgrid(window), target, "cubic", voids_spread=True)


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
    first: Orthophoto
    second: Orthophoto
    pixel: float  # to match at

    @cached_property
    def overlap(self) -> Polygons:
        return self.first.footprint.intersection(self.second.footprint)

    @cached_property
    def places(self) -> np.ndarray:
        """A lattice of some hundred points (n, 2) in the overlap."""
        grid = Grid.covering(self.overlap.bounds, self.overlap.area**0.5 / 24)
        return np.dstack(grid.centres())[self.overlap.mask(grid)]

    def direction(self) -> Direction | None:
        """None if the images show no parallax, or none that lies along one line."""
        for scale in _PROBE_SCALES:
            pixel = scale * self.pixel
            count = min(round(self.overlap.area / (_PROBE_SIDE * pixel) ** 2) + 1, _PROBES)
            chips = [
                chip(centre, np.array([1.0, 0.0]), pixel, (_PROBE_SIDE, _PROBE_SIDE))
                for centre in self._probes(count)
            ]
            ties = np.concatenate([self.ties(each, _PROBE_REACH, 16) for each in chips], axis=1)
            shifts = ties[0] - ties[1]
            if (axis := parallax_axis(shifts / pixel)) is not None:
                along = shifts @ axis
                sign = np.copysign(1, np.quantile(along, [0.03, 0.5, 0.97]) @ [1, -2, 1])
                lowest, highest = np.quantile(sign * along / self.pixel, [0.002, 0.998]).tolist()
                spare = (highest - lowest) / 4 + 16
                return Direction(sign * axis, (round(lowest - spare), round(highest + spare)))
        return None

    def ties(self, grid: Grid, reach: int, spacing: int) -> np.ndarray:
        """Where each image shows sparse points, [2, n, xy], up to `reach` rows apart."""
        tall = grid.subgrid(Window(0, -reach, grid.width, grid.height + 2 * reach))
        found = find_ties(self.first.read(grid), self.second.read(tall), spacing).agreeing()
        places = grid.pixel_to_world(*found.left.T), tall.pixel_to_world(*found.right.T)
        return np.swapaxes(np.array(places), 1, 2)

    def parallax(
        self, grid: Grid, matcher: Matcher, search: tuple[int, int] | None = None
    ) -> np.ndarray:
        """How far ahead along the rows the first image shows each cell, in map units, or NaN."""
        images = np.stack([self.first.read(grid), self.second.read(grid)])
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

    def _probes(self, count: int) -> np.ndarray:
        middle = self.places.mean(axis=0)
        return middle + 0.7 * (self.places[spread_out(self.places, count, middle)] - middle)


def _span(lines: np.ndarray) -> slice:
    """From the first true line to the last, with context."""
    first, last = np.flatnonzero(lines)[[0, -1]]
    return slice(max(first - _CONTEXT, 0), last + 1 + _CONTEXT)


def open_orthophotos(job: SurveyJob, images: Sequence[Image]) -> list[Orthophoto]:
    for image in images:
        if image.grid is None:
            raise UserError(
                "not_orthophotos",
                "{image} has no place on the map, so it is no orthophoto. Raw frames need their "
                "orientation file; give it with --cameras.",
                image=image.source,
            )
    refuse_mosaics(images)
    crs = map_crs(job, images, Kind.ORTHOPHOTOS, None)
    return [Orthophoto(image, image.grid, crs) for image in images if image.grid]


def common_pixel(orthophotos: Sequence[Orthophoto], finest_m: float = 0.0) -> float:
    """The coarsest of their pixels, or a multiple of it that is not finer than `finest_m`."""
    pixel = float(f"{max(each.pixel for each in orthophotos):.5g}")
    return pixel * max(np.ceil(finest_m / metres_per_unit(orthophotos[0].crs) / pixel), 1)


def no_overlap(orthophoto: Orthophoto) -> UserError:
    return UserError(
        "no_overlap",
        "{image} overlaps no other image enough to be matched. Choose images that overlap.",
        image=orthophoto.image.source,
    )
