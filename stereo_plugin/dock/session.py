"""What the panels share: the running action, the results folder and the project's models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from qgis.core import QgsProject
from qgis.PyQt.QtCore import QObject, QStandardPaths, pyqtSignal

from ..protocol.events import Failure, Result
from ..protocol.options import Job
from . import interrupted
from .interrupted import PendingJobs
from .run import Run

RESULTS_FOLDER = "stereo_dsm"
# Other failures lie in the inputs, so the same job would only fail again.
_RESUMABLE_CODES = {
    "cancelled",
    "crashed",
    "no_engine",
    "out_of_memory",
    "system",
    "disk_full",
    "tile_lost",
    "cluster",
    "output_busy",
}


def free_path(folder: Path, stem: str, suffix: str) -> Path:
    """A name that nothing has yet, so that nothing is overwritten."""
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(path for name in names if not (path := folder / (name + suffix)).exists())


@dataclass(frozen=True)
class Action:
    """What a button does: it runs `jobs` in turn, and passes each result to `show`."""

    key: str
    label: str
    jobs: Callable[[], list[Job]]
    show: Callable[[Any, Result], None]
    missing: Callable[[], str] = str  # what is missing, in a sentence
    resumable: bool = False
    help: str = ""


class Session(QObject):
    started = pyqtSignal(str)  # the action's key
    job_started = pyqtSignal(object)  # the pending jobs, this one first
    reported = pyqtSignal(object)
    ended = pyqtSignal(str, object)  # the action's key and its last outcome
    changed = pyqtSignal()  # anything that a button's readiness may depend on
    models_changed = pyqtSignal()
    surface_made = pyqtSignal(object)  # a layer, for the next steps to take
    model_suggested = pyqtSignal(str)
    shift_found = pyqtSignal(str, object)  # a DSM's source, and what aligns it
    references_suggested = pyqtSignal(object)  # layers or paths

    def __init__(self, iface: Any, parent: QObject) -> None:
        super().__init__(parent)
        self.iface = iface
        self.actions: dict[str, Action] = {}
        self.models: dict[str, str] = {}  # what each file is called in the lists
        self.chosen_folder = ""
        self.pending: PendingJobs | None = None
        self._run: Run | None = None

    @property
    def folder(self) -> Path:
        if self.chosen_folder:
            return Path(self.chosen_folder)
        documents = QStandardPaths.StandardLocation.DocumentsLocation
        home = QgsProject.instance().homePath() or QStandardPaths.writableLocation(documents)
        return Path(home, RESULTS_FOLDER)

    def new_path(self, stem: str, suffix: str = "") -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return free_path(self.folder, stem, suffix)

    def add_model(self, path: str, name: str) -> None:
        self.models[path] = name
        self.models_changed.emit()

    def remove_model(self, path: str) -> None:
        del self.models[path]
        self.models_changed.emit()

    def start(self, pending: PendingJobs) -> None:
        self.pending = pending
        self.started.emit(pending.action)
        self._run_first(pending)
        self.changed.emit()

    def cancel(self) -> None:
        if self._run is not None:
            self._run.cancel()

    def abandon(self) -> None:
        """Stops the running action, whose results no longer have a project to go to."""
        if self._run is not None and self.pending is not None:
            self._run.abandon()
            self._end(self.pending, None)

    def _run_first(self, pending: PendingJobs) -> None:
        self.pending = pending
        if self.actions[pending.action].resumable:
            interrupted.remember(pending)
        self._run = Run(pending.jobs[0], self)
        self._run.reported.connect(self.reported)
        self._run.ended.connect(lambda outcome: self._advance(pending, outcome))
        self.job_started.emit(pending)
        self._run.start()

    def _advance(self, pending: PendingJobs, outcome: Result | Failure) -> None:
        job, *later = pending.jobs
        try:
            if isinstance(outcome, Result):
                self.actions[pending.action].show(job, outcome)
        finally:
            if isinstance(outcome, Result) and later:
                self._run_first(PendingJobs(pending.action, tuple(later)))
            else:
                if isinstance(outcome, Result) or outcome.code not in _RESUMABLE_CODES:
                    interrupted.forget(pending)
                self._end(pending, outcome)

    def _end(self, pending: PendingJobs, outcome: Result | Failure | None) -> None:
        self.pending = self._run = None
        self.ended.emit(pending.action, outcome)
        self.changed.emit()
