"""Lakes to flatten, from a polygon layer."""

import math
from typing import NamedTuple

from ...protocol.messages import UserError
from ..core.grid import Grid
from .library import ogr
from .polygons import Polygons, no_polygons, polygons_of, surroundings
from .vectors import check_field, layer_crs, open_layer


class Lake(NamedTuple):
    outline: Polygons
    level: float | None  # None for that of its shore


def read_lakes(source: str, field: str | None, grid: Grid) -> list[Lake]:
    """Those on `grid`, in its CRS."""
    with open_layer(source) as layer:
        crs = layer_crs(layer)
        if field:
            check_field(layer, field, source)
        if all(polygons_of(feature, crs).is_empty for feature in layer):
            raise no_polygons(source)
        around = surroundings(grid.bounds, grid.crs, crs)
        layer.SetSpatialFilterRect(*around.bounds)
        whole, lakes = Polygons.from_bounds(grid.bounds, grid.crs), []
        for feature in layer:
            outline = polygons_of(feature, crs).intersection(around).to_crs(grid.crs)
            if not (outline := outline.intersection(whole)).is_empty:
                lakes.append(Lake(outline, _level(feature, field, source) if field else None))
    return lakes


def _level(feature: ogr.Feature, field: str, source: str) -> float | None:
    if not (text := feature.GetFieldAsString(field).strip()):
        return None
    try:
        if math.isfinite(level := float(text.replace(",", "."))):
            return level
    except ValueError:
        pass
    raise UserError(
        "bad_option",
        "In {file}, the level '{value}' is no number. Correct it, or choose another field.",
        file=source,
        value=text,
    )
