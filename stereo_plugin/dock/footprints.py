"""The images' footprints and their stereo overlap, drawn over the map without adding layers."""

from __future__ import annotations

from typing import Any

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsGeometry
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtGui import QColor


class FootprintOverlay:
    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas = canvas
        self.overlap = self._band(QColor(0, 158, 115), fill_opacity=60)
        self.outlines = self._band(QColor(255, 200, 0), fill_opacity=0)

    def draw(self, checked: dict[str, Any] | None) -> None:
        """`checked` holds the values of a check's result."""
        for band in (self.overlap, self.outlines):
            band.reset(Qgis.GeometryType.Polygon)
        if not checked or not checked["crs"]:
            return
        crs = QgsCoordinateReferenceSystem(checked["crs"])
        outlines = [image["footprint"] for image in checked["images"]]
        for band, shapes in ((self.overlap, [checked["overlap"]]), (self.outlines, outlines)):
            for shape in filter(None, shapes):
                band.addGeometry(QgsGeometry.fromWkt(shape), crs, doUpdate=False)
            band.updatePosition()
            band.update()

    def zoom(self) -> None:
        """Brings them into view, unless they already are."""
        outlines = self.outlines.asGeometry()
        if not outlines.isEmpty() and not outlines.intersects(self._canvas.extent()):
            self._canvas.setExtent(outlines.boundingBox().scaled(1.1))
            self._canvas.refresh()

    def remove(self) -> None:
        for band in (self.overlap, self.outlines):
            self._canvas.scene().removeItem(band)

    def _band(self, colour: QColor, fill_opacity: int) -> QgsRubberBand:
        band = QgsRubberBand(self._canvas, Qgis.GeometryType.Polygon)
        band.setStrokeColor(colour)
        band.setWidth(2)
        colour.setAlpha(fill_opacity)
        band.setFillColor(colour)
        return band
