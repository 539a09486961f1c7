"""The list of a survey's images, with each one's camera and residual."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QHeaderView, QTreeWidgetItem

from ..translation import tr
from .pickers import LayerList
from .widgets import as_rich_text

_LONGEST_NAME = 12  # letters that fit the first column
_SOURCE = Qt.ItemDataRole.UserRole


def distinct_parts(names: list[str]) -> list[str]:
    """Long names without the words that all of them start and end with."""
    if len(set(names)) < 2 or max(map(len, names)) <= _LONGEST_NAME:
        return names
    words = [re.findall(r"[^\W_]+[\W_]*|[\W_]+", name) for name in names]
    start = len(os.path.commonprefix(words))
    end = len(os.path.commonprefix([own[start:][::-1] for own in words]))
    parts = ["".join(own[start : len(own) - end]).strip("_-. ") for own in words]
    return parts if all(parts) else names


class ImageList:
    """Fills the columns of the images' field from a check's result."""

    def __init__(self, field: LayerList) -> None:
        self._field, tree = field, field.editor
        tree.setHeaderLabels([tr("Image"), tr("Camera"), tr("Residual")])
        tree.setHeaderHidden(False)
        tree.setIndentation(8)
        tree.header().setStretchLastSection(False)
        tree.header().setSectionResizeMode(2, QHeaderView.ResizeMode.ResizeToContents)
        # Later, since the item that was clicked is deleted on the way.
        self._unticked = QTimer(tree, singleShot=True, interval=0)
        self._unticked.timeout.connect(self._list_files_of_folders)
        tree.itemChanged.connect(lambda item: item.parent() and self._unticked.start())

    def show(self, checked: dict[str, Any]) -> None:
        images = checked["images"]
        oriented = (checked["orientation"] or {}).get("images", ())
        residuals = {each["name"]: each["residual_px"] for each in oriented}
        names = distinct_parts([image["name"] for image in images])
        cameras = distinct_parts([image["camera"] or "" for image in images])
        rows = {}
        for image, name, camera in zip(images, names, cameras):
            residual = residuals.get(image["name"])
            rows[Path(image["source"])] = [
                name,
                camera if image["camera"] else "RPC" if image["rpc"] else "\N{EN DASH}",
                "" if residual is None else f"{residual:.2f} px",
            ]
        self._field.editor.blockSignals(True)
        for item in self._field.items():
            item.takeChildren()
            for column in (1, 2):
                item.setText(column, "")
        for item, pick in self._field.ticked():
            path = Path(pick if isinstance(pick, str) else pick.source())
            if path in rows:
                _fill(item, path, rows[path])
            for file in (file for file in rows if file.parent == path):
                child = QTreeWidgetItem(item)
                child.setData(0, _SOURCE, str(file))
                child.setCheckState(0, Qt.CheckState.Checked)
                _fill(child, file, rows[file])
            item.setExpanded(True)
        self._field.editor.blockSignals(False)

    def _list_files_of_folders(self) -> None:
        """A folder from which an image is left out gives way to its files."""
        picks, left_out = [], []
        for item, pick in self._field.ticked():
            files = {
                child.data(0, _SOURCE): child.checkState(0) == Qt.CheckState.Checked
                for child in map(item.child, range(item.childCount()))
            }
            picks += [pick] if all(files.values()) else [file for file in files if files[file]]
            left_out += [file for file in files if not files[file]]
        if left_out:
            self._field.set_value(picks)
            for file in left_out:
                self._field.append(file)


def _fill(item: QTreeWidgetItem, path: Path, cells: list[str]) -> None:
    item.setToolTip(0, as_rich_text(path.name))
    for column, text in enumerate(cells):
        item.setText(column, text)
