"""A checked survey on the map: its images, their labelled footprints and the stereo overlap."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFillSymbol,
    QgsGeometry,
    QgsPalLayerSettings,
    QgsProject,
    QgsTextBufferSettings,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtGui import QColor

from ..algorithms.loaded_layers import layers_showing
from ..translation import tr
from .image_list import distinct_parts
from .results import Role, add_layer, layer_group, new_group, raster

_SURVEY = "stereodsm/survey"  # marks the layer of footprints, with a checksum of the images' names
_MOST_IMAGE_LAYERS = 40  # more would only slow the map down
_LEAST_SHOWN = 0.05  # of the map; a survey that fills less of it is zoomed to
_GREEN = QColor(0, 158, 115)


class SurveyMap:
    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas = canvas
        self.overlap = QgsRubberBand(canvas, Qgis.GeometryType.Polygon)
        self.overlap.setStrokeColor(_GREEN)
        self.overlap.setWidth(2)
        self.overlap.setFillColor(QColor(*_GREEN.getRgb()[:3], 60))

    def show(self, checked: dict[str, Any]) -> None:
        """`checked` holds the values of a check's result."""
        images = [image for image in checked["images"] if image["footprint"]]
        if not (images and checked["crs"]):
            return
        project, crs = QgsProject.instance(), QgsCoordinateReferenceSystem(checked["crs"])
        if not project.mapLayers():
            project.setCrs(crs)
            self._canvas.setDestinationCrs(crs)
        layer = footprint_layer() or _new_layer(crs)
        layer.setCrs(crs)
        layer.dataProvider().truncate()
        labels = distinct_parts([image["name"] for image in images])
        for image, label in zip(images, labels):
            feature = QgsFeature(layer.fields())
            feature.setAttributes([label])
            feature.setGeometry(QgsGeometry.fromWkt(image["footprint"]))
            layer.dataProvider().addFeature(feature)
        layer.updateExtents()
        layer.triggerRepaint()
        # Only for other images than before, so that removed layers and the analyst's view stay.
        survey = str(crc32(repr([image["name"] for image in images]).encode()))
        if layer.customProperty(_SURVEY) != survey:
            layer.setCustomProperty(_SURVEY, survey)
            project.layerTreeRoot().findLayer(layer).setItemVisibilityChecked(True)
            _add_images([image["source"] for image in images if image["georeferenced"]], layer)
            self._bring_into_view(layer)

    def tint_overlap(self, checked: dict[str, Any] | None) -> None:
        self.overlap.reset(Qgis.GeometryType.Polygon)
        if checked and checked["overlap"]:
            crs = QgsCoordinateReferenceSystem(checked["crs"])
            self.overlap.addGeometry(QgsGeometry.fromWkt(checked["overlap"]), crs)

    def remove(self) -> None:
        self._canvas.scene().removeItem(self.overlap)

    def _bring_into_view(self, layer: QgsVectorLayer) -> None:
        extent = self._canvas.mapSettings().layerExtentToOutputExtent(layer, layer.extent())
        view = self._canvas.extent()
        if extent.intersect(view).area() <= _LEAST_SHOWN * view.area():
            self._canvas.setExtent(extent.scaled(1.1))
            self._canvas.refresh()


def footprint_layer() -> QgsVectorLayer | None:
    layers = QgsProject.instance().mapLayers().values()
    return next((layer for layer in layers if _SURVEY in layer.customPropertyKeys()), None)


def hide_footprints() -> None:
    """QGIS draws their labels over any result."""
    if layer := footprint_layer():
        QgsProject.instance().layerTreeRoot().findLayer(layer).setItemVisibilityChecked(False)


def _new_layer(crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    layer = QgsVectorLayer("MultiPolygon?field=image:string", tr("Footprints"), "memory")
    layer.setCrs(crs)
    layer.setCustomProperty("skipMemoryLayersCheck", 1)  # the next check fills it again
    outline = {"style": "no", "outline_color": "#ffc800", "outline_width": "0.4"}
    layer.renderer().setSymbol(QgsFillSymbol.createSimple(outline))
    halo, text, labels = QgsTextBufferSettings(), QgsTextFormat(), QgsPalLayerSettings()
    halo.setEnabled(True)
    text.setBuffer(halo)
    labels.fieldName = "image"
    labels.setFormat(text)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
    layer.setLabelsEnabled(True)
    return add_layer(layer, new_group(tr("Survey")), Role.PICTURE)


def _add_images(sources: list[str], footprints: QgsVectorLayer) -> None:
    """Those that the project lacks, beneath the footprints."""
    project, group = QgsProject.instance(), layer_group(footprints)
    for source in sources if len(sources) <= _MOST_IMAGE_LAYERS else ():
        if not layers_showing([source], project):
            add_layer(raster(source), group, Role.PICTURE, position=-1)
