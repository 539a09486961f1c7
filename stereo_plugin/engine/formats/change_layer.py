"""The layer of changes, with its style."""

from dataclasses import astuple, dataclass, fields
from pathlib import Path

from .crs import horizontal
from .layer_files import STYLES, add_feature, new_layer_file
from .library import gdal, ogr, spatial_reference
from .polygons import Polygons
from .styles import style

LAYER = "changes"
_FIELD_TYPES: dict[object, int] = {
    str: ogr.OFTString,
    float: ogr.OFTReal,
    int | None: ogr.OFTInteger,
}


@dataclass(frozen=True)
class ChangeAttributes:
    change: str  # rose or fell
    area_m2: float
    height_m: float  # the median; like the next two, negative where it fell
    max_height_m: float
    volume_m3: float
    confidence: float
    old_class: int | None
    old_class_name: str


def outlines(raster: Path, crs: str, least_area: float) -> list[tuple[int, Polygons]]:
    """Each connected region of one value in the first band, if it has that area in map units."""
    store = raster.with_suffix(".gpkg")
    with new_layer_file(store) as dataset, gdal.Open(str(raster)) as source:
        layer = dataset.CreateLayer("regions", options=["SPATIAL_INDEX=NO"])
        layer.CreateField(ogr.FieldDefn("value", ogr.OFTInteger))
        band = source.GetRasterBand(1)
        layer.StartTransaction()
        gdal.Polygonize(band, band.GetMaskBand(), layer, 0)
        layer.CommitTransaction()
        return [
            (feature["value"], Polygons(feature.GetGeometryRef().ExportToWkt(), crs))
            for feature in layer
            if feature.GetGeometryRef().GetArea() >= least_area
        ]


def write_changes(path: Path, changes: list[tuple[Polygons, ChangeAttributes]], crs: str) -> None:
    with new_layer_file(path) as dataset:
        layer = dataset.CreateLayer(LAYER, spatial_reference(horizontal(crs)), ogr.wkbPolygon)
        for field in fields(ChangeAttributes):
            layer.CreateField(ogr.FieldDefn(field.name, _FIELD_TYPES[field.type]))
        layer.StartTransaction()
        for outline, change in changes:
            add_feature(layer, astuple(change), ogr.CreateGeometryFromWkt(outline.wkt))
        layer.CommitTransaction()
        if path.suffix.lower() == ".gpkg":
            _embed_style(dataset, layer.GetGeometryColumn())
        else:
            path.with_suffix(".qml").write_text(style(LAYER), "utf-8")


def _embed_style(dataset: gdal.Dataset, geometry_column: str) -> None:
    row = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": LAYER,
        "f_geometry_column": geometry_column,
        "styleName": LAYER,
        "styleQML": style(LAYER),
        "styleSLD": "",
        "useAsDefault": 1,
        "description": "",
        "owner": "",
        "ui": "",
        "update_time": None,
    }
    kinds = {"useAsDefault": ogr.OFTInteger, "update_time": ogr.OFTDateTime}
    table = dataset.CreateLayer(STYLES, None, ogr.wkbNone, ["FID=id"])
    for name in row:
        table.CreateField(ogr.FieldDefn(name, kinds.get(name, ogr.OFTString)))
    add_feature(table, tuple(row.values()))
