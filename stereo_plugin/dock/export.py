"""The Export panel."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsCoordinateReferenceSystem, QgsRasterLayer
from qgis.gui import QgsFileWidget
from qgis.PyQt.QtWidgets import QCheckBox

from ..protocol.events import Result
from ..protocol.jobs.export import Export
from ..protocol.options import Job
from ..translation import tr
from . import editing
from .fields import SUFFIX_OF_FORMAT, PathField
from .form import Form, option_names
from .panel import Panel
from .products import Products, add_product
from .session import Action, Session
from .survey_check import SurveyCheck
from .widgets import Paragraph, group_box


class ExportPanel(Panel):
    def __init__(self, session: Session, survey: SurveyCheck) -> None:
        super().__init__(session, tr("Export"))
        self._shifts: dict[str, list[float]] = {}
        own = option_names(Export) - editing.OPTIONS
        self.form = self.save_with_project("export", Form(session, Export, own))
        self.output = PathField(QgsFileWidget.StorageMode.SaveFile)
        self.output.editor.setConfirmOverwrite(False)  # asked on exporting, also for typed names
        self.output.editor.setFilter(tr("GeoTIFF (*.tif);;All files (*)"))
        self.output.editor.lineEdit().setPlaceholderText(tr("In the results folder"))
        self.form.add_extra("output", tr("Save as"), self.output)
        self.align = QCheckBox(tr("Apply the shift that Evaluate found"))
        self.shift_values = Paragraph()
        self.form.main.addRow(self.align)
        self.form.main.addRow(self.shift_values)

        export = Action("export", tr("Export"), self._jobs, self._show, self._missing)
        self.footer.addWidget(self.button(export))
        self.edits = editing.EditBox(self, self.form, survey, self._show_edit)
        self.products = self.save_with_project("export_products", Products(session, survey))
        make = Action(
            "products",
            tr("Make products"),
            self._product_jobs,
            self._show,
            self._missing_for_products,
        )
        products = group_box(tr("Products"), self.products, self.button(make))
        self.add(self.form, self.edits, products, self.summary)
        session.surface_made.connect(self.form["dsm"].set_value)
        session.shift_found.connect(self._shifts.__setitem__)

    def refresh(self) -> None:
        super().refresh()
        self._show_cell_size()
        shift = self._shift()
        self.align.setVisible(shift is not None)
        east, north, up = shift or (0, 0, 0)
        values = tr(
            "{east:+.2f} m east, {north:+.2f} m north, {up:+.2f} m up",
            east=east,
            north=north,
            up=up,
        )
        self.shift_values.display(values if shift else "")

    def _show_cell_size(self) -> None:
        """The DSM's own, unless it goes to another CRS."""
        dsm, size = self.form["dsm"].value(), None
        crs = QgsCoordinateReferenceSystem(self.form["crs"].value() or "")
        if isinstance(dsm, QgsRasterLayer) and not crs.isValid():
            size, crs = dsm.rasterUnitsPerPixelX(), dsm.crs()
        self.form["resolution"].show_automatic(size, crs)

    def _shift(self) -> list[float] | None:
        pick = self.form["dsm"].value() or ""
        return self._shifts.get(pick if isinstance(pick, str) else pick.source())

    def _missing(self) -> str:
        return "" if self.form["dsm"].value() else tr("Choose a DSM, or reconstruct one first.")

    def _jobs(self) -> list[Job]:
        values = self.form.values(self.session.folder / "inputs") | self.edits.values()
        if self.align.isChecked() and self._shift():
            values["shift"] = self._shift()
        suffix = SUFFIX_OF_FORMAT.get(values.get("format", ""), ".tif")
        if typed := self.output.value():
            output = Path(typed if Path(typed).suffix else typed + suffix)
        else:
            output = self.session.new_path(f"{Path(values['dsm']).stem}_export", suffix)
        if output.exists() and not self.confirm(tr("{file} exists. Replace it?", file=output)):
            return []
        return [Export.from_values(values | self.form.outputs(output) | {"output": str(output)})]

    def _show(self, job: Job, result: Result) -> None:
        self._show_edit(job, result)
        self.reveal(self.summary)

    def _show_edit(self, job: Job, result: Result) -> None:
        """Without scrolling, so that the next edit's buttons stay where they are."""
        add_product(job, result)
        self.extend_summary(result.summary)

    def _missing_for_products(self) -> str:
        return self._missing() or self.products.missing()

    def _product_jobs(self) -> list[Job]:
        """From the edited DSM, if there are edits."""
        edit = self.edits.job()
        if any(self.edits.values().values()):
            return [edit, *self.products.jobs(edit.output)]
        return self.products.jobs(edit.dsm)
