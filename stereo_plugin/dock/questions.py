"""What the Images panel asks about a survey, and when."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtWidgets import QLabel, QVBoxLayout, QWidget

from ..translation import tr
from .form import Form

_LENS = ("interior", "focal_length", "pixel_size")


class Questions:
    """Shows the rows that this kind of image needs, and any that hold a value."""

    def __init__(self, form: Form) -> None:
        self._form = form
        self._asked, self._folded = _column(form), _column(form)
        headings = {
            "cameras": tr("Where were the images taken from?"),
            "ortho_dem": tr("If they are orthophotos, what were they projected on?"),
        }
        self._rows: dict[str, QWidget] = {}
        for name in ("cameras", "ortho_dem", "ortho_height", "frames", "crs", *_LENS):
            self._rows[name] = row = _column(form)
            if name in headings:
                heading = QLabel(headings[name], wordWrap=True, styleSheet="font-weight: 600")
                row.layout().addWidget(heading)
            row.layout().addLayout(form.take_row(name))
        form.main.addRow(self._asked)
        form.advanced.insertRow(0, self._folded)

    def show_for(self, images: list[dict[str, Any]], has_control: bool) -> None:
        """`images` are those of a check's result."""
        form = self._form
        are_placed = any(image["georeferenced"] for image in images)
        are_raw = bool(images) and (not are_placed or form["frames"].value())
        has_file = bool(form["cameras"].value())
        have_rpcs = bool(images) and all(image["rpc"] for image in images)
        applies = {
            "cameras": bool(images),
            "ortho_dem": are_placed and not are_raw,
            "ortho_height": are_placed and not are_raw,
            "frames": are_placed,
            "crs": has_file or are_raw,
            **dict.fromkeys(_LENS, are_raw and not have_rpcs),
        }
        # Where RPCs, geotags or control will do, cameras from elsewhere are an advanced matter.
        is_enough = have_rpcs or (are_raw and (has_control or any(i["geotag"] for i in images)))
        folded = ("cameras", "crs", *_LENS) if is_enough and not has_file else ()
        for name, row in self._rows.items():
            value = form[name].value()
            is_set = value is not None and value is not False
            is_folded = name in folded and not is_set
            (self._folded if is_folded else self._asked).layout().addWidget(row)
            row.setVisible(applies[name] or is_set)


def _column(parent: QWidget) -> QWidget:
    widget = QWidget(parent)
    column = QVBoxLayout(widget)
    column.setContentsMargins(0, 0, 0, 0)
    column.setSpacing(4)
    return widget
