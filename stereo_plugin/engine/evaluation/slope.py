"""The slope of the reference. A DSM's own slope would blame its blunders on the terrain."""

from itertools import pairwise

import numpy as np

from .tiles import TILE, PointTile

POINTS_PER_PATCH = 8
_EDGES = (0, 5, 15, 30, 45, 90)  # degrees
BANDS: list[tuple[int, int] | None] = [*pairwise(_EDGES), None]  # None: too few points


def slope_bands(tile: PointTile, patch: int, cell_size: float) -> tuple[np.ndarray, int]:
    """For each patch, the index in BANDS of the plane that fits its points; and how many
    patches hold a point. `cell_size` is in metres.
    """
    patches = (TILE // patch) ** 2
    sums = np.zeros((9, patches))
    for batch in tile.batches():
        index, x, y, z = batch.patches(patch), batch.col, batch.row, batch.z
        for total, term in zip(
            sums, (None, x, y, z, x * x, x * y, y * y, x * z, y * z), strict=True
        ):
            total += np.bincount(index, term, patches)

    bands = np.full(patches, BANDS.index(None), np.uint8)
    enough = np.flatnonzero(sums[0] >= 3)
    x, y, z, xx, xy, yy, xz, yz = sums[1:, enough] / sums[0, enough]
    xx, xy, yy, xz, yz = xx - x * x, xy - x * y, yy - y * y, xz - x * z, yz - y * z
    determinant = xx * yy - xy**2
    rise = np.hypot(xz * yy - yz * xy, yz * xx - xz * xy)
    degrees = np.degrees(np.arctan2(rise, determinant * cell_size))
    spread_out = determinant > 1e-4 * patch**4  # points along one scan line fix no plane
    bands[enough[spread_out]] = np.digitize(degrees[spread_out], _EDGES[1:-1])
    return bands, int(np.count_nonzero(sums[0]))
