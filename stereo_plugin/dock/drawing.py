"""A map tool for one polygon, which stays on the map until it is taken."""

from __future__ import annotations

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsGeometry, QgsPointXY
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QKeyEvent


class PolygonTool(QgsMapTool):
    """A left click adds a corner, a right click ends, and Escape starts again."""

    changed = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.crs = QgsCoordinateReferenceSystem()
        self._corners: list[QgsPointXY] = []
        self._is_closed = False
        self._band = QgsRubberBand(canvas, Qgis.GeometryType.Polygon)
        self._band.setStrokeColor(QColor(213, 94, 0))
        self._band.setFillColor(QColor(213, 94, 0, 50))
        self._band.setWidth(2)

    def has_polygon(self) -> bool:
        return len(self._corners) > 2

    def polygon(self) -> QgsGeometry:
        return QgsGeometry.fromPolygonXY([self._corners])

    def clear(self) -> None:
        self._corners, self._is_closed = [], False
        self._draw()
        self.changed.emit()

    def remove(self) -> None:
        self.canvas().unsetMapTool(self)
        self.canvas().scene().removeItem(self._band)

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        crs = self.canvas().mapSettings().destinationCrs()
        if event.button() == Qt.MouseButton.LeftButton:
            kept = [] if self._is_closed or crs != self.crs else self._corners
            self._corners, self.crs = [*kept, event.mapPoint()], crs
        self._is_closed = event.button() == Qt.MouseButton.RightButton
        self._draw()
        self.changed.emit()

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self._corners and not self._is_closed:
            self._draw(event.mapPoint())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.clear()

    def _draw(self, *loose: QgsPointXY) -> None:
        self._band.setToGeometry(QgsGeometry.fromPolygonXY([[*self._corners, *loose]]), self.crs)
