"""The layer of changes, with its style."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from ...protocol.messages import UserError
from .crs import horizontal
from .library import gdal, ogr, reading, spatial_reference, writing
from .polygons import Polygons
from .styles import style

LAYER = "changes"
_STYLES = "layer_styles"  # the table in which QGIS looks for a GeoPackage's styles
_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}
_FIELD_TYPES: dict[object, int] = {
    str: ogr.OFTString,
    float: ogr.OFTReal,
    int | None: ogr.OFTInteger,
}


@dataclass(frozen=True)
class Change:
    change: str  # rose or fell
    area_m2: float
    height_m: float  # the median; like the next two, negative where it fell
    max_height_m: float
    volume_m3: float
    confidence: float
    old_class: int | None
    old_class_name: str


def check_output(output: str) -> None:
    path = Path(output)
    if path.suffix.lower() not in _DRIVERS:
        raise UserError(
            "bad_format",
            "{file} cannot hold the changes. Choose a .gpkg, .geojson or .shp file.",
            file=output,
        )
    if path.suffix.lower() == ".gpkg" and path.is_file() and path.stat().st_size:
        with reading(output):
            dataset = gdal.OpenEx(output)
            names = {dataset.GetLayer(at).GetName() for at in range(dataset.GetLayerCount())}
        if names - {LAYER, _STYLES} or dataset.RasterCount or dataset.GetSubDatasets():
            raise UserError(
                "output_in_use",
                "{file} holds other layers, which would be lost. Choose another name.",
                file=output,
            )


def outlines(raster: Path, crs: str, least_area: float) -> Iterator[tuple[int, Polygons]]:
    """Each connected region of one value in the first band, if it has that area in map units."""
    store = raster.with_suffix(".gpkg")
    with writing(store):
        dataset = gdal.GetDriverByName("GPKG").Create(str(store), 0, 0, 0, gdal.GDT_Unknown)
        layer = dataset.CreateLayer("regions", options=["SPATIAL_INDEX=NO"])
        layer.CreateField(ogr.FieldDefn("value", ogr.OFTInteger))
        source = gdal.Open(str(raster))
        band = source.GetRasterBand(1)
        layer.StartTransaction()
        gdal.Polygonize(band, band.GetMaskBand(), layer, 0)
        layer.CommitTransaction()
    for feature in layer:
        if feature.GetGeometryRef().GetArea() >= least_area:
            yield feature["value"], Polygons(feature.GetGeometryRef().ExportToWkt(), crs)


def write_changes(path: Path, changes: list[tuple[Polygons, Change]], crs: str) -> None:
    driver = _DRIVERS[path.suffix.lower()]
    with (
        writing(path),
        gdal.GetDriverByName(driver).Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as dataset,
    ):
        layer = dataset.CreateLayer(LAYER, spatial_reference(horizontal(crs)), ogr.wkbPolygon)
        for field in fields(Change):
            layer.CreateField(ogr.FieldDefn(field.name, _FIELD_TYPES[field.type]))
        layer.StartTransaction()
        for outline, change in changes:
            _add(layer, astuple(change), ogr.CreateGeometryFromWkt(outline.wkt))
        layer.CommitTransaction()
        if driver == "GPKG":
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
    table = dataset.CreateLayer(_STYLES, None, ogr.wkbNone, ["FID=id"])
    for name in row:
        table.CreateField(ogr.FieldDefn(name, kinds.get(name, ogr.OFTString)))
    _add(table, tuple(row.values()))


def _add(layer: ogr.Layer, values: tuple, shape: ogr.Geometry | None = None) -> None:
    feature = ogr.Feature(layer.GetLayerDefn())
    for index, value in enumerate(values):
        if value is not None:
            feature.SetField(index, value)
    if shape is not None:
        feature.SetGeometry(shape)
    layer.CreateFeature(feature)
