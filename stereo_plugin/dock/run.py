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

from ..algorithms.algorithm import Listener
from ..algorithms.provider import PROVIDER_ID
from ..algorithms.values import parameters_of
from ..protocol.events import Event, Failure, Result
from ..protocol.messages import Message
from ..protocol.options import Job
from ..runner.child import CANCELLED


def start_task(task: QgsTask) -> None:
    # The manager keeps only a task's C++ half. A property is hidden from the garbage collector,
    # so it keeps the rest for just as long, even past the unloading of the plugin.
    task.setProperty("python_half", SimpleNamespace(task=task))
    QgsApplication.taskManager().addTask(task)


class Run(QObject):
    """Emits `heard` for each event on the way, and then `ended` once, with the outcome."""

    heard = pyqtSignal(object)
    ended = pyqtSignal(object)

    def __init__(self, job: Job, parent: QObject) -> None:
        super().__init__(parent)
        self.job = job
        self._outcome: Result | Failure | None = None
        self._feedback = Listener()
        self._feedback.heard.connect(self._hear)

    def start(self, hidden: bool = False) -> None:
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.Silent
        if hidden:
            flags |= QgsTask.Flag.Hidden | QgsTask.Flag.CancelWithoutPrompt
        task = _Task(self.job, self._feedback, flags)
        if task.isCanceled():  # it could not be prepared
            self._end()
            return
        task.taskCompleted.connect(self._end)
        task.taskTerminated.connect(self._end)
        start_task(task)

    def cancel(self) -> None:
        self._feedback.cancel()

    def abandon(self) -> None:
        """Cancels, and is never heard from again."""
        self.blockSignals(True)
        self.cancel()

    def _hear(self, event: Event) -> None:
        if isinstance(event, (Result, Failure)):
            self._outcome = event
        else:
            self.heard.emit(event)

    def _end(self) -> None:
        if self._outcome is None and not self._feedback.isCanceled():
            cause = self._feedback.textLog().strip().rpartition("\n")[2]
            advice = Message("The job could not be run: {cause}", cause=cause)
            self._outcome = Failure("not_run", advice)
        self.ended.emit(self._outcome or CANCELLED)
        self.deleteLater()


class _Task(QgsProcessingAlgRunnerTask):
    """Holds what its thread uses, so that it may outlive the dock."""

    def __init__(self, job: Job, feedback: Listener, flags: QgsTask.Flags) -> None:
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        registry = QgsApplication.processingRegistry()
        algorithm = registry.algorithmById(f"{PROVIDER_ID}:{job.command}")
        super().__init__(algorithm, parameters_of(job), context, feedback, flags)
        self._in_use = context, feedback
