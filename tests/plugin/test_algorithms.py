import json
import shutil
import subprocess
from dataclasses import MISSING
from pathlib import Path

import pytest
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsPointCloudLayer,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingOutputLayerDefinition,
    QgsRasterLayer,
    QgsVectorLayer,
)

from scripts.qgis_environment import PREFIX, environment, make_profile
from stereo_plugin.algorithms.parameters import is_extent
from stereo_plugin.algorithms.values import job_of, parameters_of
from stereo_plugin.protocol.jobs import JOBS
from stereo_plugin.protocol.messages import UserError
from stereo_plugin.protocol.options import Kind
from stereo_plugin.protocol.references import ReferenceSource


@pytest.fixture
def context(plugin, project):
    context = QgsProcessingContext()
    context.setProject(project)
    return context


def algorithm(command):
    return QgsApplication.processingRegistry().algorithmById(f"stereodsm:{command}")


def read(command, context, **parameters):
    return job_of(JOBS[command], algorithm(command), parameters, context)


def example(name, declared, default, folder):
    """A value that differs from the default."""
    if is_extent(declared):
        return [1.0, 2.0, 3.0, 4.0]
    number = min(max(declared.minimum, 3), declared.maximum)
    leaf = {
        Kind.CHOICE: declared.choices[-1:] and declared.choices[-1],
        Kind.FLAG: default is not True,
        Kind.INTEGER: int(number),
        Kind.NUMBER: float(number),
        Kind.CRS: "EPSG:25832",
        Kind.VECTOR_OUTPUT: str(folder / f"{name}.gpkg"),
    }.get(declared.kind, str(folder / f"{name}, é.{declared.suffix or 'tif'}"))
    value = [leaf] * len(declared.parts) if declared.parts else leaf
    return [value, value] if declared.many else value


@pytest.mark.parametrize("kind", JOBS.values(), ids=JOBS)
def test_every_option_reaches_the_job(kind, context, tmp_path, monkeypatch):
    monkeypatch.setattr(kind, "__post_init__", lambda job: None)  # some options exclude others
    job = kind.from_values({entry[0]: example(*entry, tmp_path) for entry in kind.options()})
    assert read(kind.command, context, **parameters_of(job)) == job
    assert all(each.help() for each in algorithm(kind.command).parameterDefinitions())


@pytest.mark.parametrize("kind", JOBS.values(), ids=JOBS)
def test_an_untouched_dialog_gives_the_defaults(kind, context, tmp_path, monkeypatch):
    monkeypatch.setattr(kind, "__post_init__", lambda job: None)
    required = {each[0]: example(*each, tmp_path) for each in kind.options() if each[2] is MISSING}
    definitions = algorithm(kind.command).parameterDefinitions()
    shown = {each.name(): each.defaultValueForGui() for each in definitions}
    shown |= {name.upper(): value for name, value in required.items()}
    assert read(kind.command, context, **shown) == kind.from_values(required)


@pytest.mark.parametrize("text", ["-4", "1, 2, 3", "low, high", "1.5, 9"])
def test_a_bad_range_is_named(context, text):
    with pytest.raises(UserError, match="Disparity range cannot be"):
        read("match", context, LEFT="a", RIGHT="b", OUTPUT="c.tif", RANGE=text)


def test_a_point_cloud_layer_brings_its_filter_offset_and_crs(
    context, project, small_town, tmp_path, qtbot
):
    path = shutil.copy(small_town.lidar, tmp_path)
    layer = project.addMapLayer(QgsPointCloudLayer(path, "a|b", "pdal"))
    qtbot.waitUntil(lambda: layer.setSubsetString("Classification = 6"), timeout=60_000)
    layer.elevationProperties().setZOffset(-0.25)
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32632"))
    job = read("evaluate", context, DSM="dsm.tif", REFERENCES=[layer.id()])
    assert ReferenceSource.parse(job.references[0]) == ReferenceSource(
        path, "a|b", crs="EPSG:32632", z_offset=-0.25, subset="Classification = 6"
    )

    layer.elevationProperties().setZScale(0.3048)
    with pytest.raises(UserError, match="scales its heights"):
        read("evaluate", context, DSM="dsm.tif", REFERENCES=[layer.id()])


