"""One job in QGIS's task manager, by way of its Processing algorithm."""

from types import SimpleNamespace

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProject,
    QgsTask,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..algorithms.algorithm import EventFeedback
from ..algorithms.provider import PROVIDER_ID
from ..algorithms.values import parameters_of
from ..protocol.events import Event, Failure, Result
from ..protocol.messages import Message
from ..protocol.options import Job
from ..runner.child import CANCELLED


def start_task(task: QgsTask) -> None:
    # The manager owns only the C++ object. A Qt property keeps the Python object alive for as
    # long, even after the plugin is unloaded: the garbage collector cannot see that cycle.
    task.setProperty("python_object", SimpleNamespace(task=task))
    QgsApplication.taskManager().addTask(task)


class Run(QObject):
    """Emits `reported` for each event on the way, and then `ended` once, with the outcome."""

    reported = pyqtSignal(object)
    ended = pyqtSignal(object)

    def __init__(self, job: Job, parent: QObject) -> None:
        super().__init__(parent)
        self.job = job
        self._outcome: Result | Failure | None = None
        self._feedback = EventFeedback()
        self._feedback.reported.connect(self._on_event)

    def start(self, hidden: bool = False) -> None:
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.Silent
        if hidden:
            flags |= QgsTask.Flag.Hidden | QgsTask.Flag.CancelWithoutPrompt
        task = _JobTask(self.job, self._feedback, flags)
        if task.isCanceled():  # it could not be prepared
            self._end()
            return
        task.taskCompleted.connect(self._end)
        task.taskTerminated.connect(self._end)
        start_task(task)

    def cancel(self) -> None:
        self._feedback.cancel()

    def abandon(self) -> None:
        """Cancels the job, and emits no more signals."""
        self.blockSignals(True)
        self.cancel()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, (Result, Failure)):
            self._outcome = event
        else:
            self.reported.emit(event)

    def _end(self) -> None:
        if self._outcome is None and not self._feedback.isCanceled():
            cause = self._feedback.textLog().strip().rpartition("\n")[2]
            advice = Message("The job could not be run: {cause}", cause=cause)
            self._outcome = Failure("not_run", advice)
        self.ended.emit(self._outcome or CANCELLED)
        self.deleteLater()


class _JobTask(QgsProcessingAlgRunnerTask):
    """Holds what its thread uses, so that it may outlive the dock."""

    def __init__(self, job: Job, feedback: EventFeedback, flags: QgsTask.Flags) -> None:
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        registry = QgsApplication.processingRegistry()
        algorithm = registry.algorithmById(f"{PROVIDER_ID}:{job.command}")
        super().__init__(algorithm, parameters_of(job), context, feedback, flags)
        self._in_use = context, feedback
