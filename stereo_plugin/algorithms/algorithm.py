"""The one Processing algorithm class; each instance stands for one kind of job."""

from __future__ import annotations

import json
from html import escape
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputVariant,
)
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QIcon

from ..paths import bundled
from ..protocol.events import (
    CloseFiles,
    DeviceUsed,
    Event,
    Failure,
    Note,
    Progress,
    ReopenFiles,
    Result,
)
from ..protocol.messages import UserError
from ..protocol.options import Job
from ..runner.interpreter import find_engine
from ..translation import localised, tr, translate
from .loaded_layers import LoadedLayers
from .parameters import OUTPUT_KINDS, definition, offered_options
from .styles import style_on_loading
from .values import job_of


def plugin_icon() -> QIcon:
    return QIcon(str(bundled("resources", "icons", "plugin.svg")))


class EventFeedback(QgsProcessingFeedback):
    """A feedback that also receives the job's events as they are."""

    reported = pyqtSignal(object)


class JobAlgorithm(QgsProcessingAlgorithm):
    def __init__(self, kind: type[Job]) -> None:
        super().__init__()
        self._kind = kind
        self._stage = ""

    def createInstance(self) -> JobAlgorithm:
        return JobAlgorithm(self._kind)

    def name(self) -> str:
        return self._kind.command

    def displayName(self) -> str:
        return translate(self._kind.title)

    def icon(self) -> QIcon:
        return plugin_icon()

    def shortDescription(self) -> str:
        return translate(self._kind.description)

    def shortHelpString(self) -> str:
        options = [
            f"<i>{escape(parameter.description())}</i>: {escape(parameter.help())}"
            for parameter in self.parameterDefinitions()
        ]
        return "\n".join([escape(self.shortDescription()), *options])

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        for entry in offered_options(self._kind):
            self.addParameter(definition(*entry))
        self.addOutput(QgsProcessingOutputVariant("RESULT", tr("All figures of the result")))

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        # QGIS's own check loads every input as a layer, and so refuses folders and camera files.
        # The job checks its values instead, and the engine its files.
        for parameter in self.parameterDefinitions():
            given = parameters.get(parameter.name())
            if given in (None, "", []) and not parameter.checkValueIsAcceptable(given):
                label = parameter.description()
                return False, tr("{option} is missing. Give it a value.", option=label)
        return True, ""

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> bool:
        """Takes all that is needed from the layers, so the run outlives their removal."""
        try:
            self._job = job_of(self._kind, self, parameters, context)
            if (engine := find_engine()) is None:
                raise UserError(
                    "no_engine",
                    "The engine is not installed. Open the Stereo DSM panel and choose Install "
                    "engine.",
                )
        except UserError as error:
            self._show(Failure(error.code, error.message), feedback)
            feedback.reportError(localised(error.message), fatalError=True)
            return False
        self._engine, self._layers = engine, LoadedLayers(context.project())
        self._written = {
            name.upper(): getattr(self._job, name)
            for name, declared, _ in self._kind.options()
            if declared.kind in OUTPUT_KINDS and getattr(self._job, name)
        }
        to_load = context.layersToLoadOnCompletion()
        self._to_load = {path: to_load[path] for path in self._written.values() if path in to_load}
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        from ..runner.child import run_job  # not needed for QGIS to start

        def report(event: Event) -> None:
            if isinstance(event, CloseFiles):
                self._layers.close(event.files)
            elif isinstance(event, ReopenFiles):
                self._layers.reopen()
            self._show(event, feedback)

        try:
            outcome = run_job(self._engine, self._job, report, feedback.isCanceled)
        finally:
            self._layers.reopen()  # a job that was killed has not asked for it
        report(outcome)
        if isinstance(outcome, Failure):
            raise QgsProcessingException(localised(outcome.message))
        self._values = outcome.values
        return self._written | {"RESULT": json.loads(json.dumps(outcome.values, default=localised))}

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        # After a run in another thread, the context has lost its layers to load.
        for path, details in self._to_load.items():
            context.addLayerToLoadOnCompletion(path, details)
        style_on_loading(self._job, self._values, context)
        return {}  # which keeps the results of processAlgorithm

    def _show(self, event: Event, feedback: QgsProcessingFeedback) -> None:
        if isinstance(feedback, EventFeedback):
            feedback.reported.emit(event)
        if isinstance(event, Progress):
            if (stage := localised(event.stage)) != self._stage:
                self._stage = stage
                feedback.setProgressText(stage)
            feedback.setProgress(100 * event.done / (event.total or 1))
        elif isinstance(event, Note):
            (feedback.pushWarning if event.warning else feedback.pushInfo)(localised(event.message))
        elif isinstance(event, DeviceUsed):
            feedback.pushInfo(device_text(event))
        elif isinstance(event, Result):
            for line in event.summary:
                feedback.pushInfo(localised(line))


def device_text(used: DeviceUsed) -> str:
    return tr("Device: {device}, {kernels} kernels", device=used.device, kernels=used.kernels)
