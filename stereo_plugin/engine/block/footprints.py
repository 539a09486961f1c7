"""The ground that an image shows, and the ground that is asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...protocol.jobs.survey import SurveyJob
from ...protocol.messages import UserError
from ..core.grid import Bounds, Grid
from ..formats.crs import parse_map_crs
from ..formats.library import gdal, in_memory, layer_in_memory
from ..formats.polygons import Polygons, read_polygons, surroundings
from ..geometry.frame import FrameView
from ..geometry.terrain import Terrain
from .photos import Photo

STEEPEST_SLOPE = 2.75  # of a ray that is still of use: 70 degrees from the vertical

_SMALLEST_PART = 1e-3  # of a mask; smaller islands and holes are dropped

Outline = list[list[np.ndarray]]  # each part's outer ring and holes, as (n, 2) points


@dataclass(frozen=True)
class Wanted:
    """What --area, --extent and --exclude leave."""

    inside: Polygons | None
    outside: Polygons | None

    @classmethod
    def of(cls, job: SurveyJob, crs: str, photos: Sequence[Photo]) -> Wanted:
        near = Bounds.around(*np.transpose([photo.place[:2] for photo in photos]))
        areas = [read_polygons(job.area, crs, near)] if job.area else []
        if job.extent:
            if Bounds(*job.extent).is_empty:
                raise UserError("bad_option", "The extent is empty. Give XMIN YMIN XMAX YMAX.")
            extent = Polygons.from_bounds(Bounds(*job.extent), parse_map_crs(job.extent_crs or crs))
            areas.append(extent.intersection(surroundings(near, crs, extent.crs)).to_crs(crs))
        inside = reduce(Polygons.intersection, areas) if areas else None
        return cls(inside, read_polygons(job.exclude, crs, near) if job.exclude else None)

    def part_of(self, area: Polygons) -> Polygons:
        area = area.intersection(self.inside) if self.inside else area
        return area.difference(self.outside) if self.outside else area


def outline_of(photo: Photo, read_pixels: bool = True) -> Outline:
    """The part of an image that is of use, in its pixels."""
    shown = np.isfinite(photo.thumbnail()) if read_pixels else np.ones((32, 32), bool)
    rows, cols = shown.shape
    width, height = photo.image.width / cols, photo.image.height / rows
    grid = Grid((-0.5, width, 0, -0.5, 0, height), cols, rows)
    if isinstance(photo.view, FrameView):
        corners = np.column_stack(grid.bounds.corners())
        if not _looks_down(photo.view, corners).all():
            shown &= _looks_down(photo.view, np.dstack(grid.centres()))
    return trace(shown, grid)


def footprint(photo: Photo, outline: Outline, ground: Terrain, crs: str) -> Polygons:
    return polygons_from(outline, crs, lambda ring: photo.view.pixel_to_ground(ring, ground)[:, :2])


def trace(mask: np.ndarray, grid: Grid) -> Outline:
    """The rings round a mask's true cells, smoothed, with points enough to be bent."""
    raster = in_memory(grid, gdal.GDT_Byte)
    raster.WriteArray(mask.astype(np.uint8))
    band = raster.GetRasterBand(1)
    gdal.SieveFilter(band, None, band, int(_SMALLEST_PART * mask.size))
    parts = []
    with layer_in_memory() as layer:
        gdal.Polygonize(band, band, layer, -1)
        for feature in layer:
            shape = feature.GetGeometryRef().SimplifyPreserveTopology(0.9 * grid.cell_size)
            shape.Segmentize(max(grid.shape) * grid.cell_size / 24)
            parts.append([np.array(ring.GetPoints())[:, :2] for ring in shape])
    return parts


def polygons_from(
    outline: Outline, crs: str, place: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Polygons:
    def area(rings: list[np.ndarray]) -> Polygons:
        placed = [ring[np.isfinite(ring).all(axis=1)] for ring in map(place, rings)]
        return Polygons.from_rings([ring for ring in placed if len(ring) > 3], crs)

    parts = [
        area([outer]).difference(area(holes)) if holes else area([outer])
        for outer, *holes in outline
    ]
    return union_of(parts, crs)


def union_of(areas: list[Polygons], crs: str) -> Polygons:
    """By halves, so that a thousand areas take little longer than their sum."""
    if len(areas) < 2:
        return areas[0] if areas else Polygons.from_rings([], crs)
    half = len(areas) // 2
    return union_of(areas[:half], crs).union(union_of(areas[half:], crs))


def _looks_down(view: FrameView, pixels: np.ndarray) -> np.ndarray:
    below = view.pixel_to_world(pixels, view.centre[2] - 1)
    return np.linalg.norm(below[..., :2] - view.centre[:2], axis=-1) < STEEPEST_SLOPE
