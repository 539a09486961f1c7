"""The Reconstruct panel."""

import math
from contextlib import suppress
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsGeometry,
    QgsProject,
    QgsRectangle,
)
from qgis.gui import QgsFileWidget

from ..algorithms.values import extent_values
from ..protocol.events import Result
from ..protocol.jobs.reconstruct import Reconstruct
from ..protocol.messages import Message
from ..protocol.options import Job
from ..translation import localised, tr
from . import images
from .fields import PathField
from .form import Form, option_names
from .panel import Panel
from .products import Products, add_product
from .results import add_surface, use_as_terrain
from .session import Action, Session
from .survey_check import SurveyCheck
from .widgets import Notice, as_rich_text, group_box, row_of

_PREVIEW_PIXELS = 2e6
_MOST_DOWNSCALE = 16


class ReconstructPanel(Panel):
    def __init__(self, session: Session, survey: SurveyCheck) -> None:
        super().__init__(session, tr("Reconstruct"))
        self._survey = survey
        own = option_names(Reconstruct) - images.OPTIONS
        self.form = self.save_with_project(
            "reconstruct", survey.include(Form(session, Reconstruct, own))
        )
        self.folder = PathField(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.changed.connect(self._use_folder)
        self.form.add_extra("folder", tr("Results folder"), self.folder)
        self.estimate = Notice()
        self.products = self.save_with_project("products", Products(session, survey))
        self.add(self.form, group_box(tr("Also make"), self.products), self.estimate, self.summary)

        whole = Action(
            "reconstruct", tr("Reconstruct"), self._jobs, self._show, survey.missing, resumable=True
        )
        preview = Action(
            "preview",
            tr("Preview this view"),
            self._preview_jobs,
            self._show_preview,
            self._missing_for_preview,
        )
        run = self.button(whole)
        self.footer.addLayout(row_of(self.button(preview), run))
        session.model_suggested.connect(self.form["model"].set_value)

    def refresh(self) -> None:
        super().refresh()
        line = self.folder.editor.lineEdit()
        line.setPlaceholderText(str(self.session.folder))
        line.setToolTip(as_rich_text(str(self.session.folder)))
        found = self._survey.result.values if self._survey.result else {}
        crs = QgsCoordinateReferenceSystem(found.get("crs") or "")
        self.form["resolution"].show_automatic(found.get("resolution"), crs)
        checked = None if self._survey.problem or self.summary.text() else self._survey.result
        self.estimate.display("\n".join(map(localised, checked.summary)) if checked else "")

    def _use_folder(self) -> None:
        self.session.chosen_folder = self.folder.value() or ""

    def _jobs(self) -> list[Job]:
        output = self.session.new_path("dsm", ".tif")
        extras = self.form.outputs(output)
        job = self._survey.job(Reconstruct, output=str(output), **extras)
        return [job, *self.products.jobs(job.output, job.points)]

    def _missing_for_preview(self) -> str:
        return tr("Wait for the check.") if self._survey.is_checking() else self._survey.missing()

    def _preview_jobs(self) -> list[Job]:
        canvas = self.session.iface.mapCanvas()
        crs = canvas.mapSettings().destinationCrs()
        own = extent_values("extent", canvas.extent(), crs) | {"max_pairs": 1, "scheduler": None}
        if self._survey.result is not None:
            factor = preview_downscale(self._survey.result.values, canvas.extent(), crs)
            if factor > self.form["downscale"].value():
                own |= {"downscale": factor, "resolution": None}
        output = self.session.new_path("preview", ".tif")
        return [self._survey.job(Reconstruct, output=str(output), **own)]

    def _show_preview(self, job: Reconstruct, result: Result) -> None:
        add_surface(job.output, result.values["height_range"], result.values["quality"])
        lines = [*result.summary, Message("A preview measures each place with one pair only.")]
        if job.downscale > self.form["downscale"].value():
            lines.append(
                Message(
                    "The images were reduced {factor} times, to be quick. Zoom in for full detail.",
                    factor=job.downscale,
                )
            )
        self.show_summary(lines)

    def _show(self, job: Job, result: Result) -> None:
        self.extend_summary(result.summary)
        if not isinstance(job, Reconstruct):
            add_product(job, result)
            return
        values = result.values
        surface = add_surface(job.output, values["height_range"], values["quality"], job.points)
        use_as_terrain(surface)
        self.session.surface_made.emit(surface)
        if references := self._survey.value("calibrate_on"):
            self.session.references_suggested.emit(references)


def preview_downscale(
    checked: dict[str, Any], view: QgsRectangle, view_crs: QgsCoordinateReferenceSystem
) -> int:
    """The reduction that leaves only a few megapixels of the survey in the view."""
    sized = [image for image in checked["images"] if image["footprint"] and image["pixel_size"]]
    if not sized:
        return 1
    covered = QgsGeometry.unaryUnion([QgsGeometry.fromWkt(image["footprint"]) for image in sized])
    crs = QgsCoordinateReferenceSystem(checked["crs"])
    with suppress(QgsCsException):  # a view too wide for the survey's CRS shows all of the survey
        transform = QgsCoordinateTransform(view_crs, crs, QgsProject.instance())
        covered = covered.clipped(transform.transformBoundingBox(view))
    pixels = max(covered.area(), 0) / min(image["pixel_size"] for image in sized) ** 2
    return min(max(math.ceil(math.sqrt(pixels / _PREVIEW_PIXELS)), 1), _MOST_DOWNSCALE)
