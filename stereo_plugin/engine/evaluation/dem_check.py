"""Whether the DEM that a DSM was made with was the one that its orthophotos were projected on.

A wrong DEM passes its error into the heights, metre for metre, and leaves no y-parallax. A right
one does not, however coarse it is. So on open ground a wrong DEM and the DSM err alike.
"""

import numpy as np

from ...protocol.messages import Message
from ..core.statistics import median_and_nmad
from .sample import PointSample
from .surface import ScoredSurface
from .tiles import PointTiles

_BLOCK_METRES, _LEAST_BLOCK_CELLS = 10, 8  # wide enough that most blocks hold some ground
_GROUND_METRES, _GROUND_CELLS = 1.0, 2  # a point this near a block's lowest is taken as ground
_LEAST_BLOCKS = 12
_LEAST_ERROR_METRES, _LEAST_ERROR_CELLS = 0.15, 0.5  # less is the noise of matching
_LEAST_OFFSET = 0.5  # metres
_MOST_UNEXPLAINED = 0.5**0.5  # of the DSM's error without the DEM's: half of its variance
_OUTLIER_NMADS = 3


def dem_warning(tiles: PointTiles, dsm: ScoredSurface, dem: ScoredSurface) -> Message | None:
    of_dsm, of_dem = _ground_errors(tiles, dsm, dem)
    if len(of_dsm) < _LEAST_BLOCKS:
        return None
    offset, spread = median_and_nmad(of_dsm)
    offset_left, spread_left = median_and_nmad(of_dsm - of_dem)
    least = max(_LEAST_ERROR_METRES, _LEAST_ERROR_CELLS * tiles.cell_metres)
    if spread > least and spread_left < _MOST_UNEXPLAINED * spread:
        return Message(
            "The error of {name} follows the difference between {dem} and the reference's ground: "
            "it varies by {spread:.2f} m, and by {left:.2f} m without that difference. The "
            "orthophotos were probably not projected on {dem}. Reconstruct with --ortho-dem set "
            "to the DEM that their supplier used.",
            name=dsm.name,
            dem=dem.name,
            spread=spread,
            left=spread_left,
        )
    is_shared = abs(offset_left) + spread_left < _MOST_UNEXPLAINED * abs(offset)
    if is_shared and abs(offset) > max(least, _LEAST_OFFSET):
        return Message(
            "{name} and {dem} both lie {offset:+.2f} m from the reference's ground. Either the "
            "orthophotos were not projected on {dem}, so that --ortho-dem is wrong, or the "
            "reference has another height datum than the cameras and the DEM.",
            name=dsm.name,
            dem=dem.name,
            offset=offset,
        )
    return None


def _ground_errors(tiles: PointTiles, dsm: ScoredSurface, dem: ScoredSurface) -> np.ndarray:
    """The median error of the DSM and of the DEM on the ground of each block, as (2, blocks).

    Ground is chosen without the DSM, whose noise would otherwise select its own agreement.
    """
    sample = PointSample.draw(tiles, dsm, margin=1)
    errors = np.stack([sample.errors(), sample.over(dem).errors()])
    known = np.isfinite(errors).all(axis=0)
    if not known.any():
        return errors[:, known]
    side = max(round(_BLOCK_METRES / tiles.cell_metres), _LEAST_BLOCK_CELLS)
    blocks = sample.blocks(side)[known]
    order = np.argsort(blocks)
    by_block = np.split(errors[:, known][:, order], np.flatnonzero(np.diff(blocks[order])) + 1, 1)
    reach = max(_GROUND_METRES, _GROUND_CELLS * tiles.cell_metres)
    ground = (block[:, block[1] > block[1].max() - reach] for block in by_block)
    medians = np.column_stack([np.median(block, axis=1) for block in ground])
    # Blocks of nothing but roof or crown lie far above the DEM.
    usual, spread = median_and_nmad(medians[1])
    return medians[:, medians[1] >= usual - max(_OUTLIER_NMADS * spread, _GROUND_METRES)]
