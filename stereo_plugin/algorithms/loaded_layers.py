"""Project layers that show a file which a job replaces. Windows locks a file while it is loaded."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from threading import Event

from qgis.core import QgsMapLayer, QgsProject, QgsProviderRegistry
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QCoreApplication, QObject, pyqtSignal

from ..protocol.events import CloseFiles


class LoadedLayers(QObject):
    """Takes layers off their files and puts them back, with their id, name, style and place.

    It changes the layers in the main thread, whichever thread calls it.
    """

    _closing = pyqtSignal(object, object)
    _reopening = pyqtSignal()

    def __init__(self, project: QgsProject | None) -> None:
        super().__init__()
        self.moveToThread(QCoreApplication.instance().thread())
        self._project = project
        self._reopeners: list[Callable[[], None]] = []
        self._closing.connect(self._close_layers)
        self._reopening.connect(self._reopen_layers)

    def close(self, files: list[str]) -> None:
        """Returns once the layers of these files are closed."""
        done = Event()
        self._closing.emit(files, done)
        done.wait(CloseFiles.PATIENCE_SECONDS)

    def reopen(self) -> None:
        self._reopening.emit()

    def _close_layers(self, files: list[str], done: Event) -> None:
        layers = layers_showing(files, self._project) if self._project is not None else []
        # A layer that is being edited would lose its edits.
        self._reopeners += [_close(layer) for layer in layers if not layer.isEditable()]
        done.set()

    def _reopen_layers(self) -> None:
        while self._reopeners:
            self._reopeners.pop()()


def layers_showing(files: list[str], project: QgsProject) -> list[QgsMapLayer]:
    """The layers that read any of these files, however their paths are spelled."""
    wanted, registry = {Path(file).resolve() for file in files}, QgsProviderRegistry.instance()
    return [
        layer
        for layer in project.mapLayers().values()
        if (path := registry.decodeUri(layer.providerType(), layer.source()).get("path"))
        and Path(path).resolve() in wanted
    ]


def _close(layer: QgsMapLayer) -> Callable[[], None]:
    """Returns what opens the layer again, on a file whose grid and CRS may be new by then."""
    source, provider, crs = layer.source(), layer.providerType(), layer.crs()
    is_assigned = layer.dataProvider() is not None and crs != layer.dataProvider().crs()

    def reopen() -> None:
        if not sip.isdeleted(layer):
            layer.setDataSource(source, layer.name(), provider)
            if is_assigned:
                layer.setCrs(crs)
            layer.triggerRepaint()

    if provider == "ogr":
        layer.reload()  # which closes its pooled connections at once
    layer.setDataSource("", layer.name(), provider)
    return reopen
