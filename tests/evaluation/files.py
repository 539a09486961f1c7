"""Small DSMs and references for the tests, written without the readers that they test."""

import json
import struct

import laspy
import numpy as np
import pyproj
import pytest

from stereo_plugin.engine.commands import evaluate as workflow
from stereo_plugin.engine.core.grid import Grid
from stereo_plugin.engine.formats.cog import write_cog
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.records import portable
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.evaluate import Evaluate

CRS = "EPSG:25832"
WEST, NORTH = 500_000.0, 5_420_000.0
FIGURES = ("recall", "median_error", "mean_error", "nmad", "rmse", "le90", "le95")


def write_dsm(path, heights, cell=1.0, west=WEST, north=NORTH, crs=CRS, **details):
    heights = np.asarray(heights, np.float32)
    grid = Grid((west, cell, 0, north, 0, -cell), heights.shape[-1], heights.shape[-2], crs)
    if "record" in details:
        details["record"] = portable(details["record"], path)
    write_cog(path, grid, heights, **details)
    return str(path)


def write_quality(dsm, deviations, pairs=1, spread=np.nan, **details):
    """The quality raster beside `dsm`, with a confidence of 1."""
    bands = np.broadcast_arrays(1.0, pairs, spread, deviations)
    names = ("confidence", "pair count", "spread", "standard deviation")
    write_dsm(dsm.replace(".tif", "_quality.tif"), bands, bands=names, **details)


def write_cloud(path, x, y, z, crs=CRS, scale=0.001, geo_keys=None, **attributes):
    header = laspy.LasHeader(point_format=1 if geo_keys else 6)
    header.scales = [scale, scale, 0.0001]
    header.offsets = [np.floor(np.min(x)), np.floor(np.min(y)), 0]
    if geo_keys:
        header.vlrs.extend(_geo_key_records(geo_keys))
    elif crs:
        header.add_crs(pyproj.CRS(crs))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = (np.asarray(axis, float) for axis in (x, y, z))
    for name, values in attributes.items():
        cloud[name] = np.broadcast_to(values, len(cloud.x))
    cloud.write(path)
    return str(path)


def _geo_key_records(keys):
    doubles = [value for value in keys.values() if isinstance(value, float)]
    entries = [
        (key, 34736, 1, doubles.index(value)) if isinstance(value, float) else (key, 0, 1, value)
        for key, value in sorted(keys.items())
    ]
    directory = np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    yield laspy.VLR("LASF_Projection", 34735, record_data=directory)
    if doubles:
        yield laspy.VLR("LASF_Projection", 34736, record_data=np.array(doubles).tobytes())


def set_header_bounds(path, left, bottom, right, top):
    with path.open("r+b") as file:
        file.seek(179)
        file.write(struct.pack("<4d", right, left, top, bottom))


def write_features(path, geometries, properties=None, crs=CRS):
    features = [
        {"type": "Feature", "geometry": geometry, "properties": fields}
        for geometry, fields in zip(geometries, properties or [{}] * len(geometries), strict=True)
    ]
    named = {"type": "name", "properties": {"name": crs}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": named, "features": features}))
    return str(path)


def write_polygon(path, *corners):
    """Corners in metres east and south of the DSM's north-west corner."""
    ring = [[WEST + east, NORTH - south] for east, south in (*corners, corners[0])]
    return write_features(path, [{"type": "Polygon", "coordinates": [ring]}])


def box_wkt(left, top, right, bottom):
    corners = (left, top), (right, top), (right, bottom), (left, bottom), (left, top)
    return "POLYGON (({}))".format(",".join(f"{WEST + e} {NORTH - s}" for e, s in corners))


def evaluate(dsm, *references, **options):
    job = Evaluate(dsm=str(dsm), references=tuple(map(str, references)), **options)
    return workflow.run(job, ignore).values


def figures(values):
    return {key: values[key] for key in ("points", *FIGURES)} | values["accuracy"]


def brute_force(heights, cell, x, y, z, west=WEST, north=NORTH):
    """The definition, point by point."""
    errors, points = [], 0
    for east, south, height in zip(x - west, north - y, z, strict=True):
        col, row = int(round(east, 7) // cell), int(round(south, 7) // cell)
        if 0 <= row < heights.shape[0] and 0 <= col < heights.shape[1]:
            points += 1
            if not np.isnan(heights[row, col]):
                errors.append(float(heights[row, col]) - height)
    sizes = np.abs(errors)
    return {
        "points": points,
        "recall": 100 * len(errors) / points,
        "median_error": np.median(errors),
        "mean_error": np.mean(errors),
        "nmad": 1.4826 * np.median(np.abs(errors - np.median(errors))),
        "rmse": np.sqrt(np.mean(sizes**2)),
        "le90": np.percentile(sizes, 90),
        "le95": np.percentile(sizes, 95),
        **{str(d): 100 * np.mean(sizes <= d + 1e-9) for d in (0.3, 0.5, 1.0)},
    }


def texts(messages):
    return " ".join(map(str, messages))


def needs_driver(name):
    return pytest.mark.skipif(not gdal.GetDriverByName(name), reason=f"this GDAL lacks {name}")
