import csv
from pathlib import Path

import numpy as np
import pytest
from pyproj import Transformer

from stereo_plugin.engine.commands import reconstruct
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.synthetic.survey import CRS, ORIGIN, Survey, SurveyPlan
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.reconstruct import Reconstruct


@pytest.fixture(scope="session")
def orthos(small_town):
    """The options that name the small town's orthophotos."""
    town = small_town
    return {"images": town.orthophotos, "cameras": town.cameras, "ortho_dem": town.dtm}


@pytest.fixture(scope="session")
def frames(small_town):
    return {"images": small_town.frames, "cameras": small_town.cameras}


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Reconstructs with the quick model, and returns the result's values."""

    def build(report=ignore, **options):
        output = options.pop("output", None) or tmp_path_factory.mktemp("dsm é") / "dsm.tif"
        job = Reconstruct(output=str(output), **{"model": "fast", "device": "cpu", **options})
        return reconstruct.run(job, report).values

    return build


@pytest.fixture(scope="session")
def assert_true(small_town):
    """Asserts that a DSM is the generated town's, to about a pixel of disparity (0.8 m)."""

    def assert_true(values, truth=small_town.true_dsm, metres_per_unit=1.0, pixel=0.8):
        dsm = open_heights(values["output"])
        errors = dsm.read() * metres_per_unit - open_heights(truth).warp(dsm.grid, "near")
        errors = errors[np.isfinite(errors)]
        assert values["coverage_percent"] > 93.5
        assert abs(np.median(errors)) < 0.1 * pixel
        assert np.mean(np.abs(errors) < pixel) > 0.92

    return assert_true


@pytest.fixture
def edit_cameras(small_town, tmp_path):
    """Writes the town's orientation file again, with each row's numbers passed through `edit`."""

    def edit_cameras(edit, crs=CRS):
        with Path(small_town.cameras).open() as file:
            rows = list(csv.DictReader(file))
        path = tmp_path / "edited.csv"
        with path.open("w", newline="") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            for index, row in enumerate(rows):
                numbers = {key: float(row[key]) for key in row if key != "name"}
                table.writerow(row | edit(index, numbers))
        return {"cameras": str(path), "crs": crs}

    return edit_cameras


@pytest.fixture
def copy_images(tmp_path):
    """Copies images under their own names, with gdal_translate's options for each index."""

    def copy_images(sources, options=lambda index: {}):
        copies = tuple(str(tmp_path / Path(source).name) for source in sources)
        for index, (source, copy) in enumerate(zip(sources, copies, strict=True)):
            gdal.Translate(copy, source, **options(index))
        return copies

    return copy_images


@pytest.fixture(scope="session")
def town_rpcs():
    """RPC metadata that is fitted to each of the small town's cameras."""
    local = np.random.default_rng(0).uniform(-60, 60, (200, 3))
    lon, lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(*(local + ORIGIN).T[:2])
    ground = np.column_stack([lon, lat, local[:, 2] + ORIGIN[2]])
    offset, scale = ground.mean(axis=0), np.ptp(ground, axis=0)
    terms = np.column_stack([np.ones(len(local)), (ground - offset) / scale])
    rpcs = []
    for exposure in Survey(SurveyPlan()).exposures:
        rpc = {}
        for axis, start, size in zip(("LONG", "LAT", "HEIGHT"), offset, scale, strict=True):
            rpc |= {f"{axis}_OFF": start, f"{axis}_SCALE": size}
        for axis, pixels in zip(("SAMP", "LINE"), exposure.camera.project(local).T, strict=False):
            target = pixels / 200
            fit = np.linalg.lstsq(np.hstack([terms, -target[:, None] * terms[:, 1:]]), target)[0]
            rpc |= {f"{axis}_OFF": 0, f"{axis}_SCALE": 200}
            rpc[f"{axis}_NUM_COEFF"] = " ".join(map(str, [*fit[:4], *[0] * 16]))
            rpc[f"{axis}_DEN_COEFF"] = " ".join(map(str, [1, *fit[4:], *[0] * 16]))
        rpcs.append({key: str(value) for key, value in rpc.items()})
    return rpcs


@pytest.fixture
def with_rpcs(copy_images, town_rpcs):
    """Copies of the small town's images, with its RPCs."""

    def with_rpcs(sources):
        images = copy_images(sources)
        for image, rpc in zip(images, town_rpcs, strict=True):
            with gdal.Open(image, gdal.GA_Update) as dataset:
                dataset.SetMetadata(rpc, "RPC")
        return images

    return with_rpcs
