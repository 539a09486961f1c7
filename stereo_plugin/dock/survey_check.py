"""The survey that the forms describe, checked in the background whenever they change."""

from __future__ import annotations

from pathlib import Path
from typing import Any, TypeVar

from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ..protocol.events import Failure, Result
from ..protocol.jobs.check import Check
from ..protocol.jobs.evaluate import ReferenceJob
from ..protocol.messages import UserError
from ..protocol.options import Job
from ..translation import tr
from .form import Form, option_names
from .run import Run
from .session import Session

J = TypeVar("J", bound=Job)

_SETTLE_MILLISECONDS = 500
# What takes minutes is left to a run that shows its progress.
_QUICK_CHECK = {"keep_going": True, "quick": True, "calibrate_on": ()}
_REFERENCE_OPTIONS = option_names(ReferenceJob) | {"calibrate_on"}


class SurveyCheck(QObject):
    checked = pyqtSignal()  # a check has begun or ended

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.result: Result | None = None
        self.problem: Failure | None = None
        self._session = session
        self._forms: list[Form] = []
        self._run: Run | None = None
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._timer.timeout.connect(self._start_check)
        session.ended.connect(self._look_for_found_cameras)

    def include(self, form: Form) -> Form:
        self._forms.append(form)
        for name in form.fields.keys() & option_names(Check) - _REFERENCE_OPTIONS:
            form[name].changed.connect(self.check)
        return form

    def job(self, kind: type[J], **own: Any) -> J:
        """A job to run on the survey. What it needs is kept, so that it can be resumed."""
        return self._job(kind, self._session.folder / "inputs", own)

    def value(self, name: str) -> Any:
        return next((form[name].value() for form in self._forms if name in form.fields), None)

    def is_checking(self) -> bool:
        return self._timer.isActive() or self._run is not None

    def has_no_cameras(self) -> bool:
        return self.problem is not None and self.problem.code == "no_cameras"

    def awaits_orientation(self) -> bool:
        return self.problem is not None and self.problem.code == "not_oriented"

    def missing_images(self) -> str:
        return "" if self.value("images") else tr("Tick the overlapping images under Images.")

    def missing(self) -> str:
        if self.has_no_cameras():
            advice = tr("Give the cameras under Images, or calibrate on LiDAR there.")
            return "" if self.value("calibrate_on") else advice
        if self.problem and not self.awaits_orientation():
            return tr("The check has found a problem; see Images.")
        return self.missing_images()

    def check(self) -> None:
        self.stop()
        if self.value("images"):
            self._timer.start()
        self._store_outcome(None)

    def stop(self) -> None:
        self._timer.stop()
        if self._run is not None:
            self._run.abandon()
            self._run = None

    def _job(self, kind: type[J], copies: Path | None, own: dict[str, Any]) -> J:
        names = option_names(kind)
        given = [item for form in self._forms for item in form.values(copies).items()]
        return kind.from_values({name: value for name, value in given if name in names} | own)

    def _look_for_found_cameras(self, action: str, outcome: Result | Failure | None) -> None:
        """Previews, learning and reconstructions all orient photographs on their way."""
        if isinstance(outcome, Result) and self.awaits_orientation():
            self.check()

    def _start_check(self) -> None:
        try:
            self._run = Run(self._job(Check, None, _QUICK_CHECK), self)
        except UserError as error:
            self._store_outcome(Failure(error.code, error.message))
            return
        self._run.ended.connect(self._store_outcome)
        self._run.start(hidden=True)

    def _store_outcome(self, outcome: Result | Failure | None) -> None:
        self._run = None
        self.result = outcome if isinstance(outcome, Result) else None
        self.problem = outcome if isinstance(outcome, Failure) else None
        if self.result and self.result.values["problem"]:
            self.problem = Failure(**self.result.values["problem"])
        self.checked.emit()
        self._session.changed.emit()
