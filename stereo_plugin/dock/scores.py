"""An evaluation's table and its curve of accuracy over distance."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from ..protocol.colours import score_colour
from ..translation import tr
from .plot import LinePlot
from .widgets import as_rich_text, shrinkable


class Scores(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.table = shrinkable(QTableWidget(accessibleName=tr("Scores")))
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setMinimumSectionSize(self.fontMetrics().height())
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.setShowGrid(False)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setTabKeyNavigation(False)
        self.table.setWordWrap(False)
        self.table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.plot = LinePlot(tr("Accuracy in % over distance in m"), lines_high=9)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.table)
        column.addWidget(self.plot)
        self.hide()

    def show_scores(self, scores: list[dict[str, Any]]) -> None:
        """Each DSM takes two rows, its name and its figures, so that a narrow dock holds both."""
        distances = list(scores[0]["accuracy"])
        titles = [
            tr("Recall") + "\n%",
            *(f"\N{LESS-THAN OR EQUAL TO}{float(distance):g} m\n%" for distance in distances),
            tr("Median") + "\nm",
            "NMAD\nm",
        ]
        table = self.table
        table.setRowCount(0)
        table.setColumnCount(len(titles))
        table.setRowCount(2 * len(scores))
        table.setHorizontalHeaderLabels(titles)
        for index, score in enumerate(scores):
            name = QTableWidgetItem(_name(score))
            name.setToolTip(as_rich_text(name.text()))
            name.setData(Qt.ItemDataRole.DecorationRole, QColor(score_colour(index)))
            table.setItem(2 * index, 0, name)
            table.setSpan(2 * index, 0, 1, len(titles))
            shares = [score["recall"], *(score["accuracy"][each] for each in distances)]
            cells = [
                *(_cell(share, ".1f") for share in shares),
                _cell(score["median_error"], "+.2f"),
                _cell(score["nmad"], ".2f"),
            ]
            for column, cell in enumerate(cells):
                table.setItem(2 * index + 1, column, cell)
        table.resizeRowsToContents()
        header = table.horizontalHeader().sizeHint().height()
        table.setFixedHeight(header + table.verticalHeader().length() + 2 * table.frameWidth())
        curves = [score["curve"] for score in scores]
        self.plot.draw([list(zip(c["distance"], c["accuracy"])) for c in curves])
        self.show()


def _name(score: dict[str, Any]) -> str:
    if score["role"] == "ortho_dem":
        return tr("The orthophotos' DEM alone ({name})", name=score["name"])
    return tr("{name}, aligned", name=score["name"]) if score["aligned"] else score["name"]


def _cell(value: float | None, layout: str) -> QTableWidgetItem:
    cell = QTableWidgetItem(
        "\N{EN DASH}" if value is None else format(value if abs(value) >= 0.005 else 0, layout)
    )
    cell.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    return cell
