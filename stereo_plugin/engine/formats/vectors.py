"""Vector layers, named as QGIS names them: `file.gpkg|layername=roads|subset=lanes > 1`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ...protocol.messages import UserError
from .library import gdal, ogr, reading, wkt_of


@contextmanager
def open_layer(source: str | os.PathLike[str]) -> Iterator[ogr.Layer]:
    source = os.fspath(source)
    head, _, subset = source.partition("|subset=")  # last, since SQL may hold a bar
    path, *parts = head.split("|")
    settings = dict(part.partition("=")[::2] for part in parts)
    with reading(source), gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR) as dataset:
        names = [dataset.GetLayer(index).GetName() for index in range(dataset.GetLayerCount())]
        numbered = {str(index): name for index, name in enumerate(names)}
        only = names[0] if len(names) == 1 else None
        name = settings.get("layername") or numbered.get(settings.get("layerid", ""), only)
        if name not in names:
            raise UserError(
                "which_layer",
                "{file} holds these layers: {layers}. Name one, as in {file}|layername=NAME.",
                file=path,
                layers=", ".join(names),
            )
        layer = dataset.GetLayerByName(name)
        if subset:
            layer.SetAttributeFilter(subset)
        yield layer


def layer_crs(layer: ogr.Layer) -> str:
    reference = layer.GetSpatialRef()
    is_undefined = reference is not None and (reference.GetName() or "").startswith("Undefined")
    return "" if is_undefined else wkt_of(reference)


def check_field(layer: ogr.Layer, field: str, source: str) -> None:
    names = [each.GetName() for each in layer.schema]
    if field.casefold() not in map(str.casefold, names):
        raise UserError(
            "bad_option",
            "{file} has no field '{field}'. Choose one of: {fields}.",
            file=source,
            field=field,
            fields=", ".join(names),
        )
