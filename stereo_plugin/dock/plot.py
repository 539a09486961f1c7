"""A small line plot in the theme's colours."""

import math

from qgis.PyQt.QtCore import QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QWidget

from ..protocol.colours import score_colour

Curve = list[tuple[float, float]]

_Align = Qt.AlignmentFlag


class LinePlot(QWidget):
    def __init__(self, title: str, lines_high: int) -> None:
        super().__init__(accessibleName=title)
        self.curves: list[Curve] = []
        self._title = title
        self.setFixedHeight(lines_high * self.fontMetrics().height())

    def draw(self, curves: list[Curve]) -> None:
        """Each curve takes the colour of the score in the same place."""
        self.curves = curves
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        line = self.fontMetrics().height()
        painter.drawText(self.rect(), _Align.AlignHCenter | _Align.AlignTop, self._title)
        curves = [[point for point in curve if _is_drawable(point)] for curve in self.curves]
        points = [point for curve in curves for point in curve] or [(0, 0), (1, 1)]
        x_ticks, y_ticks = (ticks(min(axis), max(axis)) for axis in zip(*points))
        margin = max(self.fontMetrics().horizontalAdvance(f"{y:g}") for y in y_ticks) + 5
        area = QRectF(self.rect()).adjusted(margin, 1.5 * line, -line, -line - 2)

        def place(x: float, y: float) -> QPointF:
            across = (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0])
            up = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
            return QPointF(area.left() + across * area.width(), area.bottom() - up * area.height())

        for x in x_ticks:
            box = QRectF(place(x, 0).x() - 40, area.bottom() + 2, 80, line)
            painter.drawText(box, _Align.AlignCenter, f"{x:g}")
        for y in y_ticks:
            box = QRectF(0, place(0, y).y() - line / 2, margin - 4, line)
            painter.drawText(box, _Align.AlignRight, f"{y:g}")
        painter.fillRect(area, self.palette().base())
        painter.setPen(QColor(128, 128, 128, 90))
        for x in x_ticks:
            painter.drawLine(place(x, y_ticks[0]), place(x, y_ticks[-1]))
        for y in y_ticks:
            painter.drawLine(place(x_ticks[0], y), place(x_ticks[-1], y))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for index, curve in enumerate(curves):
            painter.setPen(QPen(QColor(score_colour(index)), 1.8))
            painter.drawPolyline(QPolygonF([place(*point) for point in curve]))
            if len(curve) <= 10:
                for point in curve:
                    painter.drawEllipse(place(*point), 1.5, 1.5)
        painter.end()


def ticks(low: float, high: float) -> list[float]:
    """Two to six round numbers that enclose the range."""
    if math.isclose(low, high, abs_tol=1e-9):
        high = low + (abs(low) / 10 or 1)
    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(power * k for k in (1, 2, 2.5, 5, 10) if 4 * power * k >= high - low)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _is_drawable(point: tuple[float, float]) -> bool:
    return all(value is not None and math.isfinite(value) for value in point)
