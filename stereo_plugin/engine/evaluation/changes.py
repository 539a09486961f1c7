"""Where a DSM differs from the reference's highest points, as a raster and then as polygons."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...protocol.events import Progress
from ...protocol.messages import Message, UserError
from ..core.grid import Grid, Window
from ..core.points import NO_CLASS, class_name
from ..formats.change_layer import ChangeAttributes, outlines
from ..formats.cog import CogWriter
from ..formats.crs import horizontal
from ..formats.heights import HeightRaster, open_heights
from ..formats.polygons import Polygons
from ..formats.quality import open_confidence, open_quality_band
from . import change_detection as detection
from .comparison import Comparison
from .coregistration import centre_and_noise
from .sample import PointSample
from .surface import ScoredSurface
from .tiles import PointTiles

_BANDS = ("kind", "height", "clear", "class", "quality")
_LARGEST_PATCH = 32  # DSM cells
_NOISE_MULTIPLE = 4


@dataclass(frozen=True)
class PatchGrid:
    """Squares of DSM cells, each large enough to hold a laser point or two."""

    tiles: PointTiles
    patch: int

    @property
    def grid(self) -> Grid:
        grid = self.tiles.grid.subgrid(self.tiles.window).downscaled(self.patch)
        return replace(grid, crs=horizontal(grid.crs))

    @property
    def cell_metres(self) -> float:
        return self.patch * self.tiles.cell_metres

    def from_dsm(self, cells: Window) -> Window:
        return cells.relative_to(self.tiles.window).coarser(self.patch)


def patch_grid(comparison: Comparison, tiles: PointTiles) -> PatchGrid:
    patch = tiles.patch_holding(detection.POINTS_PER_CELL)
    if patch > _LARGEST_PATCH:
        raise UserError(
            "sparse_reference",
            "The points of {reference} lie too far apart to show changes. Choose LiDAR or a DSM.",
            reference=comparison.reference.name,
        )
    finest = min(detection.least_patch(tiles.cell_metres), _LARGEST_PATCH)
    return PatchGrid(tiles, max(patch, finest))


def surface_and_threshold(
    comparison: Comparison, tiles: PointTiles, align: bool, min_height: float
) -> tuple[ScoredSurface, float]:
    """The aligned DSM, and the least change that stands out from its noise."""
    surface = comparison.checked(tiles, [comparison.surface()], align)[-1]
    shift = surface.shift or (0, 0)
    sample = PointSample.draw(tiles, surface, margin=int(max(map(abs, shift[:2]))) + 2)
    noise = centre_and_noise(sample.errors(*shift[:2]))[1]
    if not np.isfinite(noise):
        raise comparison.nothing_measured()
    least = max(min_height, round(_NOISE_MULTIPLE * noise, 1))
    if least > min_height:
        message = Message(
            "The DSM and the reference differ by {noise:.2f} m even where nothing changed, so "
            "only changes of {least:g} m or more are reported.",
            noise=noise,
            least=least,
        )
        comparison.note(message, warning=True)
    return surface, least


def _old_surface(path: Path, patches: PatchGrid) -> HeightRaster:
    with CogWriter(path, patches.grid, ("height", "class"), driver="GTiff") as writer:
        for tile in patches.tiles:
            highest = detection.highest_points(tile, patches.patch)
            writer.write(patches.from_dsm(tile.window), highest)
    return open_heights(path)


def write_differences(
    path: Path,
    comparison: Comparison,
    patches: PatchGrid,
    surface: ScoredSurface,
    least: float,
) -> float:
    """Writes `_BANDS` where something changed. Returns the square metres known on both sides."""
    old = _old_surface(path.with_name("old.tif"), patches)
    halo, every, compared = detection.halo(patches.cell_metres), list(patches.tiles), 0
    quality = _quality(comparison.dsm, surface, patches.tiles)
    readers = (quality, surface.read_deviations, *_pairs_and_spread(comparison.dsm))
    with CogWriter(path, patches.grid, _BANDS, driver="GTiff") as writer:
        for done, tile in enumerate(every):
            comparison.report(Progress(Message("Comparing"), done, len(every)))
            window = patches.from_dsm(tile.window)
            around, cells = window.padded(halo), tile.window.padded(halo * patches.patch)
            before, classes = (detection.between_points(old.read(around, band)) for band in (1, 2))
            before[~comparison.area.mask(patches.grid.subgrid(around))] = np.nan
            after = detection.patch_medians(surface.shifted_heights(cells), patches.patch)
            confidence, deviations, pairs, spread = (
                detection.patch_medians(surface.shifted_cells(cells, read), patches.patch)
                if read
                else np.zeros(around.shape)
                for read in readers
            )
            found = detection.compare(before, after, deviations, patches.cell_metres, least)
            confidence[detection.disputed(found.heights, pairs, spread)] = 0
            confidence[detection.stranded(found, after, patches.cell_metres)] = 0
            bands = np.stack([found.kinds, found.heights, found.is_clear, classes, confidence])
            inner = window.relative_to(around).slices
            writer.write(window, np.where(found.kinds > 0, bands, np.nan)[(..., *inner)])
            compared += int(np.count_nonzero(~np.isnan(found.heights[inner])))
    return compared * patches.cell_metres**2


def _quality(
    dsm: HeightRaster, surface: ScoredSurface, tiles: PointTiles
) -> Callable[[Window], np.ndarray]:
    """The matcher's confidence over its median, which differs by model; 1 where there is none."""
    if raster := open_confidence(dsm):
        values = PointSample.draw(tiles, replace(surface, read=raster.read), margin=0).heights
        if (values > 0).any():
            usual = np.median(values[values > 0])
            return lambda window: raster.read(window) / usual
    return lambda window: np.ones(window.shape, np.float32)


