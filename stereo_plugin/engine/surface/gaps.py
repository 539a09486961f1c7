"""Plans a higher search where the first one left a gap that a tower would explain.

A tower hides a streak of ground in each image. The two streaks start at its foot and end its
disparity apart, so their gap holds the tower in both images.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from ..core.grid import Bounds, Grid
from .tiling import CONTEXT, PairGeometry, TileExtent

# Sizes are in pixels.
_EDGE = 5  # narrower gaps run along every eave
_BRIDGE = 9  # false matches break a tower's gap into pieces up to this far apart
_BROAD = 96  # wider gaps are water, cloud or woods
_LONGEST = 800  # of a gap that is searched for a tower
_SPARE, _MOST_SPARE = 0.6, 150  # a gap's search goes further each way by this share of its length
_TALL = 96  # disparity; anything higher is sought again, even within the first search's range
_LEAST_FOOT = 150  # the area from which streaks start
_STREAK_SAMPLES = 12
_STREAK_SHARE = 0.75  # of those samples, that lie in a gap
# The higher searches of a pair may cover this share of its pixels, and this many more.
_HIGHER_SHARE, _HIGHER_PIXELS = 0.05, 2.5e5


def find_gaps(
    geometry: PairGeometry, extent: TileExtent, cells: Grid, owned: np.ndarray, sure: np.ndarray
) -> np.ndarray:
    """The slim gaps (n, 5) between the `sure` ones of a tile's `cells`.

    Each has its bounds along the pair's axes, and the area in pixels from which streaks start.
    """

    def size(pixels: int) -> int:
        return 2 * int(pixels * geometry.pair.gsd / cells.cell_size / 2) + 1

    def at_least(pixels: int) -> np.ndarray:
        return ndimage.grey_opening(gaps, size(pixels), mode="constant")

    inside = geometry.pair.region.mask(cells)
    gaps = owned & inside & ~sure
    slim = at_least(_EDGE) & ~at_least(_BROAD)
    labels, count = ndimage.label(ndimage.maximum_filter(slim, size(_BRIDGE)))
    if not count:
        return np.empty((0, 5))
    rows, cols = np.nonzero(slim)
    x, y = cells.pixel_to_world(cols, rows)
    places = np.column_stack(geometry.to_axes(x, y))
    first, last = np.full((count, 2), np.inf), np.full((count, 2), -np.inf)
    np.minimum.at(first, labels[slim] - 1, places)
    np.maximum.at(last, labels[slim] - 1, places)

    slopes = geometry.steeper_slope(geometry.seed_surface.drape(np.column_stack([x, y])))
    rise = np.linspace(0, _least_height(geometry, extent), _STREAK_SAMPLES)[:, None]
    cols, rows = cells.world_to_pixel(x - rise * slopes[:, 0], y - rise * slopes[:, 1])
    unknown = 0.5  # a streak may go on in the next tile
    hidden = ndimage.map_coordinates(
        np.where(owned, gaps, unknown * inside), np.nan_to_num([rows, cols]), order=0, cval=unknown
    )
    starts = np.bincount(labels[slim] - 1, hidden.mean(axis=0) >= _STREAK_SHARE, count)
    areas = starts * (cells.cell_size / geometry.pair.gsd) ** 2
    return np.column_stack([first - cells.cell_size, last + cells.cell_size, areas])


def higher_searches(
    geometry: PairGeometry, extents: Sequence[TileExtent], gaps: Sequence[np.ndarray]
) -> list[TileExtent]:
    """The gaps of a pair's tiles that a tower could have left, within a budget of pixels."""
    pair, found = geometry.pair, []
    for extent, starts in _joined(geometry, extents, gaps):
        left, bottom, right, top = extent.bounds
        length = max(right - left, top - bottom)
        if starts >= _LEAST_FOOT and length / pair.gsd <= _LONGEST:
            # The matcher often fills in a part of the streaks, which may split their gap in two.
            spare = min(_SPARE * length, _MOST_SPARE * pair.gsd)
            bounds = Bounds(left - spare, bottom, right + spare, top).padded(_BRIDGE * pair.gsd)
            width, height = np.subtract(bounds[2:], bounds[:2]) / pair.gsd + 2 * CONTEXT
            found.append((starts, width * height, replace(extent, bounds=bounds)))
    chosen, budget = [], _HIGHER_SHARE * pair.region.area / pair.gsd**2 + _HIGHER_PIXELS
    # A pond starts more streaks than a tower does, but fewer for the pixels that it costs.
    for _, pixels, extent in sorted(found, key=lambda each: -each[0] / each[1]):
        if pixels <= budget:
            budget -= pixels
            chosen.append(extent)
    return chosen


def _least_height(geometry: PairGeometry, extent: TileExtent) -> float:
    return min(extent.highest, _TALL * geometry.pair.height_per_pixel)


def _joined(
    geometry: PairGeometry, extents: Sequence[TileExtent], gaps: Sequence[np.ndarray]
) -> list[tuple[TileExtent, float]]:
    """The gaps of all tiles, with their starts. Those that meet across an edge become one."""
    tiles = np.repeat(np.arange(len(gaps)), [len(own) for own in gaps])
    if not len(tiles):
        return []
    boxes, starts = np.split(np.concatenate(gaps), [4], axis=1)
    reach = _BRIDGE * geometry.pair.gsd
    edges = np.array([extent.bounds for extent in extents])[tiles]
    at_edge = np.flatnonzero((np.abs(boxes - edges) < reach).any(axis=1))
    links = sparse.lil_array((len(boxes), len(boxes)), dtype=bool)
    near, owners = boxes[at_edge], tiles[at_edge]
    for index in at_edge:
        meets = (near[:, :2] < boxes[index, 2:] + reach) & (boxes[index, :2] < near[:, 2:] + reach)
        links[index, at_edge[meets.all(axis=1) & (owners != tiles[index])]] = True
    _, groups = connected_components(links, directed=False)
    return [
        (
            TileExtent(
                Bounds(*boxes[own, :2].min(axis=0).tolist(), *boxes[own, 2:].max(axis=0).tolist()),
                min(extents[tile].lowest for tile in tiles[own]),
                min(_least_height(geometry, extents[tile]) for tile in tiles[own]),
                is_higher=True,
            ),
            float(starts[own].sum()),
        )
        for (own,) in ndimage.value_indices(groups).values()
    ]
