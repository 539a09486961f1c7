"""The Learn panel: one button, a summary, and the models that the project has so far."""

from __future__ import annotations

from pathlib import Path

from qgis.gui import QgsCollapsibleGroupBoxBasic
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QPixmap
from qgis.PyQt.QtWidgets import (
    QGridLayout,
    QGroupBox,
    QLabel,
    QListWidget,
    QVBoxLayout,
    QWidget,
)

from ..protocol.events import CurvePoint, Event, Result
from ..protocol.jobs.learn import Learn
from ..protocol.jobs.survey import SurveyJob
from ..protocol.options import Job
from ..translation import tr
from .form import Form, option_names
from .panel import Panel
from .plot import LinePlot
from .session import Action, Session, free_path
from .survey_check import SurveyCheck
from .widgets import Paragraph, Tone, push_button, row_of, shrinkable

_OWN = option_names(Learn) - option_names(SurveyJob) - {"pair", "range", "picture_folder"}
_PICTURE_PIXELS = 150


class LearnPanel(Panel):
    def __init__(self, session: Session, survey: SurveyCheck) -> None:
        super().__init__(session, tr("Learn"))
        self._survey = survey
        shown = _OWN | {"model"}
        self.form = self.save_with_project("learn", Form(session, Learn, shown, folded=shown))
        self.form.more.setTitle(tr("LiDAR, method and time"))
        self.plots = {
            "loss": LinePlot(tr("Loss over steps"), lines_high=8),
            "kept": LinePlot(tr("Kept in % over steps"), lines_high=8),
        }
        self.hillshade, self.pictures, self.models = _Hillshade(), _Pictures(), _Models(session)
        purpose = tr(
            "Adapts the matcher to these images. It needs no reference data, and gains most where "
            "three or more images overlap. This step is optional."
        )
        self.add(Paragraph(purpose), self.form, self.summary, self.hillshade)
        self.add(row_of(*self.plots.values()), self.pictures, self.models)

        label = tr("Adapt to my imagery")
        learn = Action("learn", label, self._jobs, self._show, self._missing, resumable=True)
        self.footer.addWidget(self.button(learn))
        session.reported.connect(self._plot)

    def clear_results(self) -> None:
        super().clear_results()
        self.hillshade.hide()
        self.pictures.hide()
        for plot in self.plots.values():
            plot.draw([[]])
            plot.setVisible(self.is_running())

    def _missing(self) -> str:
        if self._survey.has_no_cameras():
            return tr("Learning needs the cameras. Give them under Images.")
        return self._survey.missing()

    def _jobs(self) -> list[Job]:
        output = self.session.new_path("model", ".safetensors")
        pictures = free_path(output.parent, f"{output.stem}_pictures", "")
        own = self.form.values(self.session.folder / "inputs") | {
            "output": str(output),
            "picture_folder": str(pictures),
        }
        return [self._survey.job(Learn, **own)]

    def _plot(self, event: Event) -> None:
        if isinstance(event, CurvePoint) and (plot := self.plots.get(event.curve)):
            plot.curves[0].append((event.x, event.y))
            plot.update()

    def _show(self, job: Learn, result: Result) -> None:
        values, name = result.values, Path(job.output).stem
        for number, each in enumerate(values["rounds"], start=1):
            label = tr("{model}, round {number}", model=name, number=number)
            self.session.add_model(
                each["model"], label if each["accepted"] else tr("{name} (dropped)", name=label)
            )
        if values["improved"]:
            best = [each["model"] for each in values["rounds"] if each["accepted"]][-1]
            self.session.model_suggested.emit(best)
        self.show_summary(result.summary, Tone.GOOD if values["improved"] else Tone.PLAIN)
        self.hillshade.show_picture(values["hillshade"])
        if values["pictures"]:
            self.pictures.show_pictures(values["pictures"]["before"], values["pictures"]["after"])


class _Hillshade(QWidget):
    def __init__(self) -> None:
        super().__init__()
        caption = tr("Held-out ground from one pair, before and after. Orange has no height.")
        self.frame = shrinkable(QLabel(accessibleName=caption))
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(Paragraph(caption))
        column.addWidget(self.frame)

    def show_picture(self, path: str) -> None:
        self.frame.setPixmap(_scaled(path, 2 * _PICTURE_PIXELS))
        self.show()


class _Pictures(QgsCollapsibleGroupBoxBasic):
    def __init__(self) -> None:
        super().__init__(tr("What the matcher sees"))
        grid = QGridLayout(self)
        grid.setContentsMargins(4, 4, 4, 4)
        subjects = {
            "disparity": tr("Disparity"),
            "kept": tr("Kept pixels"),
            "similarity": tr("Similarity"),
        }
        self.frames: dict[str, tuple[QLabel, QLabel]] = {}
        for row, (key, subject) in enumerate(subjects.items()):
            self.frames[key] = QLabel(), QLabel()
            captions = tr("{what}, before", what=subject), tr("{what}, after", what=subject)
            for column, (caption, frame) in enumerate(zip(captions, self.frames[key])):
                frame.setAccessibleName(caption)
                grid.addWidget(Paragraph(caption), 2 * row, column)
                grid.addWidget(shrinkable(frame), 2 * row + 1, column)
        self.setCollapsed(True)

    def show_pictures(self, before: dict[str, str], after: dict[str, str]) -> None:
        for key, frames in self.frames.items():
            for frame, path in zip(frames, (before[key], after[key])):
                frame.setPixmap(_scaled(path, _PICTURE_PIXELS))
        self.show()


class _Models(QGroupBox):
    def __init__(self, session: Session) -> None:
        super().__init__(tr("This project's models"))
        self._session = session
        self.list = shrinkable(QListWidget(accessibleName=self.title()))
        self.list.setFixedHeight(5 * self.fontMetrics().height())
        self.use = push_button(tr("Use it"), lambda: session.model_suggested.emit(self._chosen()))
        self.use.setToolTip(tr("Choose it for the next reconstruction"))
        self.remove = push_button(tr("Remove"), lambda: session.remove_model(self._chosen()))
        self.remove.setToolTip(tr("Take it off this list. Its file stays."))
        column = QVBoxLayout(self)
        column.addWidget(self.list)
        column.addLayout(row_of(self.use, self.remove))
        session.models_changed.connect(self._fill)

    def _chosen(self) -> str:
        return list(self._session.models)[self.list.currentRow()]

    def _fill(self) -> None:
        self.list.clear()
        self.list.addItems(self._session.models.values())
        self.list.setCurrentRow(self.list.count() - 1)
        self.setVisible(bool(self._session.models))


def _scaled(path: str, width: int) -> QPixmap:
    return QPixmap(path).scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
