"""Dialogs for the cameras: which column of a file holds what, and positions typed by hand."""

import csv
import math
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QLocale
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from ..translation import localised, tr
from .widgets import Notice, Paragraph, Tone

_SKIP = "-"


class _TableDialog(QDialog):
    def __init__(self, parent: QWidget, title: str, advice: str, columns: list[str]) -> None:
        super().__init__(parent, windowTitle=title)
        self.table = QTableWidget(0, len(columns))
        self.table.setHorizontalHeaderLabels(columns)
        self.problem = Notice()
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.finished.connect(self.deleteLater)
        column = QVBoxLayout(self)
        for widget in (Paragraph(advice), self.table, self.problem, buttons):
            column.addWidget(widget)


class ColumnsDialog(_TableDialog):
    """The first rows of an orientation file, under a row of boxes with each column's meaning."""

    def __init__(self, parent: QWidget, preview: dict[str, Any]) -> None:
        advice = tr(
            "Say what each column holds. The file has {count} rows.", count=preview["row_count"]
        )
        super().__init__(parent, tr("Orientation file"), advice, preview["columns"])
        self.table.setRowCount(1 + len(preview["rows"]))
        self.table.verticalHeader().hide()
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setTabKeyNavigation(False)
        self.boxes = [QComboBox(accessibleName=name) for name in preview["columns"]]
        for index, (box, role) in enumerate(zip(self.boxes, preview["roles"])):
            box.addItems([_SKIP, *preview["choices"]])
            box.setCurrentText(role)
            box.setEnabled(not preview["format"])  # a program's own file has no columns to map
            self.table.setCellWidget(0, index, box)
        for row, cells in enumerate(preview["rows"], start=1):
            for index, cell in enumerate(cells):
                self.table.setItem(row, index, QTableWidgetItem(cell))
        self.table.resizeColumnsToContents()
        if preview["problem"]:
            self.problem.display(localised(preview["problem"]), Tone.WARNING)
        self.resize(820, 380)

    def columns(self) -> str:
        return ",".join(box.currentText() for box in self.boxes)


class PositionsDialog(_TableDialog):
    def __init__(self, parent: QWidget, sources: list[str]) -> None:
        advice = tr(
            "Type where each photograph was taken, in the images' CRS. Z is the camera's height "
            "above sea level, or above whatever the DEM's heights refer to."
        )
        super().__init__(parent, tr("Camera positions"), advice, ["X", "Y", "Z"])
        self._sources, self._names = sources, [Path(source).stem for source in sources]
        self.table.setRowCount(len(sources))
        self.table.setVerticalHeaderLabels(self._names)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.resize(520, 260)

    def accept(self) -> None:
        for row, name in enumerate(self._names):
            if not all(map(math.isfinite, self._position(row))):
                advice = tr("{image} needs three numbers, as in 1250.5.", image=name)
                self.problem.display(advice, Tone.BAD)
                return
        super().accept()

    def save(self, path: Path) -> Path:
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = [[name, *self._position(row)] for row, name in enumerate(_names(self._sources))]
            csv.writer(file).writerows([["name", "x", "y", "z"], *rows])
        return path

    def _position(self, row: int) -> list[float]:
        cells = [self.table.item(row, column) for column in range(3)]
        return [_number(cell.text() if cell else "") for cell in cells]


def _names(sources: list[str]) -> list[str]:
    """File names, after as few folders as tell them apart. "./" keeps one from being a formula."""
    parts = [Path(source).parts[1:] or (source,) for source in sources]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return ["/".join([".", *each[-depth:]]) for each in parts]


def _number(text: str) -> float:
    """With a decimal point, or the locale's own mark; never with thousands set apart."""
    try:
        return float(text.replace(QLocale().decimalPoint(), "."))
    except ValueError:
        return math.nan
