"""From an oriented block and a DSM to a true orthophoto."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ....protocol.events import Progress
from ....protocol.messages import Message, UserError
from ...block.block import Block
from ...block.footprints import footprints_on
from ...block.photos import Photo
from ...core.calls import Caller
from ...core.grid import Bounds, Grid, Window
from ...formats import crs as systems
from ...formats.cog import CogWriter
from ...formats.heights import HeightRaster
from ...formats.images import BandLayout, with_all_bands
from ...formats.polygons import Polygons
from ...geometry.terrain import Terrain
from .exposure import Samples, fit_gains, terms_at
from .mosaic import Source, render
from .sampling import sample
from .surface import Surface, prepare_surface

_TILE = 512
_ROUGH_CELLS = 512  # along the wanted part of the DSM
_SAMPLES = 40  # along an image, for its gains
_FOOTPRINT_MARGIN = 0.2  # of its size: it lies on rough ground only
_MOST_ENLARGEMENT = 8
_PER_OCTAVE = 0.3  # the cost of pixels that are twice as large


@dataclass(frozen=True)
class Mosaic:
    grid: Grid
    area: Polygons
    layout: BandLayout
    surface: Surface
    sources: list[Source]
    reaches: list[Bounds]  # outside which each source shows nothing

    def tiles(self, caller: Caller) -> Iterator[tuple[Window, np.ndarray]]:
        index, calls = shapely.STRtree([shapely.box(*each) for each in self.reaches]), {}
        area = self.area.shape
        for window in self.grid.window.tiles(_TILE):
            part = self.grid.subgrid(window)
            if area.intersects(box := shapely.box(*part.bounds)):
                near = [self.sources[number] for number in sorted(index.query(box))]
                calls[window] = partial(render, part, self.surface, near)
        windows = list(calls)
        for done, values in enumerate(caller.call(list(calls.values())), 1):
            if values is not None:
                window = windows[done - 1]
                yield window, np.where(self.area.mask(self.grid.subgrid(window)), values, np.nan)
            caller.report(Progress(Message("Projecting the images"), done, len(calls)))


def plan_mosaic(
    block: Block, dsm: HeightRaster, resolution: float | None, scratch: Path, caller: Caller
) -> Mosaic:
    extent = systems.transform_bounds(dsm.grid.crs, block.crs, dsm.grid.bounds)
    wanted = block.area.part_of(Polygons.from_bounds(extent, block.crs))
    ground = _rough_ground(dsm, block, wanted.bounds)
    footprints = footprints_on(block, ground, {}).areas
    shown = {
        replace(photo, image=with_all_bands(photo.image)): (footprint, part)
        for photo, footprint in zip(block.photos, footprints, strict=True)
        if not (part := footprint.intersection(wanted)).is_empty
    }
    if not shown:
        raise nothing_seen(dsm)
    photos, layout = list(shown), _shared_layout(list(shown))
    reaches = [_padded(footprint.bounds) for footprint, _ in shown.values()]
    middles = [np.array(part.shape.representative_point().coords[0]) for _, part in shown.values()]
    sizes = [photo.view.gsd_at(ground.drape(xy)) for photo, xy in zip(photos, middles, strict=True)]
    cell = _cell_size(resolution, float(np.nanmedian(sizes)), block.options.downscale)
    sizes = np.nan_to_num(sizes, nan=np.nanmedian(sizes)).tolist()

    covered = reduce(Bounds.union, [part.bounds for _, part in shown.values()])
    around = _padded(covered).intersection(extent)
    surface = prepare_surface(dsm, block.crs, around, cell / 2, scratch / "dsm.tif", caller.report)
    spacing = math.sqrt(np.median([part.area for _, part in shown.values()])) / _SAMPLES
    lattice = Grid.covering(around, spacing)
    calls = {
        photo: partial(_samples, photo, size, lattice, reach, surface)
        for photo, size, reach in zip(photos, sizes, reaches, strict=True)
    }
    gains = fit_gains(list(caller.each(Message("Balancing exposure"), calls).values()))
    sources = [
        Source(photo, _reduction(cell, size), _PER_OCTAVE * math.log2(max(size / cell, 1)), own)
        for photo, size, own in zip(photos, sizes, gains, strict=True)
    ]
    grid = Grid.covering(covered, cell, systems.horizontal(block.crs))
    return Mosaic(grid, wanted, layout, surface, sources, reaches)


def write_mosaic(
    path: Path, mosaic: Mosaic, shift: tuple[float, float], record: dict[str, Any], caller: Caller
) -> int:
    """Moved by `shift` in map units. Returns the count of pixels that an image shows."""
    layout, count = mosaic.layout, 0
    grid = mosaic.grid.shifted(*shift)
    with CogWriter(path, grid, layout.names, layout.dtype, None, record=record) as writer:
        writer.make_picture(layout.colours)
        for window, values in mosaic.tiles(caller):
            seen, values = np.isfinite(values[0]), np.nan_to_num(values)
            if np.issubdtype(layout.dtype, np.integer):
                limits = np.iinfo(layout.dtype)
                values = values.round().clip(limits.min, limits.max)
            writer.write(window, values.astype(layout.dtype), seen)
            count += int(seen.sum())
    return count


def nothing_seen(dsm: HeightRaster) -> UserError:
    return UserError(
        "no_overlap",
        "No image shows any of {file} in the chosen area. Choose the DSM of these images, and "
        "check its CRS.",
        file=dsm.source,
    )


def _rough_ground(dsm: HeightRaster, block: Block, extent: Bounds) -> Terrain:
    if not extent.is_empty:
        size = max(extent.right - extent.left, extent.top - extent.bottom)
        grid = Grid.covering(extent, size / min(_ROUGH_CELLS, max(dsm.grid.shape)), block.crs)
        heights = dsm.heights_on(grid, "average").astype(float) * block.height_scale
        if np.isfinite(heights).any():
            return Terrain(grid, heights)
    raise nothing_seen(dsm)


def _padded(bounds: Bounds) -> Bounds:
    left, bottom, right, top = bounds
    return bounds.padded(_FOOTPRINT_MARGIN * max(right - left, top - bottom))


def _shared_layout(photos: list[Photo]) -> BandLayout:
    first = photos[0].image.layout
    for photo in photos:
        if (len(photo.image.layout.names), photo.image.layout.dtype) != (
            len(first.names),
            first.dtype,
        ):
            raise UserError(
                "mixed_images",
                "{image} and {other} differ in their bands or bit depth. Make one orthophoto of "
                "each kind.",
                image=photos[0].image.source,
                other=photo.image.source,
            )
    return first


def _cell_size(resolution: float | None, gsd: float, downscale: int) -> float:
    if resolution and resolution < gsd / _MOST_ENLARGEMENT:
        raise UserError(
            "too_large",
            "The images have pixels of {gsd:.2g}, so pixels of {size:g} would show no more. Choose "
            "larger ones, in the units of the CRS.",
            gsd=gsd,
            size=resolution,
        )
    return resolution or float(f"{gsd * downscale:.2g}")


def _reduction(spacing: float, gsd: float) -> int:
    return max(int(spacing / gsd + 0.35), 1)


def _samples(photo: Photo, gsd: float, lattice: Grid, reach: Bounds, surface: Surface) -> Samples:
    window = lattice.window_of(reach).intersection(lattice.window)
    grid = replace(lattice.subgrid(window), crs=surface.raster.grid.crs)
    points = np.dstack([*grid.centres(), surface.raster.warp(grid, "average")])
    rows, cols = np.nonzero(np.isfinite(points[..., 2]))
    pixels = photo.project(points[rows, cols], grid.cell_size)
    values = sample(photo.image, pixels, _reduction(grid.cell_size, gsd))
    usable = (values > 0).all(axis=1)
    places = (rows + window.row) * lattice.width + cols + window.col
    return Samples(places[usable], terms_at(photo.image, pixels[usable]), values[usable])
