"""The dock's work, clicked through with the real engine."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRectangle
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QDialog, QMessageBox, QTableWidgetItem

from benchmarks.drone_block import ORIGIN, DroneBlock


def table_of(scores):
    table = scores.table
    columns = range(table.columnCount())
    return [
        [table.item(row, 0).text(), *(table.item(row + 1, column).text() for column in columns)]
        for row in range(0, table.rowCount(), 2)
    ]


def layer_named(project, name):
    (layer,) = project.mapLayersByName(name)
    return layer


def test_orthophotos_become_a_learned_and_reported_dsm_in_ten_clicks(
    analyst, dock, iface, project, small_town, tmp_path, monkeypatch
):
    (orthos := tmp_path / "delivery/orthos").mkdir(parents=True)
    for source in small_town.orthophotos:
        shutil.copy(source, orthos)
    for source in (small_town.cameras, small_town.dtm, small_town.lidar):
        shutil.copy(source, orthos.parent)
    opened, form = [], dock.images.form
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    dock.learn.form["steps"].set_value(2)
    dock.evaluate.form["json_file"].set_value(True)
    dock.evaluate.form["align"].set_value(True)

    assert not form["ortho_dem"].isVisible()
    analyst.drop(orthos.parent)
    analyst.await_check()
    assert "projected on" in dock.images.check_notice.text()
    assert not form["interior"].isVisible()
    footprints = layer_named(project, "Footprints")
    assert [each["image"] for each in footprints.getFeatures()] == ["1_01_ortho", "1_02_ortho"]
    assert project.crs().authid() == "EPSG:25832" and layer_named(project, "1_02_ortho").isValid()
    assert iface.canvas.extent().contains(footprints.extent())
    ((row, _),) = form["images"].ticked()
    assert [row.child(index).text(1) for index in range(2)] == ["1_01", "1_02"]

    analyst.choose(form["ortho_dem"], "dtm.tif")
    analyst.await_check()
    assert dock.images.map.overlap.asGeometry().area() > 1000
    analyst.start(dock.learn, "learn")
    assert dock.session.pending.jobs[0].model == "fast"  # the one chosen under Reconstruct
    analyst.finish()
    assert_that_learning_is_shown(dock.learn)
    analyst.run(dock.reconstruct, "reconstruct")
    assert_that_the_dsm_is_shown(dock, project)
    analyst.run(dock.evaluate, "score")
    scored = json.loads((dock.session.folder / "scores_json_file.json").read_bytes())
    assert_that_scores_are_shown(dock.evaluate, project, scored)
    analyst.click(dock.evaluate.open_report)
    assert "Accuracy of dsm" in Path(opened[0].toLocalFile()).read_text("utf-8")
    assert analyst.clicks == 10

    assert f"{scored['shift'][2]:+.2f} m up" in dock.export.shift_values.text()
    assert dock.export.form["resolution"].editor.text() == "Automatic: 0.4 m"
    dock.export.align.setChecked(True)
    dock.export.form["crs"].set_value("EPSG:25833")
    analyst.start(dock.export, "export")
    assert list(dock.session.pending.jobs[0].shift) == scored["shift"]
    analyst.finish()
    assert layer_named(project, "dsm_export").crs().authid() == "EPSG:25833"

    analyst.open_tab(dock.learn)
    analyst.click(dock.learn.models.use)
    assert Path(dock.reconstruct.form["model"].value()).is_file()
    analyst.click(dock.learn.models.remove)
    assert dock.reconstruct.form["model"].value() == "accurate"


def assert_that_learning_is_shown(panel):
    assert panel.summary.text(), panel.problem.text()
    assert panel.hillshade.frame.pixmap().width()
    assert all(plot.curves[0] for plot in panel.plots.values())
    assert all(frame.pixmap().width() for row in panel.pictures.frames.values() for frame in row)


def assert_that_the_dsm_is_shown(dock, project):
    surface = layer_named(project, "dsm")
    group = project.layerTreeRoot().findGroup("dsm")
    drawn = [node.layer().renderer().type() for node in group.findLayers() if node.isVisible()]
    assert drawn == ["singlebandpseudocolor", "hillshade"]
    assert surface.elevationProperties().isEnabled()
    assert project.elevationProperties().terrainProvider().layer() is surface
    assert dock.evaluate.form["dsm"].value() is surface
    assert not project.layerTreeRoot().findLayer(layer_named(project, "Footprints")).isVisible()


def assert_that_scores_are_shown(panel, project, scored):
    own, aligned, dem = table_of(panel.scores)
    assert own[:3] == ["dsm", f"{scored['recall']:.1f}", f"{scored['accuracy']['0.3']:.1f}"]
    assert float(own[1]) > 85
    assert float(own[4]) > float(dem[4]) + 10  # matching adds the roofs and trees
    assert aligned[0] == "dsm, aligned"
    assert len(panel.scores.plot.curves) == 3
    assert "reference points" in panel.summary.text()
    assert layer_named(project, "scores_difference").renderer().type() == "singlebandpseudocolor"


def test_geotagged_photographs_become_three_products_in_five_clicks(
    analyst, dock, project, tmp_path
):
    flight = DroneBlock(strips=2, per_strip=2)
    flight.write(tmp_path / "flight")
    dock.reconstruct.form["downscale"].set_value(2)
    analyst.drop(tmp_path / "flight")
    analyst.await_check()
    assert "will be found from the images" in dock.images.check_notice.text()
    assert not any(dock.images.form[name].isVisible() for name in ("cameras", "ortho_dem"))
    rings = [each.geometry() for each in layer_named(project, "Footprints").getFeatures()]
    places = [tuple(ring.centroid().asPoint()) for ring in rings]
    np.testing.assert_allclose(places, (flight.gps + ORIGIN)[:, :2], rtol=0, atol=0.01)

    analyst.open_tab(dock.reconstruct)
    analyst.check(dock.reconstruct.products["terrain"])
    analyst.check(dock.reconstruct.products["ortho"])
    analyst.run(dock.reconstruct, "reconstruct")
    assert all(layer_named(project, name).isValid() for name in ("dsm", "dsm_terrain", "dsm_ortho"))
    assert "Wrote dsm.tif" in dock.reconstruct.summary.text()
    assert analyst.clicks == 5

    assert dock.survey.is_checking()  # for the footprints, now that there are cameras
    dock.survey.stop()
    analyst.run(dock.images, "orient")
    assert "Oriented 4 of 4" in dock.images.summary.text()
    analyst.await_check()
    assert dock.survey.problem is None
    assert all(image["footprint"] for image in dock.survey.result.values["images"])


@pytest.mark.long
def test_the_sample_previews_as_it_is_loaded(analyst, dock, iface, project):
    analyst.run(dock.images, "sample")
    assert dock.evaluate.form["references"].value()[0].name() == "lidar"
    analyst.await_check()
    centre = layer_named(project, "dtm").extent().center()
    iface.canvas.setExtent(QgsRectangle.fromCenterAndSize(centre, 30, 30))
    analyst.run(dock.reconstruct, "preview")
    preview = layer_named(project, "preview").extent()
    assert preview.contains(centre)
    assert preview.area() == pytest.approx(iface.canvas.extent().area(), rel=0.1)
    assert dock.evaluate.form["dsm"].value() is None


@pytest.mark.long
def test_the_comparison_scores_each_model(analyst, dock, project, small_town):
    analyst.describe(small_town, downscale=2)
    dock.evaluate.form["references"].set_value([small_town.lidar])
    analyst.run(dock.evaluate, "compare")
    assert [row[0] for row in table_of(dock.evaluate.scores)][:2] == ["SGM", "Pretrained"]
    surfaces = [layer_named(project, name) for name in ("SGM", "Pretrained")]
    lines = [layer.elevationProperties().profileLineSymbol().color() for layer in surfaces]
    table = dock.evaluate.scores.table
    marks = [table.item(row, 0).data(Qt.ItemDataRole.DecorationRole) for row in (0, 2)]
    report = (dock.session.folder / "comparison.html").read_text("utf-8")
    legend = {name: colour for colour, name in re.findall(r'color: (#\w+)">(\w+)</li>', report)}
    assert lines[0] != lines[1] and lines == marks
    assert [legend["SGM"], legend["Pretrained"]] == [line.name() for line in lines]

    best = dock.evaluate.form["dsm"].value()
    assert dock.evaluate.summary.text().startswith(f"{best.name()} is best")
    tree = project.layerTreeRoot()
    assert [layer for layer in surfaces if tree.findLayer(layer).isVisible()] == [best]


def test_changes_arrive_as_styled_polygons(analyst, dock, project, small_town):
    # Against bare ground, every building has risen.
    surface, _ = analyst.add(small_town.true_dsm, small_town.dtm)
    dock.evaluate.form["dsm"].set_value(surface)
    analyst.tick(dock.evaluate.form["references"], "dtm")
    analyst.run(dock.evaluate, "changes")
    changes = layer_named(project, "changes")
    assert {feature["change"] for feature in changes.getFeatures()} == {"rose"}
    assert changes.renderer().type() != "singleSymbol"


def test_cancel_with_the_real_engine(analyst, dock, qtbot, small_town):
    analyst.describe(small_town)
    with qtbot.waitSignal(dock.session.reported, timeout=60_000):
        analyst.start(dock.reconstruct, "reconstruct")
    analyst.click(dock.status.progress.cancel)
    analyst.finish()
    assert dock.reconstruct.problem.text() == "Cancelled."
    assert not list(dock.session.folder.glob("*.tif"))


def test_an_engine_error_is_shown_as_text(analyst, dock, tmp_path):
    (broken := tmp_path / "<b>cut.tif").write_bytes(b"II*\0")
    dock.export.form["dsm"].set_value(str(broken))
    analyst.start(dock.export, "export")
    analyst.finish()
    assert "<b>cut.tif" in dock.export.problem.text().replace("\N{ZERO WIDTH SPACE}", "")
    assert not dock.status.offer.isVisible()
    dock.export.form["dsm"].set_value(None)
    assert dock.export.problem.text() == ""


def test_export_asks_before_it_replaces(analyst, dock, small_town, tmp_path, monkeypatch):
    (precious := tmp_path / "precious.tif").write_bytes(b"work")
    dock.export.form["dsm"].set_value(small_town.true_dsm)
    dock.export.output.set_value(str(tmp_path / "precious"))
    monkeypatch.setattr(QMessageBox, "question", lambda *_, defaultButton: defaultButton)
    analyst.run(dock.export, "export")
    assert precious.read_bytes() == b"work"


def test_crops_of_a_mosaic_are_recognised_on_picking(analyst, dock, small_town, tmp_path):
    crops = [tmp_path / "west.tif", tmp_path / "east.tif"]
    for crop, left in zip(crops, (0, 60), strict=True):
        gdal.Translate(str(crop), small_town.orthophotos[0], srcWin=[left, 0, 250, 300])
    analyst.add(*crops)
    analyst.tick(dock.images.form["images"], "west", "east")
    analyst.await_check()
    assert "mosaic" in dock.images.check_notice.text()
    assert not dock.reconstruct.buttons["reconstruct"].isEnabled()


def test_without_cameras_the_positions_can_be_typed(analyst, dock, small_town):
    analyst.describe(small_town)
    dock.images.form["cameras"].set_value(None)
    analyst.await_check()
    assert dock.images.calibration["calibrate_on"].isVisible()
    assert "Cameras are needed, even for orthophotos" in dock.images.check_notice.text()
    analyst.click(dock.images.type_positions)
    dialog = dock.images.findChild(QDialog)
    dialog.accept()
    assert "needs three numbers" in dialog.problem.text()
    for row, line in enumerate(Path(small_town.cameras).read_text().splitlines()[1:]):
        for column, text in enumerate(line.split(",")[1:4]):
            dialog.table.setItem(row, column, QTableWidgetItem(text))
    dialog.accept()
    analyst.await_check()
    assert dock.survey.problem is None
    assert not dock.images.without_cameras.isVisible()
    saved = (dock.session.folder / "cameras.csv").read_text("utf-8").splitlines()[1:]
    assert [row.partition(",")[0] for row in saved] == ["./1_01_ortho.tif", "./1_02_ortho.tif"]


def test_without_cameras_there_are_parallax_and_calibration(analyst, dock, project, small_town):
    analyst.describe(small_town)
    dock.images.form["cameras"].set_value(None)
    analyst.await_check()
    analyst.run(dock.images, "parallax")
    assert not layer_named(project, "parallax").elevationProperties().isEnabled()
    assert dock.evaluate.form["dsm"].value() is None

    assert "calibrate on LiDAR" in dock.reconstruct.hint.text()
    dock.images.calibration["calibrate_on"].set_value([small_town.lidar])
    analyst.start(dock.reconstruct, "reconstruct")
    (job,) = dock.session.pending.jobs
    assert (job.cameras, job.calibrate_on) == (None, (small_town.lidar,))


def test_columns_are_mapped_in_the_preview(analyst, dock, small_town, tmp_path):
    rows = [line.split(",") for line in Path(small_town.cameras).read_text().splitlines()[1:]]
    odd = tmp_path / "odd.txt"
    odd.write_text("A;B;C;D\n" + "".join(f"{r[3]};{r[0]};{r[2]};{r[1]}\n" for r in rows))
    analyst.describe(replace(small_town, cameras=str(odd)))
    analyst.run(dock.images, "columns")
    dialog = dock.images.findChild(QDialog)
    assert dialog.table.item(1, 1).text() == "1_01"
    for box, role in zip(dialog.boxes, ("z", "name", "y", "x"), strict=True):
        box.setCurrentText(role)
    dialog.accept()
    analyst.await_check()
    assert dock.survey.problem is None


def test_an_image_of_a_dropped_folder_can_be_left_out(analyst, dock, qtbot, small_town, tmp_path):
    for source in small_town.orthophotos:
        shutil.copy(source, tmp_path)
    analyst.drop(tmp_path)
    dock.survey.stop()
    field, (first, second) = dock.images.form["images"], sorted(tmp_path.glob("*.tif"))
    images = [
        {"name": each.stem, "source": each, "camera": None, "rpc": False}
        for each in (first, second)
    ]
    dock.images.image_list.show({"images": images, "orientation": None})
    ((row, _),) = field.ticked()
    row.child(0).setCheckState(0, Qt.CheckState.Unchecked)
    qtbot.waitUntil(lambda: field.value() == [str(second)])
