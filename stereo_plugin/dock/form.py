"""A form for some of a job's options. Advanced ones are folded away."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import MISSING
from pathlib import Path
from typing import Any

from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsFileWidget
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QFormLayout, QLabel, QVBoxLayout, QWidget

from ..algorithms.parameters import LAYER_KINDS, OUTPUT_KINDS, is_extent, offered_options
from ..protocol.options import Job, Kind, Option
from ..translation import tr, translate
from . import fields
from .fields import Field
from .pickers import LayerField, LayerList
from .session import Session, free_path
from .widgets import as_rich_text

_LABEL_WIDTH_IN_LETTERS = 17


def option_names(kind: type[Job]) -> set[str]:
    return {name for name, _, _ in kind.options()}


class Form(QWidget):
    """Required outputs get no field and optional ones a check box: the dock names the files."""

    changed = pyqtSignal()

    def __init__(
        self,
        session: Session,
        kind: type[Job],
        names: Collection[str],
        folded: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.fields: dict[str, Field] = {}
        self._session = session
        self._options: dict[str, Option] = {}
        self._defaults: dict[str, Any] = {}
        self.main = _rows()
        self.more = QgsCollapsibleGroupBoxBasic(tr("Advanced"))
        self.advanced = _rows()
        self.advanced.setContentsMargins(4, 4, 4, 4)
        self.more.setLayout(self.advanced)
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addLayout(self.main)
        self.column.addWidget(self.more)

        for name, declared, default in offered_options(kind):
            if name in names and not (declared.kind in OUTPUT_KINDS and default is MISSING):
                self._options[name] = declared
                self._defaults[name] = None if default is MISSING else default
                rows = self.advanced if declared.advanced or name in folded else self.main
                field = self._field(name, declared, self._defaults[name])
                field.setToolTip(as_rich_text(translate(declared.help)))
                self._add(rows, name, translate(declared.label), field)
        self.more.setCollapsed(True)
        self.more.setHidden(not self.advanced.count())
        self.restore({})

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def values(self, copies: Path | None = None) -> dict[str, Any]:
        """The inputs that are set. Layers without a file of their own are saved in `copies`."""
        values: dict[str, Any] = {}
        for name, declared in self._options.items():
            if declared.kind not in OUTPUT_KINDS and self[name].value() is not None:
                values |= self[name].job_values(name, copies)
        return values

    def outputs(self, beside: Path) -> dict[str, str]:
        """A new path for each optional output that is ticked."""
        return {
            name: str(free_path(beside.parent, f"{beside.stem}_{name}", f".{_suffix(declared)}"))
            for name, declared in self._options.items()
            if declared.kind in OUTPUT_KINDS and self.fields[name].value()
        }

    def add_extra(self, name: str, label: str, field: Field) -> None:
        """A field that is saved with the others, but is no option of the job."""
        self._add(self.main, name, label, field)

    def take_row(self, name: str) -> QFormLayout:
        """A field and its label, to be placed elsewhere."""
        row, field = _rows(), self[name]
        rows = self.main if self.main.indexOf(field) >= 0 else self.advanced
        parts = list(filter(None, [rows.labelForField(field), field]))
        for part in parts:
            rows.removeWidget(part)
        row.addRow(*parts)
        return row

    def set_default(self, name: str, value: Any) -> None:
        self._defaults[name] = value
        self.fields[name].set_value(value)

    def state(self) -> dict[str, Any]:
        return {name: field.state() for name, field in self.fields.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, field in self.fields.items():
            if name in state:
                field.restore(state[name])
            else:
                field.set_value(self._defaults.get(name))

    def _add(self, rows: QFormLayout, name: str, text: str, field: Field) -> None:
        self.fields[name] = field
        field.changed.connect(self.changed)
        _add_row(rows, text, field)

    def _field(self, name: str, declared: Option, default: Any) -> Field:
        kind, is_list = declared.kind, declared.many or bool(declared.parts)
        if is_extent(declared):
            return fields.ExtentField(self._session.iface.mapCanvas())
        if name == "format":
            return fields.FormatField()
        if kind in LAYER_KINDS:
            return LayerList(declared, name == "images") if is_list else LayerField(kind)
        if is_list:
            return fields.TextField(declared)
        if kind is Kind.FLAG or kind in OUTPUT_KINDS:
            return fields.FlagField(translate(declared.label))
        if kind is Kind.MODEL:
            return fields.ModelField(declared.choices, self._session)
        if kind is Kind.CHOICE:
            return fields.ChoiceField(declared.choices if default else (None, *declared.choices))
        if kind in (Kind.INTEGER, Kind.NUMBER):
            return fields.NumberField(declared, default)
        if kind in (Kind.FILE, Kind.FOLDER):
            modes = QgsFileWidget.StorageMode
            return fields.PathField(modes.GetFile if kind is Kind.FILE else modes.GetDirectory)
        return fields.CrsField() if kind is Kind.CRS else fields.TextField(declared)


def _add_row(rows: QFormLayout, text: str, field: Field) -> None:
    field.editor.setAccessibleName(text)
    if isinstance(field, fields.FlagField):
        rows.addRow(field)
        return
    label = QLabel(text, wordWrap=True)
    label.setBuddy(field)
    if isinstance(field, LayerList):
        rows.addRow(label)
        rows.addRow(field)
    else:
        label.setFixedWidth(_LABEL_WIDTH_IN_LETTERS * label.fontMetrics().horizontalAdvance("x"))
        rows.addRow(label, field)


def _rows() -> QFormLayout:
    rows = QFormLayout()
    rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    rows.setVerticalSpacing(4)
    return rows


def _suffix(declared: Option) -> str:
    return declared.suffix or ("tif" if declared.kind is Kind.RASTER_OUTPUT else "gpkg")
