"""Large height offsets, and what usually causes them."""

import numpy as np

from ...protocol.messages import Message, UserError
from ..core.statistics import median_and_nmad
from .sample import PointSample
from .surface import ScoredSurface
from .tiles import PointTiles

_FOOT = 0.3048
_LARGE, _LARGE_NMADS = 0.5, 1.5  # an offset beyond both, the first in metres, is reported
_UNIT_RESIDUAL, _UNIT_SPREAD = 0.1, 1.2  # the most error and spread that the right unit leaves
_GEOID_HEIGHTS = (5, 110)  # metres; the geoid is never further from the ellipsoid
_NEAR_TERRAIN = 2.0  # metres
_LOWEST_PERCENT = 2


def refuse_elevations(tiles: PointTiles, surface: ScoredSurface, dtm: str) -> None:
    """Heights above `dtm` can be held only against a reference whose ground is at zero too."""
    sample = PointSample.draw(tiles, surface, margin=1)
    errors = sample.errors()
    if np.isnan(errors).all():
        return
    ground = np.percentile(sample.z, _LOWEST_PERCENT)
    if min(abs(ground), abs(np.nanmedian(errors))) > _NEAR_TERRAIN:
        raise UserError(
            "above_dtm",
            "{name} holds heights above {dtm}, and the reference holds elevations. Use the DSM "
            "that it was exported from.",
            name=surface.name,
            dtm=dtm,
        )


def offset_warning(tiles: PointTiles, surface: ScoredSurface) -> Message | None:
    sample = PointSample.draw(tiles, surface, margin=1)
    errors = sample.errors()
    measured = ~np.isnan(errors)
    if not measured.any():
        return None
    errors, reference = errors[measured], sample.z[measured]
    offset, spread = median_and_nmad(errors)
    if abs(offset) + spread < _LARGE:
        return None

    for ratio in (_FOOT, 1 / _FOOT):
        # On a hill, a wrong unit shows in the spread too, which tells it from a wrong datum.
        left_over, narrowed = median_and_nmad(errors + reference * (1 - ratio))
        if (
            abs(left_over) + narrowed < _UNIT_RESIDUAL * (abs(offset) + spread)
            and narrowed < _UNIT_SPREAD * spread
        ):
            return Message(
                "The heights of {name} are {ratio:.2f} times the reference's: one of them is in "
                "feet and is read as metres, or the reverse. Set --reference-z-unit, or mend the "
                "DSM's CRS.",
                name=surface.name,
                ratio=ratio,
            )
    if abs(offset) < max(_LARGE, _LARGE_NMADS * spread):
        return None
    if _GEOID_HEIGHTS[0] <= abs(offset) <= _GEOID_HEIGHTS[1]:
        return Message(
            "{name} is offset by {offset:+.1f} m. The likely cause is the height datum: one side "
            "is on the ellipsoid and the other on the geoid. State both datums, or use --align.",
            name=surface.name,
            offset=offset,
        )
    return Message(
        "{name} is offset by {offset:+.2f} m. Likely causes are two national height datums, or "
        "an error in the camera heights or the orthophotos' DEM. --align scores it without the "
        "offset.",
        name=surface.name,
        offset=offset,
    )
