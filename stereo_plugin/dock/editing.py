"""Mending a DSM by drawing on the map. Edits are layers and patches, which an export applies."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsFillSymbol,
    QgsGeometry,
    QgsProject,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.gui import QgsCollapsibleGroupBoxBasic
from qgis.PyQt.QtWidgets import QPushButton, QVBoxLayout

from ..protocol.events import Failure, Result
from ..protocol.jobs.export import Export
from ..protocol.jobs.reconstruct import Reconstruct
from ..protocol.messages import UserError
from ..protocol.options import Job
from ..translation import tr
from .drawing import PolygonTool
from .form import Form
from .panel import Panel
from .session import Action
from .survey_check import SurveyCheck
from .widgets import Paragraph, row_of

OPTIONS = {"flatten", "flatten_field", "refill", "patch"}
_EDIT = "stereodsm/edit"  # on the layers made here: the option that each is for
_COLOURS = {"flatten": "#0072b2", "refill": "#d55e00"}
_PATCH_MARGIN = 0.15  # of the polygon's size, for the patch to fade in
_PATCH_PAIRS = 12


class EditBox(QgsCollapsibleGroupBoxBasic):
    def __init__(
        self, panel: Panel, export: Form, survey: SurveyCheck, show: Callable[[Job, Result], None]
    ) -> None:
        """`export` is the form that holds the DSM."""
        super().__init__(tr("Edit"))
        self._panel, self._session, self._export, self._survey = (
            panel,
            panel.session,
            export,
            survey,
        )
        self._undo_steps: list[Callable[[], None]] = []
        self._outputs: dict[str, str] = {}  # each DSM's edited copy
        self.form = panel.save_with_project("edits", Form(panel.session, Export, OPTIONS, OPTIONS))
        canvas = self._session.iface.mapCanvas()
        self.tool = PolygonTool(canvas)
        self.tool.changed.connect(self._session.changed)
        self.draw = QPushButton(tr("Draw a polygon"), checkable=True)
        self.draw.clicked.connect(self._toggle_tool)
        self.tool.setButton(self.draw)

        edits: list[tuple[str, str, Callable[[], list[Job]], Callable[[], str]]] = [
            ("flatten", tr("Flatten"), partial(self._add_polygon, "flatten"), self._missing),
            ("refill", tr("Refill"), partial(self._add_polygon, "refill"), self._missing),
            ("patch", tr("Match again"), self._match_again, self._missing_to_match),
            ("undo", tr("Undo"), self._undo, self._missing_to_undo),
        ]
        *buttons, undo = (
            panel.button(Action(key, label, jobs, show, missing))
            for key, label, jobs, missing in edits
        )
        column = QVBoxLayout(self)
        column.addWidget(
            Paragraph(tr("Click the corners on the map, then choose what to do there."))
        )
        column.addLayout(row_of(self.draw, undo))
        column.addLayout(row_of(*buttons))
        column.addWidget(self.form)
        self._session.ended.connect(self._end)
        QgsProject.instance().cleared.connect(self._forget)

    def values(self) -> dict[str, Any]:
        values = self.form.values(self._session.folder / "inputs")
        return values if "flatten" in values else values | {"flatten_field": None}

    def job(self) -> Export:
        """Applies the edits, always to the same copy of the DSM."""
        dsm = self._dsm()
        if dsm not in self._outputs:
            self._outputs[dsm] = str(self._session.new_path(f"{Path(dsm).stem}_edited", ".tif"))
        fill = {name: self._export[name].value() for name in ("fill", "max_hole")}
        files = {"dsm": dsm, "output": self._outputs[dsm]}
        return Export.from_values(self.values() | fill | files)

    def _dsm(self) -> str:
        return self._export["dsm"].job_values("dsm", None)["dsm"]

    def _toggle_tool(self, is_on: bool) -> None:
        canvas = self._session.iface.mapCanvas()
        (canvas.setMapTool if is_on else canvas.unsetMapTool)(self.tool)

    def _missing(self) -> str:
        if not self._export["dsm"].value():
            return tr("Choose a DSM, or reconstruct one first.")
        return "" if self.tool.has_polygon() else tr("Draw a polygon first.")

    def _missing_to_match(self) -> str:
        return self._missing() or self._survey.missing()

    def _missing_to_undo(self) -> str:
        return "" if self._undo_steps and self._export["dsm"].value() else tr("Nothing to undo.")

    def _add_polygon(self, option: str) -> list[Job]:
        self.job()  # whatever it refuses is refused before a layer changes
        if (layer := self._layer_for(option)) is None:
            return []
        feature, shape = QgsFeature(layer.fields()), self.tool.polygon()
        shape.transform(QgsCoordinateTransform(self.tool.crs, layer.crs(), QgsProject.instance()))
        feature.setGeometry(shape)
        is_added, features = layer.dataProvider().addFeatures([feature])
        if not is_added:
            raise _unwritable(layer.name(), layer.dataProvider().lastError())
        layer.triggerRepaint()
        self.form[option].set_value(layer)
        self._undo_steps.append(partial(self._remove_polygon, option, layer.id(), features[0].id()))
        return [self.job()]

    def _layer_for(self, option: str) -> QgsVectorLayer | None:
        """None if the analyst would rather keep a layer of their own as it is."""
        project = QgsProject.instance()
        own = [
            each for each in project.mapLayers().values() if each.customProperty(_EDIT) == option
        ]
        chosen = self.form[option].value() or next((e for e in own if not e.featureCount()), None)
        if chosen is None:
            return self._new_layer(option)
        if chosen in own:
            return chosen
        layer = QgsVectorLayer(chosen, Path(chosen).stem) if isinstance(chosen, str) else chosen
        if not self._panel.confirm(
            tr("Add the polygon to your layer '{layer}'?", layer=layer.name())
        ):
            return None
        return project.addMapLayer(layer) if layer is not chosen and layer.isValid() else layer

    def _new_layer(self, option: str) -> QgsVectorLayer:
        path = self._session.new_path(option, ".gpkg")
        layer = _saved(path, self.tool.crs, [])
        layer.setCustomProperty(_EDIT, option)
        outline = {"style": "no", "outline_color": _COLOURS[option], "outline_width": "0.4"}
        layer.renderer().setSymbol(QgsFillSymbol.createSimple(outline))
        QgsProject.instance().addMapLayer(layer, addToLegend=False)
        QgsProject.instance().layerTreeRoot().insertLayer(0, layer)
        return layer

    def _remove_polygon(self, option: str, layer_id: str, feature_id: int) -> None:
        if (layer := QgsProject.instance().mapLayer(layer_id)) is not None:
            layer.dataProvider().deleteFeatures([feature_id])
            layer.triggerRepaint()
            if not layer.featureCount() and self.form[option].value() is layer:
                self.form[option].set_value(None)

    def _match_again(self) -> list[Job]:
        """At full resolution and with more pairs, as the same settings would fail again."""
        shape, output = self.tool.polygon(), self._session.new_path("patch", ".tif")
        area = self._session.new_path(f"{output.stem}_area", ".gpkg")
        _saved(area, self.tool.crs, [shape.buffer(_PATCH_MARGIN * shape.length() / 4, 4)])
        own = {"area": str(area), "extent": None, "downscale": 1, "resolution": None}
        pairs = max(self._survey.value("max_pairs"), _PATCH_PAIRS)
        patch = self._survey.job(Reconstruct, output=str(output), max_pairs=pairs, **own)
        dsm = Path(self.job().dsm)
        cameras, ground = (
            dsm.with_name(f"{dsm.stem}_{end}") for end in ("cameras.csv", "ground.tif")
        )
        if cameras.is_file():  # others would put the patch at another height
            patch = patch.with_oriented(cameras, ground)
        self.form["patch"].set_value([*(self.form["patch"].value() or []), patch.output])
        self._undo_steps.append(partial(self._remove_patch, patch.output))
        return [patch, self.job()]

    def _remove_patch(self, path: str) -> None:
        self.form["patch"].set_value(
            [each for each in self.form["patch"].value() or [] if each != path]
        )

    def _undo(self) -> list[Job]:
        self._undo_steps.pop()()
        return [self.job()]

    def _end(self, action: str, outcome: Result | Failure | None) -> None:
        if action in OPTIONS and isinstance(outcome, Failure):
            self._undo_steps.pop()()
        elif action in OPTIONS:
            self.tool.clear()

    def _forget(self) -> None:
        self._undo_steps, self._outputs = [], {}
        self.tool.clear()


def _saved(
    path: Path, crs: QgsCoordinateReferenceSystem, shapes: list[QgsGeometry]
) -> QgsVectorLayer:
    draft = QgsVectorLayer("Polygon?crs=&field=level:double", "", "memory")
    draft.setCrs(crs)
    for shape in shapes:
        feature = QgsFeature(draft.fields())
        feature.setGeometry(shape)
        draft.dataProvider().addFeatures([feature])
    status, cause, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(
        draft, str(path), draft.transformContext(), QgsVectorFileWriter.SaveVectorOptions()
    )
    if status != QgsVectorFileWriter.WriterError.NoError:
        raise _unwritable(path.name, cause)
    return QgsVectorLayer(str(path), path.stem)


def _unwritable(layer: str, cause: str) -> UserError:
    return UserError(
        "unwritable",
        "Cannot add the polygon to '{layer}': {cause}. Choose another layer or results folder.",
        layer=layer,
        cause=cause,
    )
