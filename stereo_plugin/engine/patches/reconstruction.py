"""Reconstructs one patch of ground with all its pairs, by the stages that make a DSM."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
import torch

from ...protocol.events import ignore
from ..core.calls import Caller
from ..core.grid import Grid
from ..execution.tasks import StoredTile, TileTask
from ..execution.tile_stages import TilePlan, match_tiles, plan_tiles, tile_digest
from ..execution.work_folder import WorkFolder
from ..execution.workers import Workers, load
from ..formats.polygons import Polygons
from ..learning.multi_view import PairCounts, PatchPair, Surface
from ..learning.projection import PairRays
from ..matching.features import standardised
from ..matching.matcher import Matcher
from ..orientation.placement import PlacedBlock
from ..orientation.selection import PairSelection
from ..surface.assembly import fuse_tiles
from ..surface.fusion import QUALITY_BANDS
from ..surface.tile import rectify
from ..surface.tile_index import TileIndex

_PIXELS_PER_CELL = 2
_LEAST_SHARE = 0.3  # of a patch, that a pair must measure to be worth its time

_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Patch:
    """Its heights count from `base`, so that float32 is enough."""

    selection: PairSelection  # cut to the patch
    grid: Grid
    base: float
    tasks: list[TileTask]  # one for each pair
    tiles: list[list[StoredTile]]

    def surface(self, without: int | None = None) -> Surface:
        """The confirmed surface of all pairs, or of all but one."""
        numbers = [number for number in range(len(self.tiles)) if number != without]
        pairs = [self.selection.pairs[number] for number in numbers]
        selection = PairSelection(replace(self.selection.placed, pairs=pairs), pairs, [])
        fused = fuse_tiles(selection, self.grid, [self.tiles[n] for n in numbers], _CPU, ignore)
        heights, deviation = np.full((2, *self.grid.shape), np.nan, np.float32)
        for each in fused.windows:
            heights[each.window.slices] = each.heights - self.base
            deviation[each.window.slices] = each.quality[QUALITY_BANDS.index("standard deviation")]
        found = [self._heights(n) + shift for n, shift in zip(numbers, fused.shifts, strict=True)]
        tolerances = np.reshape([pair.height_per_pixel for pair in pairs], (-1, 1, 1))
        counts = PairCounts(
            seeking=np.sum([pair.region.mask(self.grid) for pair in pairs], 0),
            finding=np.isfinite(found).sum(0),
            agreeing=np.sum(np.abs(found - heights) < tolerances, 0),
        )
        return Surface.corroborated(heights, deviation, counts)

    def pair(self, number: int) -> PatchPair | None:
        if not (loaded := load(self.tasks[number])):
            return None
        tile, (east, north, up) = loaded.tile, loaded.origin
        x, y, east_slope, north_slope = np.stack([tile.left.rays, tile.right.rays], 1, dtype=float)
        rise, cell = self.base - up, self.grid.cell_size
        starts = self.grid.world_to_pixel(
            east + x + east_slope * rise, north + y + north_slope * rise
        )
        nodes = np.stack([*starts, east_slope / cell, -north_slope / cell], 1, dtype=np.float32)
        images = torch.stack([standardised(image) for image in rectify(tile, _CPU)])
        rays, heights = PairRays(nodes, tile.step), self._heights(number)
        return PatchPair(images, tile.disparities, rays, tile.height_per_pixel, heights)

    def _heights(self, number: int) -> np.ndarray:
        layers = TileIndex(self.grid, [self.tiles[number]]).layers(self.grid.window, 1)
        return layers[0][0] - np.float32(self.base)


@dataclass
class PatchReconstruction:
    """Measures a pair's tie points only once a patch needs them."""

    placed: PlacedBlock
    folder: Path  # for the tiles

    def of(self, outline: Polygons, matcher: Matcher) -> Patch | None:
        """None if no pair can be matched there."""
        if not (selection := self._selection(outline)):
            return None
        gsd = float(np.median([pair.gsd for pair in selection.pairs]))
        grid = Grid.covering(outline.bounds, _PIXELS_PER_CELL * gsd, outline.crs)
        workers = Workers.of(matcher)
        work = WorkFolder(self.folder, tile_digest(selection, grid, False, workers.weights))
        plan = _FirstSearch(plan_tiles(selection, grid, False, work, workers).pairs, False)
        tiles = match_tiles(plan, workers).by_pair
        planned = [
            (pair, max(tasks, key=lambda task: np.prod(task.stored.window.shape)), own)
            for pair, tasks, own in zip(selection.pairs, plan.tasks(), tiles, strict=True)
            if tasks
        ]
        if not planned:
            return None
        pairs, tasks, tiles = map(list, zip(*planned, strict=True))
        base = float(np.float32(pairs[0].centre[2]))
        return Patch(replace(selection, pairs=pairs), grid, base, tasks, tiles)

    def _selection(self, outline: Polygons) -> PairSelection | None:
        shape = outline.shape
        regions = [pair.region.shape for pair in self.placed.pairs]
        shares = (shapely.area(shapely.intersection(regions, shape)) / shape.area).round(2)
        largest = np.argsort(-shares, kind="stable")[: self.placed.block.options.max_pairs]
        near = [self.placed.pairs[n] for n in sorted(largest) if shares[n] >= _LEAST_SHARE]
        self.placed = placed = self.placed.with_ties(near, Caller(ignore))
        pairs = []
        for pair in near:
            if placed.ties[pair.indices].fits:
                region = pair.region.intersection(outline)
                centre = placed.footprints.ground.drape(np.array(region.shape.centroid.coords[0]))
                pairs.append(replace(pair, region=region, centre=centre))
        return PairSelection(replace(placed, pairs=pairs), pairs, []) if pairs else None


class _FirstSearch(TilePlan):
    """The search for slim towers can take as long again, and gives hardly any labels."""

    def second_tasks(self) -> Iterator[list[TileTask]]:
        return ([] for _ in self.pairs)