def _pairs_and_spread(dsm: HeightRaster) -> list[Callable[[Window], np.ndarray] | None]:
    """Readers of how many pairs measured each cell, and of their spread in metres."""
    pairs, spread = (open_quality_band(dsm, name) for name in ("pair count", "spread"))
    if not (pairs and spread):
        return [None, None]
    return [pairs.read, lambda window: spread.read(window) * spread.metres_per_height_unit]


def change_features(
    path: Path, crs: str, metres: float, min_area_m2: float
) -> Iterator[tuple[Polygons, ChangeAttributes]]:
    """`metres` are those of one map unit."""
    differences = open_heights(path)
    for kind, outline in outlines(path, crs, min_area_m2 / metres**2):
        if attributes := _attributes(kind, outline, differences, metres):
            yield outline, attributes


def _attributes(
    kind: int, outline: Polygons, differences: HeightRaster, metres: float
) -> ChangeAttributes | None:
    window = differences.grid.window_of(outline.bounds)
    inside = outline.mask(differences.grid.subgrid(window))
    heights, is_clear, classes, quality = (
        differences.read(window, band)[inside] for band in range(2, len(_BANDS) + 1)
    )
    known = ~np.isnan(heights)
    if not known.any():  # a pinhole that touches a change at a corner
        return None
    heights, area = heights[known].astype(float), outline.area * metres**2
    old_class = int(np.bincount(classes[known].astype(int)).argmax())
    cell_metres = differences.grid.cell_size * metres
    return ChangeAttributes(
        change="rose" if kind == detection.ROSE else "fell",
        area_m2=round(area, 2),
        height_m=round(float(np.median(heights)), 2),
        max_height_m=round(float(heights[np.abs(heights).argmax()]), 2),
        volume_m3=round(float(heights.mean()) * area, 1),
        confidence=round(detection.confidence(is_clear > 0, quality, cell_metres), 2),
        old_class=None if old_class == NO_CLASS else old_class,
        old_class_name=str(class_name(old_class)),
    )
