"""Editing and products in the dock, with the real engine."""

import numpy as np
import pytest
from qgis.core import QgsPointXY, QgsRectangle
from qgis.PyQt.QtCore import QPoint, Qt

from stereo_plugin.engine.core.grid import Bounds
from stereo_plugin.engine.formats.handles import close_rasters
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.synthetic.survey import ORIGIN

SPOT = Bounds(*ORIGIN[:2], *ORIGIN[:2]).padded(8)


@pytest.fixture
def draw(analyst, dock, iface, qtbot):
    """Clicks the corners of `SPOT`."""

    def draw():
        canvas = iface.canvas
        canvas.setDestinationCrs(dock.export.form["dsm"].value().crs())
        canvas.setExtent(QgsRectangle(*SPOT.padded(20)))
        dock.tabs.setCurrentWidget(dock.export)
        if not dock.export.edits.draw.isChecked():
            analyst.click(dock.export.edits.draw)
        for corner in zip(*SPOT.corners(), strict=True):
            place = canvas.getCoordinateTransform().transform(QgsPointXY(*corner))
            at = QPoint(round(place.x()), round(place.y()))
            qtbot.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=at)

    return draw


def spot_of(project, name):
    """Its heights, and which of them are measured."""
    (layer,) = project.mapLayersByName(name)
    raster = open_heights(layer.source())
    window = raster.grid.window_of(SPOT.padded(-1))
    heights = raster.read(window), np.isfinite(raster.read_measured(window))
    close_rasters()
    return heights


def test_a_drawn_polygon_is_flattened_and_undone(analyst, dock, project, draw, small_town):
    dock.export.form["dsm"].set_value(*analyst.add(small_town.true_dsm))
    assert not dock.export.buttons["flatten"].isEnabled()
    draw()
    analyst.run(dock.export, "flatten")
    heights, is_measured = spot_of(project, "true_dsm_edited")
    assert np.ptp(heights) == 0 and not is_measured.any()
    assert dock.export.edits.form["flatten"].value().featureCount() == 1

    analyst.run(dock.export, "undo")
    np.testing.assert_array_equal(
        *(spot_of(project, n)[0] for n in ("true_dsm_edited", "true_dsm"))
    )
    assert not dock.export.buttons["undo"].isEnabled()


def test_an_edit_that_fails_is_taken_back(analyst, dock, draw, small_town, stuck):
    dock.export.form["dsm"].set_value(*analyst.add(small_town.true_dsm))
    draw()
    analyst.start(dock.export, "refill")
    assert stuck.await_job()["refill"].endswith("refill.gpkg")
    dock.session.cancel()
    analyst.finish()
    assert dock.export.edits.form["refill"].value() is None
    assert dock.export.buttons["refill"].isEnabled()


@pytest.mark.long
def test_ticked_products_are_made_and_a_spot_is_matched_again(
    analyst, dock, project, draw, small_town
):
    analyst.describe(small_town, downscale=2)
    for name in ("contours", "heights"):
        dock.reconstruct.products[name].set_value(True)
    analyst.run(dock.reconstruct, "reconstruct")
    for name in ("terrain", "heights", "contours"):
        (layer,) = project.mapLayersByName(f"dsm_{name}")
        assert layer.isValid()

    draw()
    analyst.run(dock.export, "patch")
    (before, _), (after, is_measured) = (spot_of(project, name) for name in ("dsm", "dsm_edited"))
    assert is_measured.mean() < 0.1 and 0 < np.nanmedian(np.abs(after - before)) < 0.5
