"""Files that hold one layer of results."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...protocol.messages import UserError
from .library import gdal, ogr, reading, writing

STYLES = "layer_styles"  # the table in which QGIS looks for a GeoPackage's styles
_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}


def check_layer_file(output: str, layer: str) -> None:
    if Path(output).suffix.lower() not in _DRIVERS:
        raise UserError(
            "bad_format", "{file} must end in .gpkg, .geojson or .shp. Rename it.", file=output
        )
    refuse_other_layers(output, layer)


def refuse_other_layers(output: str, layer: str) -> None:
    """A GeoPackage may be replaced only if it holds no more than an earlier `layer`."""
    path = Path(output)
    if path.suffix.lower() == ".gpkg" and path.is_file() and path.stat().st_size:
        with reading(output), gdal.OpenEx(output, gdal.OF_VERBOSE_ERROR) as dataset:
            names = {dataset.GetLayer(at).GetName() for at in range(dataset.GetLayerCount())}
            if dataset.RasterCount:
                names.add(dataset.GetMetadataItem("IDENTIFIER"))
            has_several_rasters = bool(dataset.GetSubDatasets())
        if names - {layer, STYLES} or has_several_rasters:
            raise UserError(
                "output_in_use",
                "{file} holds other layers, which would be lost. Choose another name.",
                file=output,
            )


@contextmanager
def new_layer_file(path: Path) -> Iterator[gdal.Dataset]:
    driver = gdal.GetDriverByName(_DRIVERS[path.suffix.lower()])
    created = path.with_suffix(path.suffix.lower())  # as the shapefile driver would name it
    with writing(path):
        with driver.Create(str(created), 0, 0, 0, gdal.GDT_Unknown) as dataset:
            yield dataset
        # GeoJSON does not tell when its last bytes found no room.
        gdal.OpenEx(str(created), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR).Close()
    created.replace(path)


def add_feature(layer: ogr.Layer, values: tuple, shape: ogr.Geometry | None = None) -> None:
    feature = ogr.Feature(layer.GetLayerDefn())
    for index, value in enumerate(values):
        if value is not None:
            feature.SetField(index, value)
    if shape is not None:
        feature.SetGeometry(shape)
    layer.CreateFeature(feature)
