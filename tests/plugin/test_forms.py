"""What the dock does without the engine."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from qgis.core import QgsCoordinateReferenceSystem, QgsRectangle
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QFont
from qgis.PyQt.QtWidgets import QApplication, QScrollArea

from stereo_plugin.dock.form import option_names
from stereo_plugin.dock.image_list import distinct_parts
from stereo_plugin.dock.plot import ticks
from stereo_plugin.dock.reconstruct import preview_downscale
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct
from tests.evaluation.files import write_dsm


def test_a_disabled_button_says_what_is_missing(dock):
    buttons = [button for panel in dock.panels for button in panel.buttons.values()]
    assert [button.text() for button in buttons if button.isEnabled()] == ["Load sample project"]
    assert all(panel.hint.text() for panel in dock.panels if panel is not dock.images)


def test_the_dem_is_never_chosen_for_the_analyst(analyst, dock, project, small_town):
    field = dock.images.form["ortho_dem"]
    dem, *_ = analyst.add(small_town.dtm, small_town.true_dsm, *small_town.orthophotos)
    assert field.value() is None
    field.set_value(dem)
    project.removeMapLayer(dem)
    assert field.value() is None


def test_layers_that_come_and_go_start_no_check(analyst, dock, project, qtbot, small_town):
    analyst.describe(small_town)
    field = dock.images.form["ortho_dem"]
    field.set_value(small_town.dtm)
    dock.survey.stop()
    project.removeMapLayer(*analyst.add(small_town.true_dsm))
    qtbot.wait(10)
    assert field.value() == small_town.dtm and not dock.survey.is_checking()
    field.set_value(small_town.true_dsm)
    assert dock.survey.is_checking()


def test_untouched_forms_give_the_defaults(analyst, plugin, dock, stuck, small_town):
    analyst.describe(small_town)
    analyst.start(dock.reconstruct, "reconstruct")
    assert Reconstruct.from_values(stuck.await_job()) == Reconstruct(
        images=small_town.orthophotos,
        cameras=small_town.cameras,
        ortho_dem=small_town.dtm,
        model="fast",
        output=str(dock.session.folder / "dsm.tif"),
    )
    forms = [form for panel in (dock.images, dock.reconstruct) for form in panel.forms.values()]
    offered = {name for form in forms for name in form.fields}
    assert option_names(Reconstruct) - offered == {"output", "extent_crs"}


def test_an_earlier_result_keeps_its_name(analyst, dock, stuck, small_town):
    dock.session.new_path("dsm", ".tif").write_bytes(b"earlier")
    analyst.describe(small_town)
    analyst.start(dock.reconstruct, "reconstruct")
    assert Path(stuck.await_job()["output"]).name == "dsm_2.tif"


def test_a_results_folder_that_cannot_be_made_is_named(analyst, dock, small_town):
    analyst.describe(small_town)
    dock.reconstruct.folder.set_value(f"{small_town.cameras}/results")
    analyst.start(dock.reconstruct, "reconstruct")
    assert "Choose another results folder" in dock.reconstruct.problem.text()
    assert dock.session.pending is None


def test_settings_and_models_survive_moving_the_folder(analyst, dock, project, small_town):
    home = Path(project.homePath())
    for path in (*small_town.orthophotos, small_town.cameras):
        shutil.copy(path, home)
    analyst.add(*sorted(home.glob("*.tif")))
    analyst.tick(dock.images.form["images"], "1_01_ortho", "1_02_ortho")
    dock.images.form["cameras"].set_value(str(home / "cameras.csv"))
    dock.images.form["ortho_height"].set_value(0)
    dock.session.add_model(str(home / "models/own.safetensors"), "Round 1")
    dock.reconstruct.form["model"].set_value(str(home / "models/own.safetensors"))
    dock.reconstruct.form["extent"].set_value([[1, 2, 3, 4], "EPSG:25832"])
    dock.reconstruct.folder.set_value(str(home / "out"))
    assert project.write()
    project.clear()
    assert dock.reconstruct.form["model"].value() == "accurate"

    moved = home.rename(home.with_name("moved"))
    assert project.read(str(moved / "project.qgz"))
    assert dock.survey.job(Reconstruct, output="dsm.tif") == Reconstruct(
        images=(str(moved / "1_01_ortho.tif"), str(moved / "1_02_ortho.tif")),
        cameras=str(moved / "cameras.csv"),
        ortho_height=0,
        model=str(moved / "models/own.safetensors"),
        extent=(1, 2, 3, 4),
        extent_crs="EPSG:25832",
        output="dsm.tif",
    )
    assert dock.session.folder == moved / "out"


def test_the_first_releases_settings_open_whole(dock, project, tmp_path):
    """In this project, every field of the dock differs from its default."""
    path = shutil.copy(Path(__file__).parents[1] / "fixtures/release_1/project.qgz", tmp_path)
    left, dem = (write_dsm(tmp_path / name, [[1]]) for name in ("left.tif", "dem.tif"))
    assert project.read(path)
    stored = json.loads(project.readEntry("stereodsm", "dock")[0])["forms"]
    forms = {key: form for panel in dock.panels for key, form in panel.forms.items()}
    assert sum(map(len, stored.values())) == 79
    assert {
        key: {name: forms[key][name].state() for name in stored[key]} for key in stored
    } == stored
    assert dock.session.models == {str(tmp_path / "models/own.safetensors"): "own, round 1"}
    job = dock.survey.job(Reconstruct, output="dsm.tif")
    assert (job.images, job.ortho_dem) == ((left, str(tmp_path / "right.tif")), dem)
    assert (job.downscale, job.principal_point) == (2, (1, 2))


def test_only_a_change_touches_the_project(plugin, project, qtbot):
    project.setDirty(False)
    dock = plugin.show_dock()
    qtbot.wait(10)
    assert not project.isDirty()
    assert project.write()
    assert project.entryList("stereodsm", "/") == []
    dock.reconstruct.form["resolution"].set_value(0.5)
    assert project.isDirty()


@pytest.mark.parametrize("pixels", [12, 14])  # 9 and 10.5 point
def test_it_fits_a_narrow_dock_on_a_laptop(plugin, qapp, qtbot, request, pixels):
    request.addfinalizer(lambda font=qapp.font(): qapp.setFont(font))  # noqa: B008
    font = QFont(qapp.font())
    font.setPixelSize(pixels)
    qapp.setFont(font)
    dock = plugin.show_dock()
    dock.images.without_cameras.show()
    assert dock.minimumSizeHint().width() <= 360
    assert dock.tabs.tabBar().sizeHint().width() <= 350
    assert dock.minimumSizeHint().height() <= 500
    for panel in dock.panels:
        for form in panel.forms.values():
            form.more.setCollapsed(False)
        assert panel.findChild(QScrollArea).widget().minimumSizeHint().width() <= 330, panel.title


def test_the_tab_key_reaches_every_field_in_order(dock, qtbot):
    dock.activateWindow()
    qtbot.waitUntil(dock.isActiveWindow)
    for panel in dock.panels:
        dock.tabs.setCurrentWidget(panel)
        fields = [f for form in panel.forms.values() for f in form.fields.values() if f.isVisible()]
        dock.tabs.tabBar().setFocus()
        reached = {}
        for _ in range(40):
            qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
            reached |= {f: None for f in fields if f.isAncestorOf(QApplication.focusWidget())}
        assert list(reached) == sorted(fields, key=lambda f: f.mapTo(panel, f.rect().center()).y())


@pytest.mark.parametrize(("metres_in_view", "factor"), [(100, 1), (550, 4), (10**5, 8)])
def test_a_wide_preview_is_reduced_to_two_megapixels(qapp, metres_in_view, factor):
    square = QgsRectangle(500_000, 5_400_000, 501_000, 5_401_000)  # 100 megapixels
    images = [{"footprint": square.asWktPolygon(), "pixel_size": 0.1}]
    view = QgsRectangle.fromCenterAndSize(square.center(), metres_in_view, metres_in_view)
    crs = QgsCoordinateReferenceSystem("EPSG:25832")
    assert preview_downscale({"images": images, "crs": crs.toWkt()}, view, crs) == factor


def test_the_space_bar_unfolds_the_advanced_options(dock, qtbot):
    more = dock.images.form.more
    assert more.focusPolicy() & Qt.FocusPolicy.TabFocus
    qtbot.keyClick(more.focusProxy() or more, Qt.Key.Key_Space)
    assert not more.isCollapsed()


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6))
def test_ticks_enclose_the_data(low, span):
    marks = ticks(low, low + span)
    assert 2 <= len(marks) <= 6
    assert marks[0] <= low + 1e-6 and low + span - 1e-6 <= marks[-1]


def test_long_names_keep_the_part_that_differs():
    names = [f"3324c_2015_1004_{part}_RGB_ORTHO" for part in ("05_0182", "05_0184", "06_0251")]
    assert distinct_parts(names) == ["05_0182", "05_0184", "06_0251"]
    assert distinct_parts(["1_01_ortho", "1_02_ortho"]) == ["1_01_ortho", "1_02_ortho"]
