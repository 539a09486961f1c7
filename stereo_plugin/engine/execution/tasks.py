"""The units of work. Each reads its inputs, has one tile measured, and writes one file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...protocol.messages import Message
from ..core.grid import Bounds, Grid, Window
from ..geometry.terrain import Terrain
from ..surface.coarse_match import TILE_SIZE, Scout
from ..surface.tile import Measurement
from ..surface.tiling import Box, Layout, LoadedTile, subdivisions
from .work_folder import WorkFolder, restore, save

Measured = tuple[LoadedTile, Measurement]


@dataclass(frozen=True, eq=False)
class ScoutTask:
    scout: Scout
    lattice: Grid  # of the DSM
    work: WorkFolder

    @property
    def path(self) -> Path:
        return self.work.part("plan_{}_{}".format(*self.scout.layout.pair.indices))

    @property
    def name(self) -> Message:
        return Message("The overview of {left} and {right}", **self.scout.layout.pair.names)

    def load(self) -> LoadedTile | None:
        return self.scout.load()

    def store(self, measured: Measured | None) -> None:
        layout, boxes = self.scout.layout, list[Box]()
        if measured:
            # Memory follows the count of points, which small cells multiply.
            density = subdivisions(layout.pair.pixel_size, self.lattice.cell_size)
            layout, boxes = self.scout.divide(*measured, TILE_SIZE * 2 // max(density, 2))
        save(
            self.path,
            transform=layout.guide.grid.transform,
            guide=layout.guide.heights,
            boxes=[(*box.bounds, box.lowest, box.highest) for box in boxes],
        )

    def tiles(self, with_points: bool) -> list[TileTask]:
        """The plan that this task has stored."""
        transform, heights, boxes = restore(self.path, "transform", "guide", "boxes")
        guide = Terrain(Grid(tuple(transform.tolist()), *heights.shape[::-1]), heights)
        layout = replace(self.scout.layout, guide=guide)
        first, second = layout.pair.indices
        return [
            TileTask(
                layout,
                Box(Bounds(*box[:4]), *box[4:]),
                self.lattice,
                with_points,
                number,
                self.work.part(f"tile_{first}_{second}_{number}"),
            )
            for number, box in enumerate(boxes.tolist(), 1)
        ]


@dataclass(frozen=True, eq=False)
class TileTask:
    layout: Layout
    box: Box
    lattice: Grid
    with_points: bool
    number: int
    path: Path

    @property
    def name(self) -> Message:
        return Message(
            "Tile {number} of {left} and {right}", number=self.number, **self.layout.pair.names
        )

    @property
    def patch(self) -> Patch:
        return Patch(self.path, self.layout.window(self.box, self.lattice))

    def load(self) -> LoadedTile | None:
        return self.layout.load(self.box, self.lattice, colours=self.with_points)

    def store(self, measured: Measured | None) -> None:
        window = self.patch.window
        heights = confidence = np.full(window.shape, np.nan, np.float32)
        origin, points = np.zeros(3), np.empty((6, 0), np.float32)
        if measured:
            loaded, found = measured[0], measured[1].cpu()
            origin = loaded.origin
            heights, confidence = found.heights.numpy(), found.confidence.numpy()
            if found.points is not None:
                points = found.points.flatten(1).numpy()
                x, y = points[:2] + origin[:2, None]
                points = points[:, self.layout.owns(self.box, x, y) & np.isfinite(points[2])]
        centres = self.lattice.pixel_to_world(np.r_[window.slices[1]], np.c_[window.slices[0]])
        kept = np.isfinite(heights) & self.layout.owns(self.box, *centres)
        save(
            self.path,
            kept=np.packbits(kept),
            heights=(heights[kept] + origin[2]).astype(np.float32),
            confidence=np.round(confidence[kept] * 255).astype(np.uint8),
            origin=origin,
            points=points[:3],
            colours=points[3:].clip(0, 255).round().astype(np.uint8),
        )


@dataclass(frozen=True)
class Patch:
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

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """x, y, z and red, green, blue, each (3, n)."""
        origin, points, colours = restore(self.path, "origin", "points", "colours")
        return points + origin[:, None], colours


Task = ScoutTask | TileTask
