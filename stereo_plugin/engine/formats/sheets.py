"""Map sheets from an index layer."""

import re
from collections import Counter

from ...protocol.messages import UserError
from ..core.grid import Grid
from .crs import transform_bounds
from .library import ogr
from .polygons import Polygons, polygons_of
from .vectors import check_field, layer_crs, open_layer


def read_sheets(source: str, field: str | None, grid: Grid) -> dict[str, Polygons]:
    """The sheets near `grid`, in its CRS, by a name that is safe within a file name."""
    with open_layer(source) as layer:
        crs = layer_crs(layer)
        layer.SetSpatialFilterRect(*transform_bounds(grid.crs, crs, grid.bounds))
        features = list(layer)
        fields = {each.GetName(): each.GetType() for each in layer.schema}
        if field is None:
            texts = (name for name, kind in fields.items() if kind == ogr.OFTString)
            field = next((name for name in texts if not _clashes(_names(features, name))), None)
        else:
            check_field(layer, field, source)
        names = _names(features, field)
        outlines = [polygons_of(feature, crs) for feature in features]
    if clashes := _clashes(names):
        raise UserError(
            "bad_option",
            "In {file}, the sheet name '{name}' is empty or not unique. Choose another field.",
            file=source,
            name=clashes[0],
        )
    named = zip(names, outlines, strict=True)
    return {name: outline.to_crs(grid.crs) for name, outline in named if not outline.is_empty}


def _names(features: list[ogr.Feature], field: str | None) -> list[str]:
    texts = (each.GetFieldAsString(field) if field else str(each.GetFID()) for each in features)
    return [re.sub(r"[^\w.+-]+", "-", text.strip())[:100] for text in texts]


def _clashes(names: list[str]) -> list[str]:
    """Letter case does not tell files apart on Windows and macOS."""
    counts = Counter(name.casefold() for name in names)
    return [name for name in names if not name or counts[name.casefold()] > 1]
