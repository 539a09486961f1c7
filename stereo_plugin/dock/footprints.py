"""A checked survey on the map: its images, their labelled footprints and the stereo overlap."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeature,
    QgsFillSymbol,
    QgsGeometry,
    QgsPalLayerSettings,
    QgsPointXY,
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
_RING_SHARE = 0.01  # of the flight's extent
_RINGS_MARGIN = 1.8  # the photographs show ground well beyond their positions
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
        project, crs = QgsProject.instance(), QgsCoordinateReferenceSystem(checked["crs"] or "")
        images = [image for image in checked["images"] if image["footprint"] and crs.isValid()]
        shapes = [QgsGeometry.fromWkt(image["footprint"]) for image in images]
        if are_rings := not images:
            images = [image for image in checked["images"] if image["geotag"]]
            if not images:
                return
            crs, shapes = _rings_at([QgsPointXY(*image["geotag"]) for image in images])
        if is_new := not project.mapLayers():
            project.setCrs(crs)
            self._canvas.setDestinationCrs(crs)
        layer = footprint_layer() or _new_layer(crs)
        layer.setCrs(crs)
        layer.dataProvider().truncate()
        labels = distinct_parts([image["name"] for image in images])
        for shape, label in zip(shapes, labels):
            feature = QgsFeature(layer.fields())
            feature.setAttributes([label])
            feature.setGeometry(shape)
            layer.dataProvider().addFeature(feature)
        layer.updateExtents()
        layer.triggerRepaint()
        # Only for other images than before, so that removed layers and the analyst's view stay.
        left_out = [Path(each["image"]).stem for each in checked["left_out"] if "image" in each]
        survey = str(crc32(repr(sorted([each["name"] for each in images] + left_out)).encode()))
        if layer.customProperty(_SURVEY) != survey:
            layer.setCustomProperty(_SURVEY, survey)
            project.layerTreeRoot().findLayer(layer).setItemVisibilityChecked(True)
            _add_images([image["source"] for image in images if image["georeferenced"]], layer)
            self._bring_into_view(layer, _RINGS_MARGIN if are_rings else 1.1, is_new)

    def tint_overlap(self, checked: dict[str, Any] | None) -> None:
        self.overlap.reset(Qgis.GeometryType.Polygon)
        if checked and checked["overlap"]:
            crs = QgsCoordinateReferenceSystem(checked["crs"])
            self.overlap.addGeometry(QgsGeometry.fromWkt(checked["overlap"]), crs)

    def remove(self) -> None:
        self._canvas.scene().removeItem(self.overlap)

    def _bring_into_view(self, layer: QgsVectorLayer, margin: float, is_new: bool) -> None:
        extent = self._canvas.mapSettings().layerExtentToOutputExtent(layer, layer.extent())
        view = self._canvas.extent()
        if is_new or extent.intersect(view).area() <= _LEAST_SHOWN * view.area():
            self._canvas.setExtent(extent.scaled(margin))
            self._canvas.refresh()


def footprint_layer() -> QgsVectorLayer | None:
    layers = QgsProject.instance().mapLayers().values()
    return next((layer for layer in layers if _SURVEY in layer.customPropertyKeys()), None)


def hide_footprints() -> None:
    """QGIS draws their labels over any result."""
    if layer := footprint_layer():
        QgsProject.instance().layerTreeRoot().findLayer(layer).setItemVisibilityChecked(False)


def _rings_at(
    geotags: list[QgsPointXY],
) -> tuple[QgsCoordinateReferenceSystem, list[QgsGeometry]]:
    """In their UTM zone. They stand for the footprints of photographs that await orientation."""
    middle = sorted(geotags, key=QgsPointXY.x)[len(geotags) // 2]
    zone = (32601 if middle.y() >= 0 else 32701) + int(middle.x() + 180) // 6 % 60
    crs, degrees = map(QgsCoordinateReferenceSystem.fromEpsgId, (zone, 4326))
    points = QgsGeometry.fromMultiPointXY(geotags)
    with suppress(QgsCsException):  # a wild geotag, which orientation will leave out
        points.transform(QgsCoordinateTransform(degrees, crs, QgsProject.instance()))
    box = points.boundingBox()
    radius = max(_RING_SHARE * max(box.width(), box.height()), 0.1)
    return crs, [point.buffer(radius, 4) for point in points.asGeometryCollection()]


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
