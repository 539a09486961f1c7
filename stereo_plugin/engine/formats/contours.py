"""Contour lines, drawn by GDAL."""

from pathlib import Path

from .crs import horizontal
from .heights import HeightRaster
from .layer_files import new_layer_file
from .library import gdal, ogr, spatial_reference

LAYER = "contours"


def write_contours(path: Path, terrain: HeightRaster, interval: float) -> None:
    crs = spatial_reference(horizontal(terrain.grid.crs))
    with terrain.file.opened() as raster, new_layer_file(path) as dataset:
        layer = dataset.CreateLayer(LAYER, crs, ogr.wkbLineString)
        layer.CreateField(ogr.FieldDefn("height", ogr.OFTReal))
        options = [f"LEVEL_INTERVAL={interval}", "ELEV_FIELD=0", "NODATA=nan"]
        layer.StartTransaction()
        gdal.ContourGenerateEx(raster.GetRasterBand(1), layer, options)
        layer.CommitTransaction()
