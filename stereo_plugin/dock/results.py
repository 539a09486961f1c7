"""Puts results on the map, grouped and styled."""

from __future__ import annotations

import shutil
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsLayerTreeGroup,
    QgsLineSymbol,
    QgsMapLayer,
    QgsPointCloudLayer,
    QgsProject,
    QgsRasterDemTerrainProvider,
    QgsRasterLayer,
)
from qgis.PyQt.QtGui import QPainter

from ..algorithms.styles import style_hillshade, style_ramp, style_surface
from ..paths import bundled
from ..translation import tr

_ROLE = "stereodsm/role"


class Role(Enum):
    SURFACE = "surface"
    PICTURE = "picture"  # only to be looked at, so never offered as an input


def role_of(layer: QgsMapLayer) -> Role | None:
    role = layer.customProperty(_ROLE)
    return Role(role) if role else None


def layer_of(source: str) -> QgsMapLayer | None:
    """The project's layer that shows a raster's heights."""
    layers = QgsProject.instance().mapLayers().values()
    showing = (layer for layer in layers if layer.source() == source)
    return next((layer for layer in showing if role_of(layer) is not Role.PICTURE), None)


def new_group(name: str) -> QgsLayerTreeGroup:
    return QgsProject.instance().layerTreeRoot().insertGroup(0, name)


def layer_group(layer: QgsMapLayer) -> QgsLayerTreeGroup:
    return QgsProject.instance().layerTreeRoot().findLayer(layer).parent()


def add_layer(
    layer: QgsMapLayer,
    group: QgsLayerTreeGroup,
    role: Role | None = None,
    shown: bool = True,
    position: int = 0,
) -> Any:
    """`position` is 0 for the top of the group, and -1 for its bottom."""
    if role is not None:
        layer.setCustomProperty(_ROLE, role.value)
    QgsProject.instance().addMapLayer(layer, addToLegend=False)
    node = group.insertLayer(position, layer)
    node.setItemVisibilityChecked(shown)
    node.setExpanded(shown and role is not None and position == 0)
    return layer


def raster(path: str, name: str = "") -> QgsRasterLayer:
    options = QgsRasterLayer.LayerOptions()
    options.skipCrsValidation = True
    return QgsRasterLayer(path, name or Path(path).stem, "gdal", options)


def add_surface(
    path: str,
    height_range: list[float] | None = None,
    quality: str | None = None,
    points: str | None = None,
    name: str = "",
) -> QgsRasterLayer:
    """Colour relief over hillshade, in a group of their own."""
    name = name or Path(path).stem
    group = new_group(name)
    surface = raster(path, name)
    style_surface(surface, height_range)
    _add_over_hillshade(surface, path, group, Role.SURFACE)
    if quality:
        # With a style beside it, QGIS does not stall over the histograms of all its bands.
        if not (style := Path(quality).with_suffix(".qml")).exists():
            with suppress(OSError):
                shutil.copyfile(bundled("resources", "styles", "viridis.qml"), style)
        confidence = raster(quality, tr("{name} confidence", name=name))
        style_ramp(confidence, "viridis", [0, 1])
        add_layer(confidence, group, Role.PICTURE, shown=False)
    if points:
        add_point_cloud(points, group)
    return surface


def add_point_cloud(path: str, group: QgsLayerTreeGroup) -> QgsPointCloudLayer | None:
    """Adds it unticked. Returns None where QGIS is built without PDAL."""
    cloud = QgsPointCloudLayer(path, Path(path).stem, "pdal")
    return add_layer(cloud, group, shown=False) if cloud.isValid() else None


def add_difference(path: str, dsm: str, group_name: str) -> None:
    """Over the DSM's hillshade, so that the cells between laser points do not speckle it."""
    _add_over_hillshade(raster(path), dsm, new_group(group_name), Role.PICTURE)


def _add_over_hillshade(
    layer: QgsRasterLayer, dsm: str, group: QgsLayerTreeGroup, role: Role
) -> None:
    hillshade = raster(dsm, tr("{name} hillshade", name=Path(dsm).stem))
    style_hillshade(hillshade, is_faint=role is Role.PICTURE)
    add_layer(hillshade, group, Role.PICTURE)
    layer.setBlendMode(QPainter.CompositionMode.CompositionMode_Multiply)
    add_layer(layer, group, role)


def use_as_terrain(surface: QgsRasterLayer) -> None:
    """For new 3D views. A terrain that the analyst chose is left alone."""
    heights = QgsProject.instance().elevationProperties()
    terrain = heights.terrainProvider()
    is_ours = isinstance(terrain, QgsRasterDemTerrainProvider) and (
        terrain.layer() is None or role_of(terrain.layer()) is Role.SURFACE
    )
    if is_ours or terrain.type() == "flat":
        terrain = QgsRasterDemTerrainProvider()
        terrain.setLayer(surface)
        heights.setTerrainProvider(terrain)


def show_in_profiles(layer: QgsMapLayer, colour: str) -> None:
    """Has QGIS's elevation profile draw a surface as a line, and points at their own heights."""
    heights = layer.elevationProperties()
    if layer.type() == Qgis.LayerType.Raster:
        heights.setEnabled(True)
        heights.setProfileSymbology(Qgis.ProfileSurfaceSymbology.Line)
        heights.setProfileLineSymbol(QgsLineSymbol.createSimple({"color": colour, "width": "0.5"}))
    elif layer.type() == Qgis.LayerType.Vector:
        heights.setClamping(Qgis.AltitudeClamping.Absolute)
    layer.setCustomProperty("_include_in_elevation_profiles", True)
