"""Small widgets that take their colours from the theme."""

import re
from collections.abc import Callable
from enum import Enum
from html import escape

from qgis.core import QgsApplication
from qgis.gui import QgsCollapsibleGroupBoxBasic
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import (
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)


class Tone(Enum):
    """Red, green and blue of a tint that suits light and dark themes alike."""

    PLAIN = "128, 128, 128"
    GOOD = "70, 160, 70"
    WARNING = "230, 160, 20"
    BAD = "215, 65, 55"


class Paragraph(QLabel):
    """Wrapped text that is never taken for markup, and takes no room while it is empty."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setMinimumWidth(40)  # a long path must not widen the dock
        if not text:
            self.hide()

    def display(self, text: str) -> None:
        self.setText(text)
        self.setVisible(bool(text))


class Notice(Paragraph):
    def display(self, text: str, tone: Tone = Tone.PLAIN) -> None:
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setStyleSheet(
            f"QLabel {{ background: rgba({tone.value}, 40); padding: 4px;"
            f" border-left: 3px solid rgb({tone.value}); }}"
        )
        # Paths may break after any separator.
        super().display(re.sub(r"(?<=\w[/\\])(?=[^\s/\\]{3})", "\N{ZERO WIDTH SPACE}", text))


def as_rich_text(text: str) -> str:
    """For tooltips and message boxes: it wraps, and any markup in it stays text."""
    return f"<p>{escape(text)}</p>" if text else ""


def shrinkable(widget: QWidget) -> QWidget:
    """Lets a widget follow the dock's width, whatever it holds."""
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, widget.sizePolicy().verticalPolicy())
    widget.setMinimumWidth(90)
    return widget


def of_fixed_height(notice: Notice, lines: int) -> QScrollArea:
    """So that the controls below stay in place when its text changes."""
    area = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setFixedHeight(lines * notice.fontMetrics().lineSpacing() + 10)
    notice.setAlignment(Qt.AlignmentFlag.AlignTop)
    area.setWidget(notice)
    return area


def push_button(text: str, act: Callable[[], object]) -> QPushButton:
    button = QPushButton(text)
    button.clicked.connect(lambda: act())
    return button


def tool_button(face: str, purpose: str, act: Callable[[], object]) -> QToolButton:
    """`face` is the name of one of QGIS's icons, or a short text."""
    button = QToolButton(toolTip=purpose, accessibleName=purpose)
    if face.endswith(".svg"):
        button.setIcon(QgsApplication.getThemeIcon(f"/{face}"))
    else:
        button.setText(face)
    button.clicked.connect(lambda: act())
    return button


def group_box(title: str, *widgets: QWidget) -> QgsCollapsibleGroupBoxBasic:
    box = QgsCollapsibleGroupBoxBasic(title)
    column = QVBoxLayout(box)
    for widget in widgets:
        column.addWidget(widget)
    return box


def row_of(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget)
    return row
