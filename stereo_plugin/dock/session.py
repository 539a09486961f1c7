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
from .interrupted import Plan
from .run import Run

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
    lacks: Callable[[], str] = str  # what is missing, in a sentence
    resumable: bool = False
    help: str = ""


class Session(QObject):
    started = pyqtSignal(str)  # the action's key
    job_started = pyqtSignal(object)  # the plan that remains, this job first
    heard = pyqtSignal(object)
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
        self.plan: Plan | None = None
        self._run: Run | None = None

    @property
    def folder(self) -> Path:
        if self.chosen_folder:
            return Path(self.chosen_folder)
        documents = QStandardPaths.StandardLocation.DocumentsLocation
        home = QgsProject.instance().homePath() or QStandardPaths.writableLocation(documents)
        return Path(home, "stereo_dsm")

    def new_path(self, stem: str, suffix: str = "") -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return free_path(self.folder, stem, suffix)

    def add_model(self, path: str, name: str) -> None:
        self.models[path] = name
        self.models_changed.emit()

    def remove_model(self, path: str) -> None:
        del self.models[path]
        self.models_changed.emit()

    def start(self, plan: Plan) -> None:
        self.plan = plan
        self.started.emit(plan.action)
        self._run_first(plan)
        self.changed.emit()

    def cancel(self) -> None:
        if self._run is not None:
            self._run.cancel()

    def abandon(self) -> None:
        """Stops the running action, whose results no longer have a project to go to."""
        if self._run is not None and self.plan is not None:
            self._run.abandon()
            self._end(self.plan, None)

    def _run_first(self, plan: Plan) -> None:
        self.plan = plan
        if self.actions[plan.action].resumable:
            interrupted.remember(plan)
        self._run = Run(plan.jobs[0], self)
        self._run.heard.connect(self.heard)
        self._run.ended.connect(lambda outcome: self._advance(plan, outcome))
        self.job_started.emit(plan)
        self._run.start()

    def _advance(self, plan: Plan, outcome: Result | Failure) -> None:
        job, *later = plan.jobs
        try:
            if isinstance(outcome, Result):
                self.actions[plan.action].show(job, outcome)
        finally:
            if isinstance(outcome, Result) and later:
                self._run_first(Plan(plan.action, tuple(later)))
            else:
                if isinstance(outcome, Result) or outcome.code not in _RESUMABLE_CODES:
                    interrupted.forget(plan)
                self._end(plan, outcome)

    def _end(self, plan: Plan, outcome: Result | Failure | None) -> None:
        self.plan = self._run = None
        self.ended.emit(plan.action, outcome)
        self.changed.emit()
