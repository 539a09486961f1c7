"""QGIS without its program: the application, and as much of `iface` as the plugin uses."""

import os
from pathlib import Path

from .qgis_environment import make_importable

make_importable()

from qgis.core import QgsApplication, QgsProject  # noqa: E402
from qgis.gui import QgsLayerTreeMapCanvasBridge, QgsMapCanvas, QgsMessageBar  # noqa: E402
from qgis.PyQt import sip  # noqa: E402
from qgis.PyQt.QtCore import QSettings  # noqa: E402
from qgis.PyQt.QtWidgets import QMainWindow  # noqa: E402


def start_qgis(profile: Path) -> QgsApplication:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["QGIS_CUSTOM_CONFIG_PATH"] = str(profile)
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(profile))
    application = QgsApplication([], True)
    application.initQgis()
    return application


class Interface:
    def __init__(self):
        self.window, self.bar = QMainWindow(), QgsMessageBar()
        self.canvas = QgsMapCanvas(objectName="theMapCanvas")
        self.canvas.setRenderFlag(False)
        self.bridge = QgsLayerTreeMapCanvasBridge(
            QgsProject.instance().layerTreeRoot(), self.canvas
        )
        self.window.setCentralWidget(self.canvas)
        self.window.resize(1000, 700)
        self.menu, self.toolbar = self.window.menuBar().addMenu(""), self.window.addToolBar("")
        self.addTabifiedDockWidget = self.window.addDockWidget
        self.removeDockWidget = self.window.removeDockWidget
        self.addToolBarIcon = self.toolbar.addAction
        self.removeToolBarIcon = self.toolbar.removeAction

    def close(self):
        """Before QGIS exits, which deletes the layer tree that the canvas follows."""
        sip.delete(self.bridge)
        sip.delete(self.window)

    def mainWindow(self):
        return self.window

    def mapCanvas(self):
        return self.canvas

    def messageBar(self):
        return self.bar

    def addPluginToRasterMenu(self, name, action):
        self.menu.addAction(action)

    def removePluginRasterMenu(self, name, action):
        self.menu.removeAction(action)
