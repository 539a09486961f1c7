import numpy as np
import pytest

from stereo_plugin.engine.formats.library import gdal, gdal_array, ogr, spatial_reference


@pytest.fixture
def raster(tmp_path):
    """Writes an array with plain GDAL, the way other programs do."""

    def write(values, name="räster 1.tif", *, transform=None, crs="", nodata=None, options=()):
        source = gdal_array.OpenArray(np.ascontiguousarray(values))
        dataset = gdal.GetDriverByName("MEM").CreateCopy("", source)
        if transform:
            dataset.SetGeoTransform(transform)
        if crs:
            dataset.SetSpatialRef(spatial_reference(crs))
        path = tmp_path / name
        gdal.Translate(str(path), dataset, noData=nodata, creationOptions=list(options))
        return path

    return write


@pytest.fixture
def vector(tmp_path):
    """Adds a layer of (WKT, attributes) features to a GeoPackage."""

    def write(features, crs, name="layer"):
        path = tmp_path / "layers.gpkg"
        driver = ogr.GetDriverByName("GPKG")
        with driver.Open(str(path), 1) if path.exists() else driver.CreateDataSource(path) as file:
            layer = file.CreateLayer(name, spatial_reference(crs))
            for field, value in features[0][1].items():
                kind = ogr.OFTString if isinstance(value, str) else ogr.OFTReal
                layer.CreateField(ogr.FieldDefn(field, kind))
            for wkt, attributes in features:
                feature = ogr.Feature(layer.GetLayerDefn())
                feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
                for field, value in attributes.items():
                    feature[field] = value
                layer.CreateFeature(feature)
        return path

    return write
