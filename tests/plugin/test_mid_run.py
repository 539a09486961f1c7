"""Whatever happens during a run, QGIS stays healthy and no process is left."""

import gc
import os
import signal

import pytest
from qgis.core import QgsApplication

from stereo_plugin.dock import interrupted


@pytest.fixture
def running(analyst, stuck, small_town):
    """The values of a reconstruction that is under way."""
    analyst.describe(small_town)
    analyst.start(analyst.dock.reconstruct, "reconstruct")
    values = stuck.await_job()
    gc.collect()  # which must not take what the task's thread is using
    return values


def test_progress_shows_stage_share_and_device(running, dock, qtbot):
    strip = dock.status.progress
    qtbot.waitUntil(lambda: strip.stage.text() == "Matching")
    assert strip.bar.text() == "25%"
    assert "cpu" in strip.detail.text()
    shown = strip.detail.text()
    qtbot.waitUntil(lambda: strip.detail.text() != shown and "in all" in shown)
    assert not dock.evaluate.buttons["score"].isEnabled()
    assert "running job" in dock.evaluate.hint.text()


def test_cancel_ends_the_child_and_resume_repeats_the_job(running, analyst, dock, stuck):
    analyst.click(dock.status.progress.cancel)
    analyst.finish()
    assert not stuck.is_alive()
    assert dock.reconstruct.problem.text() == "Cancelled."

    dock.reconstruct.form["downscale"].set_value(4)
    analyst.click(dock.status.resume)
    assert stuck.await_job() == running


def test_cancel_in_the_task_manager(running, analyst, stuck):
    QgsApplication.taskManager().cancelAll()
    analyst.finish()
    assert not stuck.is_alive()


def test_closing_the_project(running, dock, project, stuck):
    project.clear()
    stuck.await_end()
    assert dock.session.pending is None
    assert not project.mapLayers()
    assert dock.images.form["cameras"].value() is None


def test_removing_the_layers_lets_the_run_go_on(running, dock, project, stuck, qtbot):
    project.removeAllMapLayers()
    qtbot.wait(100)
    assert stuck.is_alive()
    assert dock.images.form["images"].value() is None
    assert dock.images.form["ortho_dem"].value() is None


def test_unloading_the_plugin_and_resuming_in_the_next_dock(running, plugin, stuck, qtbot):
    plugin.unload()
    stuck.await_end()
    assert QgsApplication.processingRegistry().providerById("stereodsm") is None

    plugin.initGui()
    status = plugin.show_dock().status
    assert status.offer.isVisibleTo(status)
    status.resume.click()
    assert stuck.await_job() == running


def test_a_crash_is_explained_and_can_be_dismissed(running, analyst, dock, stuck):
    os.kill(stuck.pid, signal.SIGKILL)
    analyst.finish()
    assert "lack of memory" in dock.reconstruct.problem.text()
    assert dock.reconstruct.buttons["reconstruct"].isEnabled()
    analyst.click(dock.status.dismiss)
    assert interrupted.unfinished() == []
