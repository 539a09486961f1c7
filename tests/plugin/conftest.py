"""Real QGIS libraries, offscreen. QGIS starts only when one of these tests runs."""

import json
import os
import sys
from pathlib import Path

import pytest

from scripts.headless import Interface, QgsApplication, QgsProject, start_qgis
from stereo_plugin.engine.formats.handles import close_rasters

HERE = Path(__file__).parent


def pytest_collection_modifyitems(items):
    """QGIS changes GDAL's and PROJ's global settings, so the engine's tests go first."""
    items.sort(key=lambda item: HERE in item.path.parents)


@pytest.fixture(scope="session")
def qapp(tmp_path_factory):
    application = start_qgis(tmp_path_factory.mktemp("profile"))
    yield application
    # QGIS frees every open GDAL dataset as it exits. Python would free the engine's again.
    close_rasters()
    application.exitQgis()


@pytest.fixture(scope="session")
def iface(qapp):
    interface = Interface()
    interface.window.show()
    yield interface
    interface.close()


@pytest.fixture
def project(qapp, tmp_path):
    project = QgsProject.instance()
    project.setFileName(str(tmp_path / "Küste Nord" / "project.qgz"))
    Path(project.homePath()).mkdir(exist_ok=True)
    yield project
    project.clear()


@pytest.fixture
def plugin(iface, project, qtbot):
    from qgis.core import QgsSettings
    from qgis.PyQt.QtCore import QEvent

    from stereo_plugin import classFactory

    plugin = classFactory(iface)
    plugin.initGui()
    yield plugin
    plugin.unload()
    qtbot.waitUntil(lambda: not QgsApplication.taskManager().countActiveTasks(), timeout=30_000)
    QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    QgsSettings().remove("stereodsm")
    iface.bar.clearWidgets()


@pytest.fixture
def dock(plugin):
    dock = plugin.show_dock()
    dock.reconstruct.form["model"].set_value("fast")
    return dock


class Analyst:
    """Works the dock with the mouse, and counts the clicks."""

    def __init__(self, dock, qtbot):
        self.dock, self.qtbot = dock, qtbot
        self.clicks = 0

    def add(self, *paths):
        from qgis.core import QgsRasterLayer

        layers = [QgsRasterLayer(str(path), Path(path).stem) for path in paths]
        return QgsProject.instance().addMapLayers(layers)

    def click(self, button, place=None):
        from qgis.PyQt.QtCore import QPoint, Qt

        assert button.isVisible()
        assert button.isEnabled(), button.toolTip()
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton, pos=place or QPoint())
        self.clicks += 1

    def open_tab(self, panel):
        tabs = self.dock.tabs
        if tabs.currentWidget() is not panel:
            self.click(tabs.tabBar(), tabs.tabBar().tabRect(tabs.indexOf(panel)).center())

    def check(self, field):
        from qgis.PyQt.QtCore import QPoint

        self.click(field.editor, QPoint(8, field.editor.height() // 2))

    def choose(self, field, text):
        """One click opens the list, and another chooses."""
        assert field.isVisible() and field.editor.findText(text) >= 0
        field.editor.setCurrentIndex(field.editor.findText(text))
        self.clicks += 2

    def drop(self, *paths):
        from qgis.PyQt.QtCore import QMimeData, QPointF, Qt, QUrl
        from qgis.PyQt.QtGui import QDropEvent

        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        held = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        self.dock.images.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, files, *held))
        self.clicks += 1

    def tick(self, field, *names):
        from qgis.PyQt.QtCore import Qt

        for name in names:
            field.editor.setCurrentItem(next(it for it in field.items() if it.text(0) == name))
            self.qtbot.keyClick(field.editor, Qt.Key.Key_Space)
        self.qtbot.wait(1)

    def describe(self, town, downscale=1):
        """The whole survey, without its check."""
        *images, dem = self.add(*town.orthophotos, town.dtm)
        form = self.dock.images.form
        self.tick(form["images"], *(image.name() for image in images))
        form["cameras"].set_value(town.cameras)
        form["ortho_dem"].set_value(dem)
        self.dock.reconstruct.form["downscale"].set_value(downscale)
        self.dock.survey.stop()
        return images

    def start(self, panel, action):
        self.open_tab(panel)
        self.click(panel.buttons[action])

    def finish(self):
        self.qtbot.waitUntil(lambda: self.dock.session.pending is None, timeout=300_000)

    def run(self, panel, action):
        self.start(panel, action)
        self.finish()
        assert panel.problem.text() == ""

    def await_check(self):
        self.qtbot.waitUntil(lambda: not self.dock.survey.is_checking(), timeout=120_000)


@pytest.fixture
def analyst(dock, qtbot):
    return Analyst(dock, qtbot)


class StuckEngine:
    """The real engine process, whose jobs report some progress and then wait for ever."""

    def __init__(self, folder, qtbot):
        self.python, self._log, self._qtbot = folder / "python", folder / "started.json", qtbot
        script = HERE / "stuck_engine.py"
        self.python.write_text(
            f'#!/bin/sh\nexec "{sys.executable}" "{script}" "{self._log}" "$3"\n'
        )
        self.python.chmod(0o755)

    def await_job(self):
        """The values of the next job to start."""
        self._qtbot.waitUntil(self._log.exists, timeout=30_000)
        self.pid, values = json.loads(self._log.read_text())
        self._log.unlink()
        return values

    def is_alive(self):
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return False
        return True

    def await_end(self):
        self._qtbot.waitUntil(lambda: not self.is_alive(), timeout=10_000)
        self._qtbot.waitUntil(lambda: not QgsApplication.taskManager().countActiveTasks())


@pytest.fixture
def stuck(plugin, tmp_path, qtbot):
    from stereo_plugin.runner.interpreter import use_python

    engine = StuckEngine(tmp_path, qtbot)
    use_python(engine.python)
    return engine
