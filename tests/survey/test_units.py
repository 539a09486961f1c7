"""Whatever units the files are in, the town comes out as tall as it is."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyproj import Transformer

from stereo_plugin.engine.commands import evaluate, export
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.synthetic.survey import CRS
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate
from stereo_plugin.protocol.jobs.export import Export

METRES = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
NAVD88 = {"m": "EPSG:5703", "ft": "EPSG:8228", "us-ft": "EPSG:6360"}
UNITS = st.sampled_from(list(METRES))
STATED_UNITS = st.none() | UNITS  # None leaves heights in the unit that their CRS implies


def utm(unit):
    return f"+proj=utm +zone=32 +ellps=GRS80 +units={unit}"


def raster_in(unit, source, path, z_unit=None, **options):
    """A copy on the same map counted in `unit`, with its values in `z_unit` if that is given."""
    scaling = {"scaleParams": [[0, METRES[z_unit], 0, 1]]} if z_unit else {}
    copy = gdal.Translate(str(path), source, outputSRS=utm(unit), **scaling, **options)
    copy.SetGeoTransform(np.divide(copy.GetGeoTransform(), METRES[unit]).tolist())
    return copy


def table_in(crs, points, path, z_unit, heading):
    x, y = Transformer.from_crs(CRS, crs, always_xy=True).transform(*np.transpose(points)[:2])
    z = np.transpose(points)[2] / METRES[z_unit]
    rows = [[f"1_{n + 1:02}", *values] for n, values in enumerate(zip(x, y, z, strict=True))]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["name", "x", "y", heading], *rows])
    path.with_suffix(".prj").write_text(crs)
    return str(path)


@pytest.fixture(scope="module")
def tall_points(small_town):
    """Of the true surface, those that stand over 5 m above the ground."""
    truth = open_heights(small_town.true_dsm)
    heights = truth.read()
    is_tall = heights - open_heights(small_town.dtm).warp(truth.grid, "bilinear") > 5
    return np.stack([*np.broadcast_arrays(*truth.grid.centres()), heights], -1)[is_tall][::10]


@pytest.mark.long
@settings(max_examples=10)
@given(
    images=UNITS,
    cameras=st.tuples(st.sampled_from([*METRES, "degrees"]), STATED_UNITS, st.booleans()),
    dem=st.tuples(UNITS, STATED_UNITS),
    reference=st.tuples(UNITS, STATED_UNITS),
    output=UNITS,
)
@example("ft", ("m", None, True), ("ft", None), ("m", None), "m")
@example("us-ft", ("degrees", "m", True), ("m", None), ("ft", "m"), "ft")
@example("ft", ("degrees", None, True), ("ft", "m"), ("us-ft", None), "us-ft")
@example("m", ("m", "us-ft", False), ("us-ft", None), ("m", "ft"), "m")
def test_every_mix_of_units_gives_true_heights(
    small_town, tall_points, build, tmp_path_factory, images, cameras, dem, reference, output
):
    folder = tmp_path_factory.mktemp("units")
    orthophotos = [str(folder / Path(source).name) for source in small_town.orthophotos]
    for source, copy in zip(small_town.orthophotos, orthophotos, strict=True):
        raster_in(images, source, copy).Close()

    unit, z_unit = dem
    with raster_in(unit, small_town.dtm, folder / "dem.tif", z_unit or unit) as copy:
        copy.GetRasterBand(1).SetUnitType(z_unit or "")

    unit, z_unit, in_heading = cameras
    centres = np.loadtxt(small_town.cameras, delimiter=",", skiprows=1, usecols=(1, 2, 3))
    crs, implied = ("EPSG:4258", "m") if unit == "degrees" else (utm(unit), unit)
    heading = f"Z ({z_unit})" if z_unit and in_heading else "z"
    dsm = build(
        images=tuple(orthophotos),
        ortho_dem=str(folder / "dem.tif"),
        cameras=table_in(crs, centres, folder / "cameras.csv", z_unit or implied, heading),
        height_crs=None if in_heading else NAVD88.get(z_unit),
        downscale=2,
    )["output"]

    exported = str(folder / "exported.tif")
    export.run(Export(dsm=dsm, output=exported, height_unit=output), ignore)
    stored = open_heights(exported).read() * METRES[output]
    assert np.nanpercentile(stored, 99) == pytest.approx(
        np.percentile(tall_points[:, 2], 95), abs=2
    )

    unit, z_unit = reference
    heading = f"height [{z_unit}]" if z_unit else "z"
    points = table_in(utm(unit), tall_points, folder / "points.csv", z_unit or unit, heading)
    scores = evaluate.run(Evaluate(dsm=exported, references=(points,)), ignore).values
    assert scores["recall"] > 50 and abs(scores["median_error"]) < 0.4