def test_a_lidar_file_is_not_loaded_as_a_layer(context, small_town):
    parameters = {"DSM": small_town.true_dsm, "REFERENCES": [small_town.lidar]}
    assert algorithm("evaluate").checkParameterValues(parameters, context) == (True, "")
    assert read("evaluate", context, **parameters).references == (small_town.lidar,)
    assert context.temporaryLayerStore().count() == 0


def test_a_layer_without_a_file_is_saved_as_it_is_filtered(context, project):
    layer = QgsVectorLayer("Polygon?crs=EPSG:4326&field=fid:integer", "drawn", "memory")
    for number in (1, 1, 2):
        feature = QgsFeature(layer.fields())
        feature.setAttributes([number])
        feature.setGeometry(QgsGeometry.fromWkt("POLYGON((0 0, 1 0, 1 1, 0 0))"))
        layer.dataProvider().addFeature(feature)
    layer.setSubsetString("fid = 1")
    project.addMapLayer(layer)
    saved = QgsVectorLayer(read("evaluate", context, DSM="a", REFERENCES="b", AREA="drawn").area)
    assert (saved.featureCount(), saved.crs().authid()) == (2, "EPSG:4326")


def test_a_raster_with_an_assigned_crs_is_refused(context, small_town):
    layer = QgsRasterLayer(small_town.true_dsm, "moved")
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:25833"))
    with pytest.raises(UserError, match="another CRS than its file"):
        read("evaluate", context, DSM=layer, REFERENCES="b")


def test_a_model_passes_one_output_to_the_next_algorithm(context, small_town):
    source = QgsProcessingModelChildParameterSource
    model = QgsProcessingModelAlgorithm()
    steps = {
        "export": {"DSM": source.fromStaticValue(small_town.true_dsm)},
        "evaluate": {
            "DSM": source.fromChildOutput("export", "OUTPUT"),
            "REFERENCES": source.fromStaticValue([small_town.lidar]),
        },
    }
    for command, inputs in steps.items():
        child = QgsProcessingModelChildAlgorithm(f"stereodsm:{command}")
        child.setChildId(command)
        for name, value in inputs.items():
            child.addParameterSources(name, [value])
        model.addChildAlgorithm(child)
    feedback = QgsProcessingFeedback()
    results, succeeded = model.run({}, context, feedback)
    assert succeeded, feedback.textLog()
    assert results["CHILD_RESULTS"]["evaluate"]["RESULT"]["accuracy"]["1.0"] > 85


def test_the_toolbox_loads_and_styles_the_result(context, project, small_town, qtbot):
    output = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
    parameters, feedback = {"DSM": small_town.true_dsm, "OUTPUT": output}, QgsProcessingFeedback()
    task = QgsProcessingAlgRunnerTask(algorithm("export"), parameters, context, feedback)
    with qtbot.waitSignal(task.executed, timeout=120_000) as executed:
        QgsApplication.taskManager().addTask(task)
    path = executed.args[1]["OUTPUT"]
    layer = QgsRasterLayer(path)
    styler = context.layersToLoadOnCompletion()[path].postProcessor()
    styler.postProcessLayer(layer, context, feedback)
    assert layer.renderer().type() == "singlebandpseudocolor"


def test_qgis_process(small_town, tmp_path):
    make_profile(tmp_path)
    command = [PREFIX / "bin/qgis_process", "--json", "run", "stereodsm:evaluate", "--"]
    inputs = [f"DSM={small_town.true_dsm}", f"REFERENCES={small_town.lidar}", "DISTANCE=0.2,2"]
    done = subprocess.run(
        [*command, *inputs, "CSV=scores.csv"],
        env=environment() | {"QGIS_CUSTOM_CONFIG_PATH": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)["results"]
    assert list(results["RESULT"]["accuracy"]) == ["0.2", "2.0"]
    assert Path(tmp_path, results["CSV"]).stat().st_size > 0
