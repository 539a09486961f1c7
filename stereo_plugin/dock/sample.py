"""The generated sample survey as layers."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
)
from qgis.gui import QgsMapCanvas

from ..translation import tr
from .results import add_layer, add_point_cloud, new_group, raster


def add_sample(
    files: dict[str, Any], canvas: QgsMapCanvas
) -> tuple[list[QgsRasterLayer], QgsRasterLayer, QgsMapLayer | str]:
    """Adds them to whatever the project holds, and returns orthophotos, DEM and LiDAR."""
    project = QgsProject.instance()
    dem = raster(files["dtm"])
    if not project.mapLayers():
        project.setCrs(dem.crs())
        canvas.setDestinationCrs(dem.crs())
    group = new_group(tr("Sample survey"))
    add_layer(dem, group, shown=False)
    lidar = add_point_cloud(files["lidar"], group) or files["lidar"]
    images = [add_layer(raster(path), group) for path in files["orthophotos"]]
    canvas.setReferencedExtent(QgsReferencedRectangle(images[0].extent(), images[0].crs()))
    canvas.refresh()
    return images, dem, lidar
