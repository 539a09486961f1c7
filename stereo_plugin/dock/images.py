"""The Images panel: the survey's images and geometry, and what the check says about them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.PyQt.QtGui import QHideEvent, QShowEvent
from qgis.PyQt.QtWidgets import QGroupBox, QTreeWidgetItem, QVBoxLayout

from ..algorithms.styles import style_ramp
from ..protocol.events import Result
from ..protocol.jobs.calibration import CalibrationJob
from ..protocol.jobs.cameras import ListCameras
from ..protocol.jobs.match import MatcherJob
from ..protocol.jobs.orient import Orient
from ..protocol.jobs.parallax import Parallax
from ..protocol.jobs.sample import MakeSample
from ..protocol.jobs.survey import SurveyJob
from ..protocol.options import Job
from ..translation import localised, tr, translate
from .cameras import ColumnsDialog, PositionsDialog
from .footprints import FootprintOverlay
from .form import Form, option_names
from .panel import Panel
from .results import Role, add_layer, new_group, raster
from .sample import add_sample
from .session import Action, Session
from .survey_check import SurveyCheck
from .widgets import Notice, Tone, push_button, row_of

_CALIBRATION = option_names(CalibrationJob)
_PER_RUN = {"area", "exclude", "extent", "downscale", "max_pairs"} | option_names(MatcherJob)
_GEOMETRY = option_names(SurveyJob) - _PER_RUN - _CALIBRATION
OPTIONS = _GEOMETRY | _CALIBRATION


class ImagesPanel(Panel):
    def __init__(self, session: Session, survey: SurveyCheck) -> None:
        super().__init__(session, tr("Images"))
        self._survey = survey
        self.form = self.save_with_project(
            "images", survey.include(Form(session, SurveyJob, _GEOMETRY))
        )
        self.calibration = self.save_with_project(
            "calibration", survey.include(Form(session, CalibrationJob, _CALIBRATION))
        )
        self.footprints = FootprintOverlay(session.iface.mapCanvas())
        self.check_notice = Notice()
        table = self.form["images"].editor
        table.setHeaderLabels([tr("Image"), tr("Camera")])
        table.setHeaderHidden(False)
        self.form.main.removeRow(0)  # the header says it

        sample = Action("sample", tr("Load sample project"), self._sample_jobs, self._show_sample)
        self.check_again = push_button(tr("Check again"), survey.check)
        orient = Action(
            "orient",
            tr("Orient"),
            self._orient_jobs,
            self._show_orientation,
            survey.missing,
            help=translate(Orient.description),
        )
        self.footer.addLayout(row_of(self.button(sample), self.check_again, self.button(orient)))
        label = tr("Preview the file and map its columns")
        columns = Action(
            "columns", label, self._preview_jobs, self._ask_columns, self._missing_file
        )
        self.form["cameras"].row.addWidget(self.button(columns, "mActionOpenTable.svg"))
        self.without_cameras = self._no_cameras_box()
        self.form.main.insertRow(1, self.check_notice)
        self.form.main.insertRow(3, self.without_cameras)
        control = QGroupBox(tr("Control"))
        QVBoxLayout(control).addWidget(self.calibration)
        self.add(self.form, control, self.summary)

        survey.checked.connect(self._show_check)
        self.calibration.changed.connect(self._show_check)
        session.iface.mapCanvas().destinationCrsChanged.connect(self._draw_footprints)
        self._show_check()

    def showEvent(self, event: QShowEvent) -> None:
        self._draw_footprints()

    def hideEvent(self, event: QHideEvent) -> None:
        self.footprints.draw(None)

    def _no_cameras_box(self) -> QGroupBox:
        box = QGroupBox(tr("Without a camera file"))
        self.type_positions = push_button(tr("Type positions…"), self._ask_positions)
        parallax = Action(
            "parallax",
            tr("Parallax map"),
            self._parallax_jobs,
            self._show_parallax,
            self._survey.missing_images,
            help=translate(Parallax.description),
        )
        QVBoxLayout(box).addLayout(row_of(self.type_positions, self.button(parallax)))
        return box

    def _show_check(self) -> None:
        survey = self._survey
        calibrates = bool(survey.value("calibrate_on"))
        if survey.has_no_cameras() and calibrates:
            self.check_notice.display(
                tr("Reconstruct will first find the cameras from the reference.")
            )
        elif survey.has_no_cameras():
            why = tr(
                "Cameras are needed, even for orthophotos: parallax becomes height only through "
                "the places that the images were taken from."
            )
            self.check_notice.display(why, Tone.WARNING)
        elif survey.awaits_orientation():
            self.check_notice.display(
                tr("The cameras will be found from the images, by Orient or by Reconstruct.")
            )
        elif survey.problem:
            is_open = survey.problem.code == "kind_unclear"
            self.check_notice.display(
                localised(survey.problem.message), Tone.WARNING if is_open else Tone.BAD
            )
        elif survey.result:
            self.check_notice.display("\n".join(map(localised, survey.result.summary)), Tone.GOOD)
        elif survey.is_checking():
            self.check_notice.display(tr("Checking…"))
        else:
            self.check_notice.display(
                tr("Tick two or more overlapping images, or add their folder.")
            )
        self.check_again.setEnabled(bool(survey.problem or survey.result))
        if not survey.is_checking():
            self.without_cameras.setVisible(survey.has_no_cameras())
        self.type_positions.setEnabled(survey.result is not None)
        self._show_cameras(survey.result.values["images"] if survey.result else [])
        self._draw_footprints()
        self.footprints.zoom()

    def _show_cameras(self, images: list[dict[str, Any]]) -> None:
        for item in self.form["images"].items():
            item.setText(1, "")
            item.takeChildren()
        cameras = {Path(image["source"]): image["camera"] or tr("none") for image in images}
        for item, pick in self.form["images"].ticked():
            path = Path(pick if isinstance(pick, str) else pick.source())
            if path in cameras:
                item.setText(1, cameras[path])
            else:  # a folder
                within = [
                    [file.name, name] for file, name in cameras.items() if file.parent == path
                ]
                item.addChildren([QTreeWidgetItem(cells) for cells in within])
                item.setExpanded(True)

    def _draw_footprints(self) -> None:
        result = self._survey.result
        self.footprints.draw(result.values if result and self.isVisible() else None)

    def _missing_file(self) -> str:
        return "" if self.form["cameras"].value() else tr("Choose the orientation file first.")

    def _preview_jobs(self) -> list[Job]:
        return [self._survey.job(ListCameras, images=[])]

    def _ask_columns(self, job: ListCameras, result: Result) -> None:
        dialog = ColumnsDialog(self, result.values)
        understood = dialog.columns()

        def adopt() -> None:
            if dialog.columns() != understood:
                self.form["columns"].set_value(dialog.columns())

        dialog.accepted.connect(adopt)
        dialog.open()

    def _ask_positions(self) -> None:
        checked = self._survey.result.values if self._survey.result else {}
        dialog = PositionsDialog(self, [image["source"] for image in checked["images"]])

        def adopt() -> None:
            self.form["cameras"].set_value(
                str(dialog.save(self.session.new_path("cameras", ".csv")))
            )
            self.form["columns"].set_value(None)
            self.form["crs"].set_value(checked["crs"])

        dialog.accepted.connect(lambda: self.run_or_show_error(adopt))
        dialog.open()

    def _orient_jobs(self) -> list[Job]:
        return [self._survey.job(Orient, output=str(self.session.new_path("cameras", ".csv")))]

    def _show_orientation(self, job: Orient, result: Result) -> None:
        self.show_summary(result.summary)
        self.reveal(self.summary)
        self._survey.check()

    def _parallax_jobs(self) -> list[Job]:
        return [self._survey.job(Parallax, output=str(self.session.new_path("parallax", ".tif")))]

    def _show_parallax(self, job: Parallax, result: Result) -> None:
        layer = raster(job.output)
        style_ramp(layer, "viridis", result.values["range"])
        layer.elevationProperties().setEnabled(False)
        add_layer(layer, new_group(layer.name()), Role.PICTURE)
        self.show_summary(result.summary)
        self.reveal(self.summary)

    def _sample_jobs(self) -> list[Job]:
        question = tr(
            "The sample will take the place of the images and cameras chosen here. Go on?"
        )
        if self.form["images"].value() and not self.confirm(question):
            return []
        return [MakeSample(output=str(self.session.new_path("sample")))]

    def _show_sample(self, job: MakeSample, result: Result) -> None:
        self.use_sample(result.values)

    def use_sample(self, files: dict[str, Any]) -> None:
        images, dem, lidar = add_sample(files, self.session.iface.mapCanvas())
        for form in self.forms.values():
            form.restore({})
        self.form["images"].set_value(images)
        self.form["cameras"].set_value(files["cameras"])
        self.form["ortho_dem"].set_value(dem)
        self.session.references_suggested.emit([lidar])
