"""The Images panel: the survey's images and geometry, and what the check says about them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QDragEnterEvent, QDropEvent, QHideEvent, QShowEvent
from qgis.PyQt.QtWidgets import QGroupBox, QVBoxLayout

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
from .delivery import sort_delivery
from .footprints import SurveyMap, hide_footprints
from .form import Form, option_names
from .image_list import ImageList
from .panel import Panel, without_folders
from .questions import Questions
from .results import Role, add_layer, new_group, raster
from .sample import add_sample
from .session import Action, Session
from .survey_check import SurveyCheck
from .widgets import Notice, Tone, of_fixed_height, push_button, row_of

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
        self.map = SurveyMap(session.iface.mapCanvas())
        self.check_notice = Notice()
        self._images: list[dict[str, Any]] = []  # as the last check found them
        self.image_list = ImageList(self.form["images"])
        self.form.main.removeRow(0)  # the list's header says it
        self.form["images"].add_paths = self._take
        self.setAcceptDrops(True)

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
        self.form.main.insertRow(1, of_fixed_height(self.check_notice, lines=5))
        self._questions = Questions(self.form)
        self.form.main.addRow(self.without_cameras)
        control = QGroupBox(tr("Control"))
        QVBoxLayout(control).addWidget(self.calibration)
        self.add(self.form, control, self.summary)

        survey.checked.connect(self._show_check)
        session.surface_made.connect(hide_footprints)
        self.calibration.changed.connect(self._show_check)
        session.iface.mapCanvas().destinationCrsChanged.connect(self._tint_overlap)
        self._show_check()

    def showEvent(self, event: QShowEvent) -> None:
        self._tint_overlap()

    def hideEvent(self, event: QHideEvent) -> None:
        self.map.tint_overlap(None)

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

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        self._take([url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()])
        # A move would have the file manager delete them.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def _take(self, paths: list[str]) -> None:
        """Fills in what is beyond doubt, and offers the rest. A DEM is only ever offered."""
        delivery, images = sort_delivery(map(Path, paths)), self.form["images"]
        if delivery.images:
            images.set_value([*(images.value() or []), *map(str, delivery.images)])
        listed = images.listed()
        for path in map(str, delivery.other_images):
            if path not in listed:
                images.append(path)
        self.form["ortho_dem"].offer(map(str, delivery.heights))
        self.form["cameras"].offer(map(str, delivery.cameras))
        for field, found in (
            (self.form["cameras"], delivery.cameras),
            (self.form["interior"], delivery.interiors),
            (self.calibration["control"], delivery.control),
        ):
            if len(found) == 1:
                field.set_value(str(found[0]))
        if delivery.clouds:
            self.session.references_suggested.emit(list(map(str, delivery.clouds)))

    def _show_check(self) -> None:
        survey = self._survey
        self.check_again.setEnabled(bool(survey.problem or survey.result))
        self.type_positions.setEnabled(survey.result is not None)
        self._tint_overlap()
        if not survey.is_checking():  # nothing moves meanwhile
            checked = survey.result.values if survey.result else {"images": [], "orientation": None}
            self._images = checked["images"]
            self.image_list.show(checked)
            self.without_cameras.setVisible(survey.has_no_cameras())
        self._questions.show_for(self._images, bool(self.calibration["control"].value()))
        self.check_notice.display(*self._next_step())
        if survey.result:
            self.map.show(survey.result.values)

    def _next_step(self) -> tuple[str, Tone]:
        survey = self._survey
        if survey.has_no_cameras() and not any(image["georeferenced"] for image in self._images):
            text = tr("The images hold no GPS position. Give their cameras, or ground control.")
            return text, Tone.PLAIN
        if survey.has_no_cameras() and survey.value("calibrate_on"):
            return tr("Reconstruct will first find the cameras from the reference."), Tone.PLAIN
        if survey.has_no_cameras():
            return tr(
                "Cameras are needed, even for orthophotos: parallax becomes height only through "
                "the places that the images were taken from."
            ), Tone.PLAIN
        if survey.awaits_orientation():
            text = tr("The cameras will be found from the images, by Orient or by Reconstruct.")
            return text, Tone.GOOD
        if survey.problem and survey.problem.code == "kind_unclear":
            return tr(
                "The images have a place on the map. If they are orthophotos, choose the DEM or "
                "the plane that they were projected on. If not, tick Raw frames."
            ), Tone.PLAIN
        if survey.problem and survey.problem.code == "no_interior":
            return tr("Raw frames need their lens: give its file, or the focal length."), Tone.PLAIN
        if survey.problem:
            return localised(without_folders(survey.problem.message)), Tone.BAD
        if survey.result:
            return "\n".join(map(localised, survey.result.summary)), Tone.GOOD
        if survey.is_checking():
            return tr("Checking…"), Tone.PLAIN
        return tr("Drop a folder of overlapping images here, or tick their layers."), Tone.PLAIN

    def _tint_overlap(self) -> None:
        result = self._survey.result
        self.map.tint_overlap(result.values if result and self.isVisible() else None)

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
