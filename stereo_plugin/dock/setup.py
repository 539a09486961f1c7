"""The page that stands in for the panels until there is an engine."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qgis.core import QgsTask
from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsFileWidget
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QShowEvent
from qgis.PyQt.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from ..protocol.events import Failure, Report, Result
from ..protocol.jobs import JOBS
from ..protocol.messages import UserError
from ..runner import host, installer
from ..runner.child import CANCELLED, run_job
from ..runner.interpreter import Interpreter, find_engine, interpreter_at, use_python
from ..translation import localised, tr
from .fields import PathField
from .run import start_task
from .status import ProgressStrip
from .widgets import Notice, Paragraph, Tone, push_button

Step = Callable[[Report, Callable[[], bool]], "Result | Failure"]


class SetupPage(QWidget):
    left = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._task: _Task | None = None
        self._candidate: Path | None = None
        self.advice, self.notice, self.progress = Paragraph(), Notice(), ProgressStrip()
        self.progress.cancel.clicked.connect(self.cancel)
        self.install = push_button(tr("Install engine"), self._install)
        self.other_python = push_button(tr("Use another Python…"), self._choose_python)
        self.self_check = push_button(tr("Check the engine"), lambda: self._check(find_engine()))
        self.proceed = push_button(tr("Continue"), self.left.emit)
        self.wheels = PathField(QgsFileWidget.StorageMode.GetDirectory)
        self.wheels.changed.connect(self._refresh)
        self.offline = offline = QgsCollapsibleGroupBoxBasic(tr("Without internet access"))
        inside = QVBoxLayout(offline)
        inside.addWidget(Paragraph(tr("Install from a folder of Python wheels:")))
        inside.addWidget(self.wheels)
        offline.setCollapsed(True)

        column = QVBoxLayout(self)
        for widget in (self.advice, self.install, offline, self.other_python, self.self_check):
            column.addWidget(widget)
        column.addWidget(self.progress)
        column.addWidget(self.notice)
        column.addStretch()
        column.addWidget(self.proceed)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def _refresh(self) -> None:
        engine, obstacle = find_engine(), host.obstacle()
        lines = [
            tr("The engine runs in {python}.", python=engine.executable)
            if engine
            else tr("Stereo DSM computes in an engine of its own, which is not installed yet."),
            localised(obstacle)
            if obstacle
            else tr(
                "Installing it needs no administrator, and leaves QGIS's own packages as they are."
            ),
        ]
        if not (obstacle or self.wheels.value()):
            lines.append(
                tr("The download is about {size} MB.", size=installer.download_megabytes())
            )
        self.install.setVisible(not obstacle)
        self.offline.setVisible(not obstacle and host.can_host_engine())  # GDAL has no wheels
        self.advice.display("\n\n".join(lines))
        is_idle = self._task is None
        for button in (self.install, self.other_python):
            button.setEnabled(is_idle)
        for button in (self.self_check, self.proceed):
            button.setVisible(is_idle and engine is not None)

    def _install(self) -> None:
        wheels = Path(folder) if (folder := self.wheels.value()) else None
        self._begin(tr("Installing the engine"), partial(installer.install, wheels=wheels))

    def _choose_python(self) -> None:
        title = tr("Choose a Python that has PyTorch, GDAL and the engine's other libraries")
        # A virtual environment's python is a link, and only the link knows the environment.
        options = QFileDialog.Option.DontResolveSymlinks
        if path := QFileDialog.getOpenFileName(self, title, options=options)[0]:
            self._candidate = Path(path)
            self._check(interpreter_at(self._candidate))

    def _check(self, engine: Interpreter | None) -> None:
        if engine is not None:
            self._begin(tr("Checking the engine"), partial(run_job, engine, JOBS["doctor"]()))

    def _begin(self, title: str, step: Step) -> None:
        self._task = _Task(title, step)
        self._task.reported.connect(self.progress.show_event)
        self._task.ended.connect(self._end)
        self.notice.display("")
        self.progress.begin(title)
        self._refresh()
        start_task(self._task)

    def _end(self, outcome: Result | Failure) -> None:
        if isinstance(outcome, Result):
            if self._candidate is not None:
                use_python(self._candidate)
            lines = [tr("The engine is ready."), *map(localised, outcome.summary)]
            self.notice.display("\n".join(lines), Tone.GOOD)
        else:
            tone = Tone.PLAIN if outcome.code == "cancelled" else Tone.BAD
            self.notice.display(localised(outcome.message), tone)
        self._task = self._candidate = None
        self.progress.hide()
        self._refresh()


class _Task(QgsTask):
    reported = pyqtSignal(object)
    ended = pyqtSignal(object)

    def __init__(self, title: str, step: Step) -> None:
        super().__init__(title)
        self._step = step
        self._outcome: Result | Failure = CANCELLED

    def run(self) -> bool:
        try:
            self._outcome = self._step(self.reported.emit, self.isCanceled)
        except UserError as error:
            self._outcome = Failure(error.code, error.message)
        return isinstance(self._outcome, Result)

    def finished(self, succeeded: bool) -> None:
        self.ended.emit(self._outcome)
