"""Registers the Processing provider and the dock. The dock is built when it is first wanted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import QgsApplication, QgsProject
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction

from .algorithms.algorithm import plugin_icon
from .algorithms.provider import PROVIDER_ID, Provider
from .translation import tr

if TYPE_CHECKING:
    from .dock.window import Dock


class StereoDsmPlugin:
    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.dock: Dock | None = None
        self._provider: Provider | None = None
        self._actions: list[QAction] = []

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        dock = QAction(plugin_icon(), "Stereo DSM", self.iface.mainWindow())
        dock.triggered.connect(lambda: self.show_dock())
        setup = QAction(tr("Engine…"), self.iface.mainWindow())
        setup.triggered.connect(lambda: self.show_dock().show_setup())
        self._actions = [dock, setup]
        for action in self._actions:
            self.iface.addPluginToRasterMenu("Stereo DSM", action)
        self.iface.addToolBarIcon(dock)
        QgsProject.instance().readProject.connect(self._show_for_own_project)

    def show_dock(self) -> Dock:
        if self.dock is None:
            from .dock.window import Dock

            self.dock = Dock(self.iface)
            self.iface.addTabifiedDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
        self.dock.setUserVisible(True)
        return self.dock

    def unload(self) -> None:
        from .runner.child import stop_all

        stop_all()
        if self.dock is not None:
            self.dock.shut_down()
            self.iface.removeDockWidget(self.dock)
            self.dock.deleteLater()
            self.dock = None
        if self._actions:
            QgsProject.instance().readProject.disconnect(self._show_for_own_project)
            self.iface.removeToolBarIcon(self._actions[0])
        for action in self._actions:
            self.iface.removePluginRasterMenu("Stereo DSM", action)
            action.deleteLater()
        self._actions = []
        QgsApplication.processingRegistry().removeProvider(PROVIDER_ID)
        self._provider = None

    def _show_for_own_project(self) -> None:
        if self.dock is None and QgsProject.instance().entryList(PROVIDER_ID, "/"):
            self.show_dock()
