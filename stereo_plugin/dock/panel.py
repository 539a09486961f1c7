"""What all panels have: a scrolling body, and below it the buttons and what they need."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from qgis.gui import QgsScrollArea
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import (
    QAbstractButton,
    QHBoxLayout,
    QLayout,
    QMessageBox,
    QVBoxLayout,
    QWidget,
)

from ..algorithms.algorithm import device_text
from ..protocol.events import DeviceUsed, Event, Failure, Note, Result
from ..protocol.messages import Message, UserError
from ..translation import localised, tr
from .form import Form
from .interrupted import PendingJobs
from .session import Action, Session
from .widgets import Notice, Paragraph, Tone, as_rich_text, push_button, tool_button


def without_folders(message: Message) -> Message:
    """For files that the dock or the map shows anyway: their paths would fill a notice."""
    values = dict(message.values)
    for name, value in values.items():
        if isinstance(value, Message):
            values[name] = without_folders(value)
        elif isinstance(value, str) and Path(value).is_absolute():
            values[name] = Path(value).name
    return Message(message.template, **values)


class Panel(QWidget):
    def __init__(self, session: Session, title: str) -> None:
        super().__init__()
        self.session, self.title = session, title
        self.forms: dict[str, Form] = {}
        self.buttons: dict[str, QAbstractButton] = {}
        self.summary, self.problem, self.hint = Notice(), Notice(), Paragraph()
        self.footer = QHBoxLayout()
        self._warnings: list[str] = []
        self._earlier_lines: list[Message] = []
        self._device = ""

        content = QWidget()
        self.body = QVBoxLayout(content)
        self.body.setContentsMargins(0, 0, 2, 0)
        self.body.addStretch()
        self._scroll = QgsScrollArea(widgetResizable=True, frameShape=QgsScrollArea.Shape.NoFrame)
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll.setWidget(content)
        column = QVBoxLayout(self)
        column.setContentsMargins(6, 6, 4, 6)
        column.addWidget(self._scroll, 1)
        column.addWidget(self.problem)
        column.addWidget(self.hint)
        column.addLayout(self.footer)

        session.started.connect(self._begin)
        session.reported.connect(self._on_event)
        session.ended.connect(self._end)

    def add(self, *parts: QWidget | QLayout) -> None:
        for part in parts:
            insert = self.body.insertLayout if isinstance(part, QLayout) else self.body.insertWidget
            insert(self.body.count() - 1, part)

    def save_with_project(self, key: str, form: Form) -> Form:
        self.forms[key] = form
        form.changed.connect(self.session.changed)
        form.changed.connect(lambda: self.problem.display(""))  # it was about other values
        return form

    def button(self, action: Action, icon: str = "") -> QAbstractButton:
        """A button for the action. The panel's hint says what its first button needs."""
        self.session.actions[action.key] = action
        launch = partial(self.launch, action)
        button = (
            tool_button(icon, action.label, launch) if icon else push_button(action.label, launch)
        )
        self.buttons[action.key] = button
        return button

    def launch(self, action: Action) -> None:
        if jobs := self.run_or_show_error(action.jobs):
            self.session.start(PendingJobs(action.key, tuple(jobs)))

    def run_or_show_error(self, step: Callable[[], Any]) -> Any:
        """The step's result; or None, after showing why it failed."""
        self.problem.display("")
        try:
            return step()
        except UserError as error:
            self.show_error(error.message)
        except OSError as error:
            self.show_error(
                Message(
                    "Cannot write to {folder}: {cause}. Choose another results folder under "
                    "Reconstruct.",
                    folder=self.session.folder,
                    cause=error.strerror,
                )
            )
        return None

    def confirm(self, question: str) -> bool:
        answers = QMessageBox.StandardButton
        text = as_rich_text(question)
        return QMessageBox.question(self, self.title, text, defaultButton=answers.No) == answers.Yes

    def show_error(self, message: Message) -> None:
        self.problem.display(localised(message), Tone.BAD)
        if not self.isVisible():
            self.session.iface.messageBar().pushCritical("Stereo DSM", escape(localised(message)))

    def refresh(self) -> None:
        hints = []
        for key, button in self.buttons.items():
            action = self.session.actions[key]
            missing = action.missing()
            if self.session.pending is not None:
                missing = tr("Wait for the running job, or cancel it.")
            button.setEnabled(not missing)
            button.setToolTip(as_rich_text(missing or action.help or action.label))
            hints.append(missing)
        self.hint.display("" if self.is_running() else hints[0])

    def is_running(self) -> bool:
        return self.session.pending is not None and self.session.pending.action in self.buttons

    def clear_results(self) -> None:
        self.summary.display("")
        self.problem.display("")

    def show_summary(self, lines: list[Message], tone: Tone = Tone.GOOD) -> None:
        told = [localised(without_folders(line)) for line in lines]
        # Warnings come early, as a long summary has to be scrolled.
        texts = dict.fromkeys(filter(None, [*told[:1], *self._warnings, *told[1:], self._device]))
        self.summary.display("\n".join(texts), Tone.WARNING if self._warnings else tone)

    def extend_summary(self, lines: list[Message]) -> None:
        """For an action of several jobs."""
        self._earlier_lines += lines
        self.show_summary(self._earlier_lines)

    def reveal(self, widget: QWidget) -> None:
        """Scrolls a widget to the top, once the layout has made room for it."""
        bar = self._scroll.verticalScrollBar()
        timer = QTimer(self, singleShot=True)
        timer.timeout.connect(lambda: bar.setValue(widget.y()))
        timer.timeout.connect(timer.deleteLater)
        timer.start(50)

    def _begin(self, key: str) -> None:
        if key in self.buttons:
            self._warnings, self._earlier_lines, self._device = [], [], ""
            self.clear_results()

    def _on_event(self, event: Event) -> None:
        if self.is_running() and isinstance(event, Note) and event.warning:
            self._warnings.append(localised(event.message))
        elif self.is_running() and isinstance(event, DeviceUsed):
            self._device = device_text(event)

    def _end(self, key: str, outcome: Result | Failure | None) -> None:
        if key not in self.buttons or outcome is None:
            return
        if isinstance(outcome, Result):
            if not self.isVisible():
                done = tr("Finished: {action}", action=self.session.actions[key].label)
                self.session.iface.messageBar().pushSuccess("Stereo DSM", done)
        elif outcome.code == "cancelled":
            self.problem.display(localised(outcome.message))
        else:
            self.show_error(outcome.message)
