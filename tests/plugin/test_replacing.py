"""Results that are replaced while they are on the map. They are locked, as on Windows."""

import numpy as np
import pytest
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsVectorLayer,
)
from qgis.PyQt.QtWidgets import QMessageBox

from stereo_plugin.algorithms.loaded_layers import LoadedLayers
from tests.evaluation.files import write_dsm


def height(layer):
    return layer.dataProvider().sample(layer.extent().center(), 1)[0]


def looks(project):
    return [
        (layer.id(), layer.name(), layer.source(), layer.isValid(), layer.renderer().type())
        for layer in project.layerTreeRoot().layerOrder()
    ]


def run(project, command, **parameters):
    context = QgsProcessingContext()
    context.setProject(project)
    algorithm = QgsApplication.processingRegistry().algorithmById(f"stereodsm:{command}")
    feedback = QgsProcessingFeedback()
    assert algorithm.run(parameters, context, feedback)[1], feedback.textLog()


@pytest.fixture
def export(analyst, dock, tmp_path, monkeypatch):
    """Exports heights through the dock, always to the same file."""
    monkeypatch.setattr(QMessageBox, "question", lambda *_, **__: QMessageBox.StandardButton.Yes)

    def export(name, heights):
        dock.export.form["dsm"].set_value(write_dsm(tmp_path / name, heights))
        dock.export.output.set_value(str(tmp_path / "result.tif"))
        analyst.start(dock.export, "export")
        analyst.finish()
        return dock.export.problem.text()

    return export


def test_the_dock_replaces_a_result_that_it_has_loaded(export, dock, project):
    assert export("low.tif", np.full((8, 8), 10)) == ""
    (layer,), before = project.mapLayersByName("result"), looks(project)
    layer.setOpacity(0.5)
    dock.evaluate.form["dsm"].set_value(layer)
    assert export("high.tif", np.full((12, 12), 20)) == ""
    assert (height(layer), layer.width(), layer.opacity()) == (20, 12, 0.5)
    assert looks(project) == before and dock.evaluate.form["dsm"].value() is layer


def test_a_failed_job_leaves_the_old_layer(export, project):
    assert export("low.tif", np.full((8, 8), 10)) == ""
    before = looks(project)
    assert "no height" in export("empty.tif", np.full((8, 8), np.nan))
    assert looks(project) == before and height(project.mapLayersByName("result")[0]) == 10


def test_a_result_that_is_open_elsewhere_is_refused_and_stays(export, project, tmp_path):
    assert export("low.tif", np.full((8, 8), 10)) == ""
    before = looks(project)
    with (tmp_path / "result.tif").open("rb"):
        assert "another program" in export("high.tif", np.full((8, 8), 20))
    assert looks(project) == before and height(project.mapLayersByName("result")[0]) == 10


def test_processing_replaces_a_loaded_geopackage(plugin, project, tmp_path):
    ground = np.random.default_rng(0).normal(100, 0.02, (80, 80))
    given = {"REFERENCES": [write_dsm(tmp_path / "old.tif", ground)], "ALIGN": False}
    given["OUTPUT"] = str(tmp_path / "changes.gpkg")
    ground[10:20, 10:20] += 6
    run(project, "changes", DSM=write_dsm(tmp_path / "one.tif", ground), **given)
    source = given["OUTPUT"] + "|layername=changes|subset=area_m2 > 1"
    layer = project.addMapLayer(QgsVectorLayer(source, "mine"))
    before = looks(project)
    assert len(list(layer.getFeatures())) == 1
    ground[50:60, 50:60] += 6
    run(project, "changes", DSM=write_dsm(tmp_path / "two.tif", ground), **given)
    assert len(list(layer.getFeatures())) == 2 and looks(project) == before


def test_a_layer_keeps_its_assigned_crs_and_may_be_removed_meanwhile(analyst, project, tmp_path):
    path = write_dsm(tmp_path / "dsm.tif", np.ones((4, 4)))
    kept, removed = analyst.add(path, path)
    kept.setCrs(QgsCoordinateReferenceSystem("EPSG:32632"))
    layers = LoadedLayers(project)
    layers.close([path])
    assert not kept.isValid()
    project.removeMapLayer(removed)
    layers.reopen()
    assert kept.isValid() and kept.crs().authid() == "EPSG:32632"
