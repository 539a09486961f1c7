"""Point layers, with heights in the geometry or in a field."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ....protocol.messages import UserError
from ....protocol.references import ReferenceSource
from ...core.grid import Bounds
from ..library import ogr
from ..vectors import layer_crs, open_layer
from .reader import (
    ATTRIBUTES,
    MOST_NAMED,
    Columns,
    Header,
    find_columns,
    find_name_column,
    point_name,
)

_NUMERIC = (ogr.OFTInteger, ogr.OFTInteger64, ogr.OFTReal)
_FEATURES_AT_ONCE = 100_000  # as Python objects they are large


class LayerReader:
    def __init__(self, source: ReferenceSource) -> None:
        self.source = source
        self._layer = str(replace(source, name="", crs="", z_offset=0))
        with open_layer(self._layer) as layer:
            names = [field.name if field.type in _NUMERIC else "" for field in layer.schema]
            fields = find_columns(names)
            self._height_field = fields.get("z")
            self._attributes = {role: fields[role] for role in ATTRIBUTES if role in fields}
            self._name_field = find_name_column([field.name for field in layer.schema])
            count = layer.GetFeatureCount()
            # Only short layers are named, and so only they pay for reading their text.
            texts = [at for at, field in enumerate(layer.schema) if field.type == ogr.OFTString]
            self._text_fields = texts if count <= MOST_NAMED else []
            first = next(self._rows(layer), None)
            self.header = Header(layer_crs(layer), count, first and (first[1], first[2]))

    def chunks(self, bounds: Bounds, size: int) -> Iterator[Columns]:
        with open_layer(self._layer) as layer:
            layer.SetSpatialFilterRect(*bounds)
            rows = self._rows(layer)
            while batch := list(islice(rows, min(size, _FEATURES_AT_ONCE))):
                names, *values = zip(*batch, strict=True)
                roles = "x", "y", "z", *self._attributes
                columns = dict(zip(roles, np.array(values, float), strict=True))
                if self.header.point_count <= MOST_NAMED:
                    columns["name"] = np.array(names)
                yield columns

    def _rows(self, layer: ogr.Layer) -> Iterator[tuple]:
        for feature in layer:
            shape = feature.GetGeometryRef()
            if shape is None or shape.IsEmpty():
                continue
            kind = ogr.GT_Flatten(shape.GetGeometryType())
            has_heights = shape.Is3D() or self._height_field is not None
            if kind not in (ogr.wkbPoint, ogr.wkbMultiPoint) or not has_heights:
                raise UserError(
                    "not_points",
                    "{file} does not hold points with heights. Choose a layer of 3D points, or "
                    "of points with a numeric field named z, height or elevation.",
                    file=self.source.path,
                )
            attributes = [feature.GetField(index) for index in self._attributes.values()]
            name = self._name_field is not None and feature.GetFieldAsString(self._name_field)
            name = point_name(
                name or str(feature.GetFID()), map(feature.GetField, self._text_fields)
            )
            for point in [shape] if kind == ogr.wkbPoint else shape:
                x, y, z = point.GetPoint()
                # Points that were drawn in 2D and saved as 3D all have z = 0.
                if z == 0 and self._height_field is not None:
                    z = feature.GetField(self._height_field)
                yield name, x, y, z, *attributes
