"""The ground that each image shows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...protocol.messages import Message
from ..core.calls import Caller
from ..core.grid import Grid
from ..formats.library import gdal, in_memory, layer_in_memory
from ..formats.polygons import Polygons
from ..geometry.terrain import Terrain
from .block import Block
from .photos import Photo

_SMALLEST_PART = 1e-3  # of a mask; smaller islands and holes are dropped
Outline = list[list[np.ndarray]]  # each part's outer ring and holes, as (n, 2) points


@dataclass(frozen=True, eq=False)
class Footprints:
    ground: Terrain  # that they lie on
    areas: list[Polygons]  # by image
    outlines: Mapping[int, Outline]  # of the images whose empty margins have been read


def footprints_on(block: Block, ground: Terrain, outlines: Mapping[int, Outline]) -> Footprints:
    """An image without an outline counts with its whole rectangle."""

    def area(index: int, photo: Photo) -> Polygons:
        outline = outlines[index] if index in outlines else _outline(photo, read_pixels=False)
        return polygons_from(
            outline, block.crs, lambda ring: photo.view.pixel_to_ground(ring, ground)[:, :2]
        )

    return Footprints(ground, [area(*each) for each in enumerate(block.photos)], outlines)


def without_margins(
    block: Block, footprints: Footprints, caller: Caller, most_pixels: float = math.inf
) -> Footprints:
    """Reads the images in the area of interest, unless they hold more than `most_pixels`."""
    unread = {
        index: block.photos[index]
        for index, area in enumerate(footprints.areas)
        if index not in footprints.outlines and not block.area.part_of(area).is_empty
    }
    if not 0 < sum(each.image.width * each.image.height for each in unread.values()) <= most_pixels:
        return footprints
    calls = {index: partial(_outline, photo, True) for index, photo in unread.items()}
    outlines = caller.each(Message("Tracing footprints"), calls)
    return footprints_on(block, footprints.ground, {**footprints.outlines, **outlines})


def _outline(photo: Photo, read_pixels: bool) -> Outline:
    """The part of an image that is of use, in its pixels."""
    shown = np.isfinite(photo.thumbnail()) if read_pixels else np.ones((32, 32), bool)
    rows, cols = shown.shape
    width, height = photo.image.width / cols, photo.image.height / rows
    grid = Grid((-0.5, width, 0, -0.5, 0, height), cols, rows)
    if not photo.view.looks_down(np.column_stack(grid.bounds.corners())).all():
        shown &= photo.view.looks_down(np.dstack(grid.centres()))
    return trace(shown, grid)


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
    return Polygons.union_of(parts, crs)
