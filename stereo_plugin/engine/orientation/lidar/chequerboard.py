"""Which parts of the reference a fit may see: the black blocks of a chequerboard, at a few sites.

Nothing here depends on a point in any other block, so those remain an honest test.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, spatial

from ...core.grid import Bounds

Site = tuple[int, int]  # its lower left corner, counted in sites from the map's origin

BLOCKS_PER_SIDE = 4
FINEST_GSD_M = 0.1  # finer than this, LiDAR cannot tell what the images show
_CELL = 2  # pixels
_BLOCK_CELLS = 16, 64
_FEWEST_POINTS = 30


@dataclass(frozen=True)
class Chequerboard:
    cell: float
    block_cells: int

    @classmethod
    def for_overlap(cls, area: float, gsd: float) -> "Chequerboard":
        """At least seven blocks across the overlap, unless that would make them tiny."""
        cell = _CELL * gsd
        return cls(cell, int(np.clip(area**0.5 / 7 / cell, *_BLOCK_CELLS)))

    @property
    def block(self) -> float:
        return self.cell * self.block_cells

    @property
    def site(self) -> float:
        return self.block * BLOCKS_PER_SIDE

    @property
    def site_cells(self) -> int:
        return self.block_cells * BLOCKS_PER_SIDE

    def blocks_at(self, xy: np.ndarray) -> np.ndarray:
        return np.floor(xy[..., :2] / self.block).astype(np.int64)

    def is_black(self, xy: np.ndarray) -> np.ndarray:
        return self.blocks_at(xy).sum(axis=-1) % 2 == 0

    def sites_of(self, xy: np.ndarray, fewest: int = _FEWEST_POINTS) -> set[Site]:
        """The sites that hold at least `fewest` of the points in their black blocks."""
        column, row = (self.blocks_at(xy[self.is_black(xy)]) // BLOCKS_PER_SIDE).T
        sites, counts = np.unique(column + 1j * row, return_counts=True)
        return {(int(site.real), int(site.imag)) for site in sites[counts >= fewest]}

    def centre(self, site: Site) -> np.ndarray:
        return (np.array(site) + 0.5) * self.site

    def is_in(self, site: Site, xy: np.ndarray) -> np.ndarray:
        return (self.blocks_at(xy) // BLOCKS_PER_SIDE == site).all(axis=-1)

    def black_outlines(self, site: Site) -> list[np.ndarray]:
        corners = np.add(
            list(np.ndindex(BLOCKS_PER_SIDE, BLOCKS_PER_SIDE)), np.multiply(site, BLOCKS_PER_SIDE)
        )
        return [
            np.column_stack(Bounds(*corner, *(corner + 1)).corners()) * self.block
            for corner in corners[corners.sum(axis=1) % 2 == 0]
        ]


@dataclass(frozen=True, eq=False)
class ReferenceSites:
    """The reference's surface at each site, as arrays [site, north, east]."""

    board: Chequerboard
    sites: np.ndarray  # (n, 2)
    heights: np.ndarray  # the nearest known height stands in where none is known
    known: np.ndarray

    @classmethod
    def gather(
        cls, board: Chequerboard, sites: Sequence[Site], chunks: Iterable[np.ndarray]
    ) -> "ReferenceSites":
        """From chunks of (x, y, z) rows. One point per cell is kept, so memory is bounded."""
        side = board.site_cells
        kept = np.full((len(sites), side, side, 3), np.nan)
        for chunk in chunks:
            chunk = chunk[board.is_black(chunk)]
            of_chunk = board.blocks_at(chunk) // BLOCKS_PER_SIDE
            for cells, site in zip(kept, sites, strict=True):
                points = chunk[(of_chunk[:, 0] == site[0]) & (of_chunk[:, 1] == site[1])]
                points[:, :2] = points[:, :2] / board.cell - np.multiply(site, side)
                east, north = points[:, :2].astype(int).clip(0, side - 1).T
                cells[north, east] = points
        heights, known = zip(*(_surface(board, cells) for cells in kept), strict=True)
        return cls(board, np.array(sites), np.array(heights), np.array(known))

    def site_at(self, xy: np.ndarray) -> np.ndarray:
        """The index of each point's site; -1 where none is held."""
        matches = (self.board.blocks_at(xy)[:, None] // BLOCKS_PER_SIDE == self.sites).all(axis=-1)
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)

    def black_outlines(self) -> list[np.ndarray]:
        """The rings round the blocks that are held here."""
        return [ring for site in self.sites for ring in self.board.black_outlines(site)]

    def blurred(self, cells: float) -> "ReferenceSites":
        return replace(self, heights=ndimage.gaussian_filter(self.heights, (0, cells, cells)))

    def slopes(self) -> np.ndarray:
        return np.hypot(*np.gradient(self.heights, self.board.cell, axis=(1, 2)))

    def roughness(self) -> np.ndarray:
        """How far the surface near each cell departs from a plane."""
        departure = np.abs(self.heights - self.blurred(1.5).heights)
        return ndimage.uniform_filter(departure, (1, 5, 5))

    def sample(self, layer: np.ndarray, site: np.ndarray, xy: np.ndarray) -> np.ndarray:
        """A layer's values at points, each in its own `site`; masks are False beyond it."""
        side = self.board.site_cells
        east, north = np.moveaxis(xy[..., :2] / self.board.cell - self.sites[site] * side, -1, 0)
        places = [(north - 0.5).clip(0, side - 1) + site * side, (east - 0.5).clip(0, side - 1)]
        order = 0 if layer.dtype == bool else 1
        return ndimage.map_coordinates(layer.reshape(-1, side), places, order=order)


def _surface(board: Chequerboard, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Heights from one site's nearest points, and where those are near enough to be trusted."""
    points, shape = cells[np.isfinite(cells[..., 2])], cells.shape[:2]
    heights, known = np.zeros(shape), np.zeros(shape, bool)
    if len(points) < 4:
        return heights, known
    tree = spatial.KDTree(points[:, :2])
    spacing = float(np.median(tree.query(points[::16, :2], [4])[0]))
    centres = np.moveaxis(np.indices(shape)[::-1], 0, -1) + 0.5
    black = board.is_black(centres * board.cell)
    distances, nearest = tree.query(centres[black], 4, distance_upper_bound=2 * spacing)
    weights = 1 / (distances**2 + (spacing / 4) ** 2)
    total = (weights * points[:, 2].take(nearest, mode="clip")).sum(axis=1)
    heights[black] = total / weights.sum(axis=1).clip(1e-12)
    known[black] = distances[:, 0] < spacing
    closest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return heights[tuple(closest)], ndimage.binary_erosion(known)
