"""The dock itself: the panels in the order of the work, and what the project keeps of them."""

import json
from typing import Any

from qgis.core import QgsProject
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QStackedWidget, QTabWidget, QVBoxLayout, QWidget

from ..algorithms.provider import PROVIDER_ID
from ..runner.interpreter import find_engine
from ..translation import tr
from .evaluate import EvaluatePanel
from .export import ExportPanel
from .images import ImagesPanel
from .learn import LearnPanel
from .reconstruct import ReconstructPanel
from .session import Session
from .setup import SetupPage
from .status import Status
from .survey_check import SurveyCheck

_ENTRY = "dock"
_VERSION = 1
# Most themes pad their tabs so much that five do not fit.
_NARROW_TABS = """
    QTabBar::tab { background: none; border: none; margin: 0; padding: 5px 6px 3px; }
    QTabBar::tab:!selected { border-bottom: 3px solid transparent; }
    QTabBar::tab:selected { border-bottom: 3px solid palette(highlight); }
"""


class Dock(QgsDockWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__("Stereo DSM")
        self.setObjectName("StereoDsmDock")
        self.session = Session(iface, self)
        self.survey = SurveyCheck(self.session)
        self.images = ImagesPanel(self.session, self.survey)
        self.reconstruct = ReconstructPanel(self.session, self.survey)
        self.learn = LearnPanel(self.session, self.survey)
        model = self.reconstruct.form["model"]
        model.changed.connect(lambda: self.learn.form["model"].set_value(model.value()))
        self.evaluate = EvaluatePanel(self.session, self.survey)
        self.export = ExportPanel(self.session, self.survey)
        self.panels = [self.images, self.reconstruct, self.learn, self.evaluate, self.export]
        self.status = Status(self.session)

        self.tabs = QTabWidget(usesScrollButtons=False, elideMode=Qt.TextElideMode.ElideRight)
        self.tabs.tabBar().setStyleSheet(_NARROW_TABS)
        for panel in self.panels:
            self.tabs.addTab(panel, panel.title)
            self.session.changed.connect(panel.refresh)
        work = QWidget()
        column = QVBoxLayout(work)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.tabs, 1)
        column.addWidget(self.status)
        self.setup = SetupPage()
        self.setup.left.connect(self._leave_setup)
        self.pages = QStackedWidget()
        self.pages.setMinimumWidth(350)
        self.pages.addWidget(work)
        self.pages.addWidget(self.setup)
        self.setWidget(self.pages)
        if find_engine() is None:
            self.show_setup()

        self._saved: dict[str, Any] | None = None  # None while a project is being read
        self._forms = {key: form for panel in self.panels for key, form in panel.forms.items()}
        for form in self._forms.values():
            form.changed.connect(self._note_change)
        self.session.models_changed.connect(self._note_change)
        self.session.started.connect(self._show_tab_of)
        project = QgsProject.instance()
        self._watches = [
            (project.writeProject, self._save),
            (project.readProject, self._load),
            (project.cleared, self._close_project),
        ]
        for signal, slot in self._watches:
            signal.connect(slot)
        self._load()

    def show_setup(self) -> None:
        self.pages.setCurrentWidget(self.setup)

    def shut_down(self) -> None:
        """Ends whatever runs, and disconnects from the project and the map."""
        for signal, slot in self._watches:
            signal.disconnect(slot)
        self.session.abandon()
        self.survey.stop()
        self.setup.cancel()
        self.images.map.remove()
        self.export.edits.tool.remove()

    def _leave_setup(self) -> None:
        self.pages.setCurrentIndex(0)
        self.survey.check()

    def _show_tab_of(self, action: str) -> None:
        self.tabs.setCurrentWidget(next(panel for panel in self.panels if action in panel.buttons))

    def _state(self) -> dict[str, Any]:
        project = QgsProject.instance()
        return {
            "version": _VERSION,
            "models": [
                [project.writePath(path), name] for path, name in self.session.models.items()
            ],
            "forms": {key: form.state() for key, form in self._forms.items()},
        }

    def _note_change(self) -> None:
        if self._saved is not None and self._state() != self._saved:
            QgsProject.instance().setDirty(True)

    def _save(self) -> None:
        """Projects in which the dock was never used stay as they are."""
        state = self._state()
        if state != self._saved:
            QgsProject.instance().writeEntry(PROVIDER_ID, _ENTRY, json.dumps(state))
        self._saved = state

    def _load(self) -> None:
        project = QgsProject.instance()
        state = json.loads(project.readEntry(PROVIDER_ID, _ENTRY)[0] or "{}")
        if state.get("version", _VERSION) != _VERSION:
            advice = tr("This project's settings need a newer Stereo DSM. Update the plugin.")
            self.session.iface.messageBar().pushWarning("Stereo DSM", advice)
            state = {}
        self._saved = None
        self.session.models = {project.readPath(path): n for path, n in state.get("models", [])}
        self.session.models_changed.emit()
        for key, form in self._forms.items():
            form.restore(state.get("forms", {}).get(key, {}))
        for panel in self.panels:
            panel.clear_results()
        self._saved = self._state()
        self.survey.check()

    def _close_project(self) -> None:
        self.session.abandon()
        self._load()
