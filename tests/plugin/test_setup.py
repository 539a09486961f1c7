"""The page that is shown where there is no engine. The installer has tests of its own."""

import sys
import time
from pathlib import Path

import pytest
from qgis.core import QgsSettings
from qgis.PyQt.QtWidgets import QFileDialog

from stereo_plugin.protocol.events import Progress
from stereo_plugin.protocol.messages import Message, UserError
from stereo_plugin.runner import installer, interpreter


@pytest.fixture
def page(plugin, monkeypatch):
    monkeypatch.setattr(interpreter, "find_spec", lambda library: None)
    return plugin.show_dock().setup


def choose_python(page, path, qtbot, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(path), ""))
    page.other_python.click()
    qtbot.waitUntil(page.notice.isVisible, timeout=300_000)


def test_it_states_the_download_and_can_be_cancelled(page, qtbot, monkeypatch):
    def install(report, cancelled, wheels):
        report(Progress(Message("Downloading"), 1, 2))
        while not cancelled():
            time.sleep(0.01)
        raise UserError("cancelled", "Cancelled.")

    monkeypatch.setattr(installer, "install", install)
    assert page.isVisible()
    assert f"{installer.download_megabytes()} MB" in page.advice.text()
    page.install.click()
    qtbot.waitUntil(lambda: page.progress.bar.text() == "50%")
    page.progress.cancel.click()
    qtbot.waitUntil(page.install.isEnabled)
    assert page.notice.text() == "Cancelled."
    assert not page.proceed.isVisible()


def test_another_python_is_kept_only_if_it_works(page, plugin, qtbot, monkeypatch, tmp_path):
    choose_python(page, tmp_path / "python", qtbot, monkeypatch)
    assert "does not start" in page.notice.text()
    assert not QgsSettings().value("stereodsm/python")

    choose_python(page, sys.executable, qtbot, monkeypatch)
    assert interpreter.find_engine().executable == Path(sys.executable)
    page.proceed.click()
    assert plugin.dock.images.isVisible()
