"""Below the panels: the running job's progress, or the offer to resume an interrupted one."""

import time
from datetime import timedelta
from pathlib import Path

from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QProgressBar, QPushButton, QVBoxLayout, QWidget

from ..algorithms.algorithm import device_text
from ..protocol.events import DeviceUsed, Event, Progress
from ..translation import localised, tr, translate
from . import interrupted
from .interrupted import PendingJobs
from .session import Session
from .widgets import Notice, Paragraph, Tone, as_rich_text, push_button, row_of

_SECONDS_BEFORE_ESTIMATING = 2


class ProgressStrip(QWidget):
    """Stage, share, times and device."""

    def __init__(self) -> None:
        super().__init__()
        self.stage, self.detail, self.bar = Paragraph(), Paragraph(), QProgressBar()
        self.cancel = QPushButton(tr("Cancel"))
        self._device = self._stage = self._prefix = ""
        self._started = 0.0  # of the whole action
        self._since = 0.0, 0.0  # when the stage was first reported, and its share then
        self._left = ""  # of the stage
        self._clock = QTimer(self, interval=1000)  # some stages report only now and then
        self._clock.timeout.connect(self._show_detail)
        column = QVBoxLayout(self)
        column.setContentsMargins(6, 0, 6, 4)
        column.addWidget(self.stage)
        column.addLayout(row_of(self.bar, self.cancel))
        column.addWidget(self.detail)
        self.hide()

    def begin(self, title: str, prefix: str = "", is_first: bool = True) -> None:
        if is_first:
            self._started = time.monotonic()
        self._device, self._stage, self._left, self._prefix = "", "", "", prefix
        self.stage.display(prefix + title)
        self._show_detail()
        self._clock.start()
        self.bar.setRange(0, 0)
        self.show()

    def show_event(self, event: Event) -> None:
        if isinstance(event, DeviceUsed):
            self._device = device_text(event)
        elif isinstance(event, Progress):
            share = min(event.done / (event.total or 1), 1)
            if (stage := localised(event.stage)) != self._stage:
                self._stage, self._since = stage, (time.monotonic(), share)
            self.stage.display(self._prefix + stage)
            self.bar.setRange(0, 1000)
            self.bar.setValue(round(1000 * share))
            self._left = self._time_left(share)
        self._show_detail()

    def _show_detail(self) -> None:
        spent = timedelta(seconds=round(time.monotonic() - self._started))
        parts = self._left, tr("{time} in all", time=spent), self._device
        self.detail.display(" · ".join(filter(None, parts)))
        if self.isHidden():
            self._clock.stop()

    def _time_left(self, share: float) -> str:
        # Measured from the stage's first event, as a resumed one starts part-way.
        elapsed, gained = time.monotonic() - self._since[0], share - self._since[1]
        if elapsed < _SECONDS_BEFORE_ESTIMATING or gained <= 0:
            return ""
        seconds = elapsed * (1 - share) / gained
        if seconds < 90:
            return tr("{seconds:.0f} s left", seconds=seconds)
        if seconds < 2 * 3600:
            return tr("{minutes:.0f} min left", minutes=seconds / 60)
        return tr("{hours:.1f} h left", hours=seconds / 3600)


class Status(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._steps = 0
        self.progress = ProgressStrip()
        self.progress.cancel.clicked.connect(session.cancel)
        self.offer, self._offer_text = QWidget(), Notice()
        self.resume = push_button(tr("Resume"), self._resume)
        self.dismiss = push_button(tr("Dismiss"), self._dismiss)
        offer = QVBoxLayout(self.offer)
        offer.setContentsMargins(6, 0, 6, 4)
        offer.addWidget(self._offer_text)
        offer.addLayout(row_of(self.resume, self.dismiss))
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.progress)
        column.addWidget(self.offer)

        session.job_started.connect(self._begin)
        session.reported.connect(self.progress.show_event)
        session.ended.connect(self._show_idle)
        self._show_idle()

    def _begin(self, pending: PendingJobs) -> None:
        self._steps = self._steps or len(pending.jobs)
        step = self._steps - len(pending.jobs) + 1
        prefix = f"{step}/{self._steps}  " if self._steps > 1 else ""
        if prefix and (model := getattr(pending.jobs[0], "model", "")):
            prefix += f"{self._session.models.get(model, Path(model).stem)}: "
        self.offer.hide()
        self.progress.begin(translate(pending.jobs[0].title), prefix, is_first=step == 1)

    def _show_idle(self) -> None:
        self._steps = 0
        self.progress.hide()
        runs = interrupted.unfinished()
        self.offer.setVisible(bool(runs))
        if runs:
            output = Path(runs[-1].output)
            self._offer_text.display(tr("{file} is unfinished.", file=output.name), Tone.WARNING)
            self._offer_text.setToolTip(as_rich_text(str(output)))

    def _resume(self) -> None:
        self._show_idle()
        for pending in interrupted.unfinished()[-1:]:
            self._session.start(pending)

    def _dismiss(self) -> None:
        for pending in interrupted.unfinished()[-1:]:
            interrupted.forget(pending)
        self._show_idle()
