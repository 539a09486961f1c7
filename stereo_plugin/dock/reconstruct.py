"""The Reconstruct panel."""

from qgis.gui import QgsFileWidget

from ..algorithms.values import extent_values
from ..protocol.events import Result
from ..protocol.jobs.reconstruct import Reconstruct
from ..protocol.options import Job
from ..translation import spoken, tr
from . import images
from .fields import PathField
from .form import Form, option_names
from .panel import Panel
from .results import add_surface, use_as_terrain
from .session import Action, Session
from .survey import Survey
from .widgets import Notice, as_tooltip, row_of


class ReconstructPanel(Panel):
    def __init__(self, session: Session, survey: Survey) -> None:
        super().__init__(session, tr("Reconstruct"))
        self._survey = survey
        own = option_names(Reconstruct) - images.OPTIONS
        self.form = self.keep("reconstruct", survey.include(Form(session, Reconstruct, own)))
        self.folder = PathField(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.changed.connect(self._use_folder)
        self.form.add_extra("folder", tr("Results folder"), self.folder)
        self.forecast = Notice()
        self.add(self.form, self.forecast, self.summary)

        whole = Action(
            "reconstruct", tr("Reconstruct"), self._jobs, self._show, survey.lacks, resumable=True
        )
        preview = Action(
            "preview", tr("Preview this view"), self._preview_jobs, self._show_preview, survey.lacks
        )
        run = self.button(whole)
        self.footer.addLayout(row_of(self.button(preview), run))
        session.model_suggested.connect(self.form["model"].set_value)

    def refresh(self) -> None:
        super().refresh()
        line = self.folder.editor.lineEdit()
        line.setPlaceholderText(str(self.session.folder))
        line.setToolTip(as_tooltip(str(self.session.folder)))
        checked = None if self._survey.problem or self.summary.text() else self._survey.result
        self.forecast.say("\n".join(map(spoken, checked.summary)) if checked else "")

    def _use_folder(self) -> None:
        self.session.chosen_folder = self.folder.value() or ""

    def _jobs(self) -> list[Job]:
        output = self.session.new_path("dsm", ".tif")
        extras = self.form.outputs(output)
        return [self._survey.job(Reconstruct, output=str(output), **extras)]

    def _preview_jobs(self) -> list[Job]:
        canvas = self.session.iface.mapCanvas()
        view = extent_values("extent", canvas.extent(), canvas.mapSettings().destinationCrs())
        output = self.session.new_path("preview", ".tif")
        return [self._survey.job(Reconstruct, output=str(output), scheduler=None, **view)]

    def _show_preview(self, job: Reconstruct, result: Result) -> None:
        add_surface(job.output, result.values["height_range"], result.values["quality"])
        self.show_summary(result.summary)

    def _show(self, job: Reconstruct, result: Result) -> None:
        surface = add_surface(job.output, result.values["height_range"], result.values["quality"])
        use_as_terrain(surface)
        self.show_summary(result.summary)
        self.session.surface_made.emit(surface)
        if references := self._survey.value("calibrate_on"):
            self.session.references_suggested.emit(references)
