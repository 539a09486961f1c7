"""The page that is shown where there is no engine. The installer has tests of its own."""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from qgis.core import QgsSettings
from qgis.PyQt.QtWidgets import QFileDialog

from stereo_plugin.protocol.events import Progress
from stereo_plugin.protocol.messages import Message, UserError
from stereo_plugin.runner import host, installer, interpreter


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


@pytest.mark.parametrize(
    ("apple_silicon", "macos", "advice"),
    [("1", "14.5", "MB"), ("", "12.7", "MB"), ("1", "13.6", "macOS 14"), ("", "10.15", "macOS 11")],
)
def test_a_mac_is_offered_only_what_can_work(page, monkeypatch, apple_silicon, macos, advice):
    answers = {"sysctl": apple_silicon, "sw_vers": macos}
    monkeypatch.setattr(host, "ask", lambda program, *_: answers[Path(program).name])
    monkeypatch.setattr(host, "sys", SimpleNamespace(platform="darwin", version_info=(3, 12)))
    page.hide()
    page.show()
    assert advice in page.advice.text() and page.install.isVisible() == (advice == "MB")
    assert page.other_python.isVisible() and not page.offline.isVisible()
    assert host.conda_platform() == ("osx-arm64" if apple_silicon else "osx-64")


def test_without_pip_there_is_advice_in_place_of_the_button(page, monkeypatch):
    assert page.install.isVisible() and page.offline.isVisible()
    monkeypatch.setattr(host, "find_spec", lambda name: None if "pip" in name else name)
    page.hide()
    page.show()
    assert "python3-pip" in page.advice.text()
    assert not page.install.isVisible() and not page.offline.isVisible()
