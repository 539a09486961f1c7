"""Lakes to flatten, from a polygon layer."""

from contextlib import suppress
from typing import NamedTuple

from ...protocol.messages import UserError
from ..core.grid import Grid
from .heights import is_height
from .library import ogr
from .polygons import Polygons, polygons_of, require_polygons, surroundings
from .vectors import check_field, layer_crs, open_layer


class Lake(NamedTuple):
    outline: Polygons
    level: float | None  # None for that of its shore


def read_lakes(source: str, field: str | None, grid: Grid) -> list[Lake]:
    """Those on `grid`, in its CRS. Each part of a multipolygon is a lake of its own."""
    with open_layer(source) as layer:
        crs = layer_crs(layer)
        if field:
            check_field(layer, field, source)
        require_polygons(layer, source)
        around = surroundings(grid.bounds, grid.crs, crs)
        layer.SetSpatialFilterRect(*around.bounds)
        whole, lakes = Polygons.from_bounds(grid.bounds, grid.crs), []
        for feature in layer:
            for part in polygons_of(feature, crs).intersection(around).to_crs(grid.crs).parts():
                if not (outline := part.intersection(whole)).is_empty:
                    lakes.append(Lake(outline, _level(feature, field, source) if field else None))
    return lakes


def _level(feature: ogr.Feature, field: str, source: str) -> float | None:
    if not (text := feature.GetFieldAsString(field).strip()):
        return None
    with suppress(ValueError):
        if is_height(level := float(text.replace(",", "."))):
            return level
    raise UserError(
        "bad_option",
        "In {file}, the level '{value}' is no height. Correct it, or choose another field.",
        file=source,
        value=text,
    )
