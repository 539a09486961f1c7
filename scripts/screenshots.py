"""Makes the docs' pictures in real QGIS, from the generated sample. Needs Xvfb.

python -m scripts.screenshots [FOLDER]
"""

import sys
from pathlib import Path

from .driver import run_in_qgis
from .qgis_environment import ROOT


class Guide:
    """The steps that tours share. Use them with `yield from`."""

    def __init__(self, iface, plugin, folder, pictures=None):
        from qgis.core import QgsProject

        self.iface, self.window, self.pictures = iface, iface.mainWindow(), pictures
        QgsProject.instance().setFileName(str(folder / "Sample.qgz"))
        self.dock = plugin.show_dock()

    def arrange(self):
        from qgis.PyQt.QtCore import Qt
        from qgis.PyQt.QtWidgets import QDockWidget, QToolBar

        self.window.setGeometry(0, 0, 1280, 760)
        for part in (*self.window.findChildren(QDockWidget), *self.window.findChildren(QToolBar)):
            if part.parent() is self.window and part is not self.dock:
                part.setVisible(part.objectName() in ("Layers", "mFileToolBar", "mMapNavToolBar"))
        self.iface.messageBar().clearWidgets()
        yield 0.3
        layers = self.window.findChild(QDockWidget, "Layers")
        self.window.resizeDocks([layers, self.dock], [230, 360], Qt.Orientation.Horizontal)
        yield 0.3

    def start(self, panel, action):
        self.dock.tabs.setCurrentWidget(panel)
        if not panel.buttons[action].isEnabled():
            raise RuntimeError(panel.buttons[action].toolTip())
        panel.buttons[action].click()

    def finish(self, panel):
        yield lambda: self.dock.session.pending is None and not self.dock.survey.is_checking()
        if panel.problem.text():
            raise RuntimeError(panel.problem.text())

    def run(self, panel, action):
        self.start(panel, action)
        yield from self.finish(panel)

    def shoot(self, name, widget=None):
        self.iface.messageBar().clearWidgets()
        yield 0.5
        yield lambda: not self.iface.mapCanvas().isDrawing()
        (widget or self.window).grab().save(str(Path(self.pictures, f"{name}.png")))


def products(guide):
    from qgis.core import QgsPointXY, QgsProject
    from qgis.PyQt.QtCore import QPoint, Qt
    from qgis.PyQt.QtTest import QTest

    panel, canvas = guide.dock.export, guide.iface.mapCanvas()
    for name in ("contours", "ortho"):
        panel.products[name].set_value(True)
    yield from guide.run(panel, "products")
    for group in QgsProject.instance().layerTreeRoot().findGroups():
        group.setExpanded(False)
    panel.edits.draw.click()
    middle = canvas.extent().center()
    for east, north in ((-12, -8), (10, -12), (15, 9), (-6, 13)):
        corner = canvas.getCoordinateTransform().transform(
            QgsPointXY(middle.x() + east, middle.y() + north)
        )
        QTest.mouseClick(
            canvas.viewport(),
            Qt.MouseButton.LeftButton,
            pos=QPoint(*map(round, (corner.x(), corner.y()))),
        )
    panel.summary.display("")
    panel.reveal(panel.edits)
    yield from guide.shoot("products")


def tour(iface, plugin, folder, pictures):
    guide = Guide(iface, plugin, folder, pictures)
    dock = guide.dock
    yield from guide.arrange()
    yield from guide.run(dock.images, "sample")
    yield 2  # QGIS indexes the LiDAR, and says so
    yield from guide.shoot("images")
    yield from guide.run(dock.reconstruct, "reconstruct")
    # The temporary folder's name would mean nothing to a reader.
    dock.reconstruct.folder.editor.lineEdit().setPlaceholderText("stereo_dsm")
    yield from guide.shoot("reconstruct")
    yield from guide.run(dock.evaluate, "score")
    yield from guide.shoot("evaluate")
    yield from products(guide)
    dock.learn.form["steps"].set_value(60)
    yield from guide.run(dock.learn, "learn")
    yield from guide.shoot("learn", dock)


if __name__ == "__main__":
    target = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "docs/images").resolve()
    target.mkdir(parents=True, exist_ok=True)
    sys.exit(run_in_qgis("scripts.screenshots:tour", str(target)))
