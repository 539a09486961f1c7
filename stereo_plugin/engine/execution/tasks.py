"""The units of work. Each reads its inputs, has one tile measured, and writes one file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...protocol.messages import Message
from ..core.grid import Bounds, Grid, Window
from ..geometry.terrain import Terrain
from ..surface.coarse_match import TILE_SIZE, CoarseMatch
from ..surface.gaps import find_gaps, higher_searches
from ..surface.hysteresis import SURE
from ..surface.tile import Measurement
from ..surface.tiling import LoadedTile, PairGeometry, TileExtent, subdivisions
from .work_folder import WorkFolder, restore, save

MeasuredTile = tuple[LoadedTile, Measurement]


@dataclass(frozen=True, eq=False)
class CoarseTask:
    coarse: CoarseMatch
    lattice: Grid  # of the DSM
    work: WorkFolder

    @property
    def path(self) -> Path:
        return self.work.part("plan_{}_{}".format(*self.coarse.geometry.pair.indices))

    @property
    def name(self) -> Message:
        return Message("The overview of {left} and {right}", **self.coarse.geometry.pair.names)

    def load(self) -> LoadedTile | None:
        return self.coarse.load()

    def store(self, measured: MeasuredTile | None) -> None:
        geometry, extents = self.coarse.geometry, list[TileExtent]()
        if measured:
            # Memory follows the count of points, which small cells multiply.
            density = subdivisions(geometry.pair.gsd, self.lattice.cell_size)
            geometry, extents = self.coarse.divide(*measured, TILE_SIZE * 2 // max(density, 2))
        save(
            self.path,
            transform=geometry.seed_surface.grid.transform,
            seed_surface=geometry.seed_surface.heights,
            extents=[(*extent.bounds, extent.lowest, extent.highest) for extent in extents],
        )

    def tiles(self, with_points: bool) -> list[TileTask]:
        """The plan that this task has stored."""
        transform, heights, extents = restore(self.path, "transform", "seed_surface", "extents")
        seed_surface = Terrain(Grid(tuple(transform.tolist()), *heights.shape[::-1]), heights)
        geometry = replace(self.coarse.geometry, seed_surface=seed_surface)
        return [
            self._tile(geometry, TileExtent(Bounds(*row[:4]), *row[4:]), with_points, number)
            for number, row in enumerate(extents.tolist(), 1)
        ]

    def second_tiles(self, with_points: bool) -> list[TileTask]:
        """The searches that the gaps of its finished `tiles` call for."""
        tiles = self.tiles(with_points)
        if not tiles:
            return []
        geometry, extents = tiles[0].geometry, [tile.extent for tile in tiles]
        again = higher_searches(geometry, extents, [tile.stored.gaps() for tile in tiles])
        return [
            self._tile(geometry, extent, with_points, number)
            for number, extent in enumerate(again, len(tiles) + 1)
        ]

    def _tile(
        self, geometry: PairGeometry, extent: TileExtent, with_points: bool, number: int
    ) -> TileTask:
        path = self.work.part("tile_{}_{}_{}".format(*geometry.pair.indices, number))
        return TileTask(geometry, extent, self.lattice, with_points, number, path)


@dataclass(frozen=True, eq=False)
class TileTask:
    geometry: PairGeometry
    extent: TileExtent
    lattice: Grid
    with_points: bool
    number: int
    path: Path

    @property
    def name(self) -> Message:
        return Message(
            "Tile {number} of {left} and {right}", number=self.number, **self.geometry.pair.names
        )

    @property
    def stored(self) -> StoredTile:
        return StoredTile(self.path, self.geometry.window(self.extent, self.lattice))

    def load(self) -> LoadedTile | None:
        return self.geometry.load(self.extent, self.lattice, colours=self.with_points)

    def store(self, measured: MeasuredTile | None) -> None:
        window = self.stored.window
        heights = confidence = np.full(window.shape, np.nan, np.float32)
        origin, points = np.zeros(3), np.empty((6, 0), np.float32)
        if measured:
            loaded, found = measured[0], measured[1].cpu()
            origin = loaded.origin
            heights, confidence = found.heights.numpy(), found.confidence.numpy()
            if found.points is not None:
                points = found.points.flatten(1).numpy()
                x, y, z = points[:3] + origin[:, None]
                points = points[:, self.geometry.owns(self.extent, x, y) & self._is_sought(x, y, z)]
        centres = self.lattice.pixel_to_world(np.r_[window.slices[1]], np.c_[window.slices[0]])
        owned = self.geometry.owns(self.extent, *centres)
        kept = owned & self._is_sought(*centres, heights + origin[2])
        sure, gaps = kept & (confidence > SURE), np.empty(0)
        if self.extent.is_higher:
            kept = sure  # so wide a search finds a doubtful match for whatever is hidden
        else:
            gaps = find_gaps(self.geometry, self.extent, self.lattice.subgrid(window), owned, sure)
        save(
            self.path,
            gaps=gaps,
            kept=np.packbits(kept),
            heights=(heights[kept] + origin[2]).astype(np.float32),
            confidence=np.round(confidence[kept] * 255).astype(np.uint8),
            origin=origin,
            points=points[:3],
            colours=points[3:].clip(0, 255).round().astype(np.uint8),
        )

    def _is_sought(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        if not self.extent.is_higher:
            return np.isfinite(z)
        return z > self.geometry.seed_surface.height_at(np.stack([x, y], -1)) + self.extent.highest


@dataclass(frozen=True)
class StoredTile:
    """What a tile has stored."""

    path: Path
    window: Window  # of the DSM

    def cells(self) -> np.ndarray:
        """Heights and confidence (2, row, col); NaN in the cells that are not this tile's."""
        bits, heights, confidence = restore(self.path, "kept", "heights", "confidence")
        cells = np.full((2, *self.window.shape), np.nan, np.float32)
        kept = np.unpackbits(bits, count=cells[0].size).view(bool).reshape(self.window.shape)
        cells[0][kept], cells[1][kept] = heights, confidence / np.float32(255)
        return cells

    def gaps(self) -> np.ndarray:
        """As `find_gaps` gave them."""
        return restore(self.path, "gaps")[0]

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """x, y, z and red, green, blue, each (3, n)."""
        origin, points, colours = restore(self.path, "origin", "points", "colours")
        return points + origin[:, None], colours


Task = CoarseTask | TileTask
