"""One input widget for each kind of option, but for layers, which are in `pickers`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsCoordinateReferenceSystem, QgsProject, QgsRectangle, QgsUnitTypes
from qgis.gui import (
    QgsCoordinateReferenceSystemProxyModel,
    QgsDoubleSpinBox,
    QgsExtentWidget,
    QgsFileWidget,
    QgsFilterLineEdit,
    QgsMapCanvas,
    QgsProjectionSelectionWidget,
)
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QFileDialog, QHBoxLayout, QSizePolicy, QWidget

from ..algorithms.sources import crs_text
from ..algorithms.values import extent_values, parsed
from ..protocol.options import Kind, Option
from ..translation import tr, translate
from .session import Session
from .widgets import shrinkable, tool_button

SUFFIX_OF_FORMAT = {
    "COG": ".tif",
    "GTiff": ".tif",
    "AAIGrid": ".asc",
    "HFA": ".img",
    "ENVI": ".dat",
    "netCDF": ".nc",
}
_UNBOUNDED = 1e9


class Field(QWidget):
    """Its `value` is None while it is empty. `job_values` is what a job takes."""

    changed = pyqtSignal()

    def __init__(self, editor: QWidget, editor_changed: Any) -> None:
        super().__init__()
        self.editor = editor
        self.row = QHBoxLayout(self)
        self.row.setContentsMargins(0, 0, 0, 0)
        self.row.setSpacing(2)
        self.row.addWidget(shrinkable(editor), 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.setFocusProxy(editor)
        editor_changed.connect(self.changed)

    def value(self) -> Any:
        raise NotImplementedError

    def set_value(self, value: Any) -> None:
        raise NotImplementedError

    def job_values(self, name: str, copies: Path | None) -> dict[str, Any]:
        return {name: self.value()}

    def state(self) -> Any:
        """What the project stores."""
        return self.value()

    def restore(self, state: Any) -> None:
        self.set_value(state)


class FlagField(Field):
    def __init__(self, label: str) -> None:
        box = QCheckBox(label)
        super().__init__(box, box.toggled)

    def value(self) -> bool:
        return self.editor.isChecked()

    def set_value(self, value: bool | None) -> None:
        self.editor.setChecked(bool(value))


class ChoiceField(Field):
    def __init__(self, choices: tuple[str | None, ...]) -> None:
        box = QComboBox()
        for choice in choices:
            box.addItem(translate(choice) if choice else tr("Not set"), choice)
        super().__init__(box, box.currentIndexChanged)

    def value(self) -> str | None:
        return self.editor.currentData() or None

    def set_value(self, value: str | None) -> None:
        self.editor.setCurrentIndex(max(self.editor.findData(value), 0))


class ModelField(ChoiceField):
    """The shipped models, and those of the project."""

    def __init__(self, shipped: tuple[str, ...], session: Session) -> None:
        super().__init__(shipped)
        self._shipped, self._session = shipped, session
        session.models_changed.connect(self._list_models)
        self.row.addWidget(tool_button("…", tr("Add a model file"), self._browse))

    def state(self) -> Any:
        value = self.value()
        return value if value in self._shipped else QgsProject.instance().writePath(value)

    def restore(self, state: str) -> None:
        self.set_value(state if state in self._shipped else QgsProject.instance().readPath(state))

    def _list_models(self) -> None:
        chosen = self.value()
        while self.editor.count() > len(self._shipped):
            self.editor.removeItem(self.editor.count() - 1)
        for path, name in self._session.models.items():
            self.editor.addItem(name, path)
        self.set_value(chosen)

    def _browse(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, tr("Add a model file"), "", "*.safetensors")
        if path:
            self._session.add_model(path, Path(path).stem)
            self.set_value(path)


class FormatField(Field):
    """The usual raster formats. The name of any other GDAL driver can be typed."""

    def __init__(self) -> None:
        box = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        box.addItems(["", *SUFFIX_OF_FORMAT])
        box.lineEdit().setPlaceholderText(tr("By the file's ending"))
        super().__init__(box, box.currentTextChanged)

    def value(self) -> str | None:
        return self.editor.currentText().strip() or None

    def set_value(self, value: str | None) -> None:
        self.editor.setCurrentText(value or "")


class _SpinBox(QgsDoubleSpinBox):
    def textFromValue(self, value: float) -> str:
        text = super().textFromValue(value)
        return text.rstrip("0").rstrip(".,") if self.decimals() else text


class NumberField(Field):
    def __init__(self, declared: Option, default: float | None) -> None:
        box = _SpinBox()
        super().__init__(box, box.valueChanged)
        self._type = int if declared.kind is Kind.INTEGER else float
        self._is_optional = default is None
        box.setDecimals(0 if self._type is int else 7)
        box.setSuffix(declared.unit and f" {declared.unit}")
        box.setSingleStep(0.1 if declared.maximum <= 1 and self._type is float else 1)
        box.setRange(max(declared.minimum, -_UNBOUNDED), min(declared.maximum, _UNBOUNDED))
        if default is None:  # one step below the range stands for no value
            box.setMinimum(0 if box.minimum() > 0 else box.minimum() - 1)
            box.setClearValueMode(box.ClearValueMode.MinimumValue, tr("Not set"))
        else:
            box.setClearValue(default)

    def show_automatic(self, value: float | None, crs: QgsCoordinateReferenceSystem) -> None:
        """For a length on the map: what an empty field will mean, where that is known."""
        unit = QgsUnitTypes.toAbbreviatedString(crs.mapUnits()) if crs.isValid() else ""
        automatic = tr("Automatic: {value:g} {unit}", value=value, unit=unit) if value else ""
        self.editor.setSpecialValueText(automatic or tr("Automatic"))
        self.editor.setSuffix(unit and f" {unit}")

    def value(self) -> float | None:
        is_empty = self._is_optional and self.editor.value() == self.editor.minimum()
        return None if is_empty else self._type(self.editor.value())

    def set_value(self, value: float | None) -> None:
        self.editor.setValue(self.editor.minimum() if value is None else value)


class TextField(Field):
    """Also lists of numbers."""

    def __init__(self, declared: Option) -> None:
        line = QgsFilterLineEdit()
        line.setPlaceholderText(", ".join(declared.parts))
        super().__init__(line, line.textChanged)
        self._declared = declared

    def value(self) -> str | None:
        return self.editor.text().strip() or None

    def set_value(self, value: Any) -> None:
        is_list = isinstance(value, (tuple, list))
        self.editor.setText(", ".join(map(str, value)) if is_list else value or "")

    def job_values(self, name: str, copies: Path | None) -> dict[str, Any]:
        return {name: parsed(self._declared, self.value())}


class PathField(Field):
    def __init__(self, mode: QgsFileWidget.StorageMode) -> None:
        widget = QgsFileWidget()
        widget.setStorageMode(mode)
        super().__init__(widget, widget.fileChanged)

    def value(self) -> str | None:
        """A name typed without a folder lies beside the project."""
        typed = self.editor.filePath()
        home = QgsProject.instance().homePath() or Path.home()
        return Path(home, Path(typed).expanduser()).as_posix() if typed else None

    def set_value(self, value: str | None) -> None:
        self.editor.setFilePath(value or "")

    def state(self) -> Any:
        return QgsProject.instance().writePath(self.value() or "")

    def restore(self, state: str) -> None:
        self.set_value(QgsProject.instance().readPath(state))


class CrsField(Field):
    def __init__(self) -> None:
        filters = QgsCoordinateReferenceSystemProxyModel.Filter
        widget = QgsProjectionSelectionWidget(
            None, filters.FilterHorizontal | filters.FilterVertical | filters.FilterCompound
        )
        widget.setOptionVisible(widget.CrsOption.CrsNotSet, True)
        widget.setNotSetText(tr("Not set"))
        super().__init__(widget, widget.crsChanged)

    def value(self) -> str | None:
        return crs_text(self.editor.crs()) or None

    def set_value(self, value: str | None) -> None:
        self.editor.setCrs(QgsCoordinateReferenceSystem(value or ""))


class ExtentField(Field):
    def __init__(self, canvas: QgsMapCanvas) -> None:
        widget = QgsExtentWidget(None, QgsExtentWidget.WidgetStyle.CondensedStyle)
        widget.setNullValueAllowed(True, tr("Not set"))
        widget.setMapCanvas(canvas)
        super().__init__(widget, widget.extentChanged)
        widget.validationChanged.connect(self.changed)

    def value(self) -> list[Any] | None:
        """The corners and their CRS."""
        return list(self.job_values("", None).values()) if self.editor.isValid() else None

    def set_value(self, value: list[Any] | None) -> None:
        if value is None:
            self.editor.clear()
            return
        crs = QgsCoordinateReferenceSystem(value[1] or "")
        self.editor.setOutputCrs(crs)
        self.editor.setOutputExtentFromUser(QgsRectangle(*value[0]), crs)

    def job_values(self, name: str, copies: Path | None) -> dict[str, Any]:
        return extent_values(name, self.editor.outputExtent(), self.editor.outputCrs())
