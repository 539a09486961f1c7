"""Tables of cameras from text or from a vector layer, with the CRS that comes with them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ....protocol.messages import UserError
from ..library import ogr
from ..tables import Row, Table, open_table
from ..vectors import layer_crs, open_layer
from .columns import KNOWN_HEADINGS
from .dialects import with_full_header

MAX_ROWS = 500_000
_LAYER_SUFFIXES = {".gpkg", ".shp", ".geojson", ".fgb", ".gdb", ".sqlite", ".dbf", ".gml", ".kml"}
_OTHER_GDAL_SUFFIXES = {".json", ".xlsx", ".ods"}
_GEOMETRY = ["geometry x", "geometry y", "geometry z"]


@dataclass(frozen=True)
class LayerTable(Table):
    """A layer's attributes, followed by the coordinates of its points."""

    features: list[Row] = field(default_factory=list)
    crs: str = ""

    def rows(self) -> Iterator[Row]:
        return iter(self.features)


def open_camera_table(source: str) -> Table:
    suffix = Path(source).suffix.lower()
    if "|" in source or suffix in _LAYER_SUFFIXES | _OTHER_GDAL_SUFFIXES:
        return _layer_table(source)
    return with_full_header(open_table(source, KNOWN_HEADINGS))


def all_rows(table: Table) -> list[Row]:
    rows = list(islice(table.rows(), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise UserError(
            "too_large",
            "{file} has more than {limit} rows, too many for cameras. Choose another file.",
            file=table.source,
            limit=MAX_ROWS,
        )
    return rows


def _layer_table(source: str) -> LayerTable:
    with open_layer(source) as layer:
        fields = [each.GetName() for each in layer.schema]
        features = [
            (number, [*(_text(feature.GetField(name)) for name in fields), *_point(feature)])
            for number, feature in enumerate(islice(layer, MAX_ROWS + 1), 1)
        ]
        crs = layer_crs(layer)
    if not features:
        raise UserError("no_table", "{file} has no rows. Choose another layer.", file=source)
    width = max(len(cells) for _, cells in features)
    header = (fields + _GEOMETRY)[:width]
    return LayerTable(source, header, width, features=features, crs=crs)


def _text(value: object) -> str:
    """Whole numbers lose their ".0", since they may be the names of images."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _point(feature: ogr.Feature) -> list[str]:
    shape = feature.GetGeometryRef()
    if shape and shape.GetGeometryName() == "MULTIPOINT" and shape.GetGeometryCount() == 1:
        shape = shape.GetGeometryRef(0)
    if not shape or shape.IsEmpty() or shape.GetGeometryName() != "POINT":
        return []
    return [_text(value) for value in shape.GetPoint()[: 3 if shape.Is3D() else 2]]
