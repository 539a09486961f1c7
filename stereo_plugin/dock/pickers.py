"""Fields for inputs that may be layers of the project or files. Nothing is preselected."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Union

from qgis.core import Qgis, QgsIconUtils, QgsMapLayer, QgsProject
from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt.QtCore import QModelIndex, QPersistentModelIndex, Qt, QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import QFileDialog, QHeaderView, QTreeWidget, QTreeWidgetItem, QVBoxLayout

from ..algorithms.sources import source_of
from ..algorithms.values import grouped
from ..protocol.options import Kind, Option
from ..translation import tr
from .fields import Field
from .results import Role, role_of
from .widgets import as_rich_text, tool_button

Pick = Union[QgsMapLayer, str]  # a layer, or the path of a file or folder

_KEY = Qt.ItemDataRole.UserRole  # a layer's id, or a path
_Filter = Qgis.LayerFilter
_FILTERS = {
    Kind.RASTER: _Filter.RasterLayer,
    Kind.CAMERAS: _Filter.PointLayer | _Filter.NoGeometry,
    Kind.POLYGONS: _Filter.PolygonLayer,
    Kind.REFERENCE: _Filter.PointCloudLayer | _Filter.PointLayer | _Filter.RasterLayer,
}


def _pick(key: str) -> Pick:
    return QgsProject.instance().mapLayer(key) or key


def _key(pick: Pick) -> str:
    return pick if isinstance(pick, str) else pick.id()


def _source(pick: Pick, kind: Kind, copies: Path | None) -> str:
    return pick if isinstance(pick, str) else source_of(pick, kind, copies)


def _short_names(files: list[str]) -> list[str]:
    """With the folder where two share a name."""
    names = [Path(file).name for file in files]
    return [
        name if names.count(name) == 1 else f"{Path(file).parent.name}/{name}"
        for file, name in zip(files, names)
    ]


def _stored(pick: Pick) -> dict[str, str]:
    project = QgsProject.instance()
    return {"path": project.writePath(pick)} if isinstance(pick, str) else {"layer": pick.id()}


def _restored(state: dict[str, str]) -> Pick | None:
    project = QgsProject.instance()
    return project.readPath(state["path"]) if "path" in state else project.mapLayer(state["layer"])


class _LayerBox(QgsMapLayerComboBox):
    """Its index also changes when a layer is listed above the chosen entry."""

    choice_changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._chosen = QPersistentModelIndex()
        self.currentIndexChanged.connect(self._compare)

    def _compare(self, row: int) -> None:
        if row != self._chosen.row():
            self._chosen = QPersistentModelIndex(self.model().index(row, 0))
            self.choice_changed.emit()


class LayerField(Field):
    def __init__(self, kind: Kind) -> None:
        box = _LayerBox()
        box.setFilters(Qgis.LayerFilters(_FILTERS[kind]))
        box.setAllowEmptyLayer(True, tr("Not set"))
        box.setCurrentIndex(0)
        super().__init__(box, box.choice_changed)
        self._kind = kind
        self._files: list[str] = []  # listed after the layers
        box.model().rowsAboutToBeRemoved.connect(self._clear_if_removed)
        QgsProject.instance().cleared.connect(self._forget_files)
        self.row.addWidget(tool_button("…", tr("Choose a file"), self._browse))

    def value(self) -> Pick | None:
        if self.editor.currentIndex() <= 0:
            return None
        return (
            self.editor.currentLayer()
            or self._files[self.editor.currentIndex() - self.editor.count()]
        )

    def set_value(self, value: Pick | None) -> None:
        self.editor.setCurrentIndex(0)
        if isinstance(value, str):
            self.offer([value])
            self.editor.setCurrentIndex(
                self.editor.count() - len(self._files) + self._files.index(value)
            )
        elif value is not None:
            self.editor.setLayer(value)

    def offer(self, files: Iterable[str]) -> None:
        """Lists them, but chooses none."""
        if new := [file for file in files if file not in self._files]:
            chosen = self.value()
            self._list_files([*self._files, *new])
            self.set_value(chosen)

    def _list_files(self, files: list[str]) -> None:
        self.editor.setCurrentIndex(0)
        self._files = files
        self.editor.setAdditionalItems(_short_names(files))

    def job_values(self, name: str, copies: Path | None) -> dict[str, Any]:
        return {name: _source(self.value(), self._kind, copies)}

    def state(self) -> Any:
        return self.value() and _stored(self.value())

    def restore(self, state: dict[str, str] | None) -> None:
        self.set_value(_restored(state) if state else None)

    def _forget_files(self) -> None:
        self._list_files([])

    def _clear_if_removed(self, parent: QModelIndex, first: int, last: int) -> None:
        """Qt would select a neighbouring layer, and a wrong DEM gives plausible heights."""
        if first <= self.editor.currentIndex() <= last:
            self.editor.setCurrentIndex(0)

    def _browse(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, tr("Choose a file"))
        if path:
            self.set_value(path)


class LayerList(Field):
    """The project's fitting layers, and added files and folders, each with a check box."""

    def __init__(self, declared: Option, lists_images: bool) -> None:
        tree = QTreeWidget()
        tree.setRootIsDecorated(False)
        tree.setHeaderHidden(True)
        tree.setUniformRowHeights(True)
        tree.setSelectionMode(tree.SelectionMode.ExtendedSelection)
        tree.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        tree.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        tree.setFixedHeight((7 if lists_images else 3) * (tree.fontMetrics().height() + 3) + 6)
        settled = QTimer(tree, singleShot=True, interval=0)  # one signal for many rows
        super().__init__(tree, settled.timeout)
        self._settled, self._declared, self._lists_images = settled, declared, lists_images
        tree.itemChanged.connect(self._tick_selection)
        self.add_paths: Callable[[list[str]], None] = self._tick_paths  # those from its buttons

        buttons = QVBoxLayout()
        buttons.addWidget(tool_button("symbologyAdd.svg", tr("Add files"), self._add_files))
        buttons.addWidget(tool_button("mIconFolder.svg", tr("Add a folder"), self._add_folder))
        buttons.addStretch()
        self.row.addLayout(buttons)

        project = QgsProject.instance()
        project.layersAdded.connect(self._list_layers)
        project.layersRemoved.connect(self._drop)
        self._list_layers(sorted(project.mapLayers().values(), key=QgsMapLayer.name))

    def items(self) -> list[QTreeWidgetItem]:
        return [self.editor.topLevelItem(row) for row in range(self.editor.topLevelItemCount())]

    def listed(self) -> set[str]:
        return {item.data(0, _KEY) for item in self.items()}

    def ticked(self) -> list[tuple[QTreeWidgetItem, Pick]]:
        checked = [item for item in self.items() if item.checkState(0) == Qt.CheckState.Checked]
        return [(item, _pick(item.data(0, _KEY))) for item in checked]

    def value(self) -> list[Pick] | None:
        return [pick for _, pick in self.ticked()] or None

    def set_value(self, value: Iterable[Pick] | None) -> None:
        picks = {_key(pick): pick for pick in value or ()}
        listed = self.listed()
        self._drop([key for key in listed - picks.keys() if isinstance(_pick(key), str)])
        for key, pick in picks.items():
            if key not in listed:
                self.append(pick)
        self.editor.clearSelection()
        for item in self.items():
            is_picked = item.data(0, _KEY) in picks
            item.setCheckState(0, Qt.CheckState.Checked if is_picked else Qt.CheckState.Unchecked)
        for item, _ in self.ticked()[-1:]:
            self.editor.scrollToItem(item)
        self._settled.stop()
        self.changed.emit()

    def job_values(self, name: str, copies: Path | None) -> dict[str, Any]:
        sources = [_source(pick, self._declared.kind, copies) for _, pick in self.ticked()]
        return {name: grouped(self._declared, sources)}

    def state(self) -> Any:
        return [_stored(pick) for _, pick in self.ticked()]

    def restore(self, state: list[dict[str, str]]) -> None:
        self.set_value(filter(None, map(_restored, state)))

    def _fits(self, layer: QgsMapLayer) -> bool:
        wants_reference = self._declared.kind is Kind.REFERENCE
        if layer.type() == Qgis.LayerType.Raster:
            if layer.providerType() != "gdal" or role_of(layer) is Role.PICTURE:
                return False
            # Heights have one band, and perhaps another that flags filled cells.
            return role_of(layer) is None if self._lists_images else layer.bandCount() <= 2
        if layer.type() == Qgis.LayerType.Vector:
            return wants_reference and layer.geometryType() == Qgis.GeometryType.Point
        return wants_reference and layer.type() == Qgis.LayerType.PointCloud

    def _list_layers(self, layers: list[QgsMapLayer]) -> None:
        for layer in filter(self._fits, layers):
            self.append(layer)

    def append(self, pick: Pick) -> None:
        """Unticked."""
        item = QTreeWidgetItem([Path(pick).name if isinstance(pick, str) else pick.name()])
        item.setData(0, _KEY, _key(pick))
        item.setCheckState(0, Qt.CheckState.Unchecked)
        row = self.editor.topLevelItemCount()
        if isinstance(pick, str):
            item.setToolTip(0, as_rich_text(pick))
        else:
            item.setIcon(0, QgsIconUtils.iconForLayer(pick))
            pick.nameChanged.connect(self._rename)
            row = 0 if pick.type() == Qgis.LayerType.PointCloud else row
        self.editor.insertTopLevelItem(row, item)

    def _rename(self) -> None:
        for item in self.items():
            if item.data(0, _KEY) == self.sender().id():
                item.setText(0, self.sender().name())

    def _drop(self, keys: list[str]) -> None:
        for item in self.items():
            if item.data(0, _KEY) in keys:
                if item.checkState(0) == Qt.CheckState.Checked:
                    self._settled.start()
                self.editor.takeTopLevelItem(self.editor.indexOfTopLevelItem(item))

    def _tick_selection(self, changed: QTreeWidgetItem, column: int) -> None:
        if column != 0 or changed.parent() is not None:
            return
        if changed.isSelected():
            self.editor.blockSignals(True)
            for item in self.editor.selectedItems():
                if item.parent() is None:
                    item.setCheckState(0, changed.checkState(0))
            self.editor.blockSignals(False)
        self._settled.start()

    def _tick_paths(self, paths: list[str]) -> None:
        self.set_value([*(self.value() or []), *paths])

    def _add_files(self) -> None:
        paths, _ = QFileDialog.getOpenFileNames(self, tr("Add files"))
        self.add_paths(paths)

    def _add_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, tr("Add a folder")):
            self.add_paths([path])
