import csv
import json
from pathlib import Path

import laspy
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from stereo_plugin.engine.cli import main
from stereo_plugin.engine.commands import sample
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.engine.formats.images import open_image
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan


def at(raster, grid, xy):
    return map_coordinates(raster, grid.world_to_pixel(*xy.T[:2])[::-1], order=1, cval=np.nan)


def turn(axis, degrees):
    cos, sin, matrix = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), np.eye(3)
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix[[a, a, b, b], [a, b, a, b]] = cos, -sin, sin, cos
    return matrix


def correlation(one, other):
    both = np.isfinite(one + other)
    assert both.sum() > 500
    return np.corrcoef(one[both], other[both])[0, 1]


def test_laser_points_look_alike_in_frames_and_orthophotos_by_the_written_cameras(small_town):
    cloud, dtm = laspy.read(small_town.lidar), open_heights(small_town.dtm)
    roofs = cloud.xyz[cloud.classification == 6]
    looks = []
    for index, row in enumerate(csv.DictReader(Path(small_town.cameras).read_text().splitlines())):
        x, y, z, omega, phi, kappa, focal, cx, cy = map(float, list(row.values())[1:10])
        rays = roofs - [x, y, z]
        right, up, back = (rays @ turn(0, omega) @ turn(1, phi) @ turn(2, kappa)).T
        frame = gaussian_filter(open_image(small_town.frames[index]).read_grey(), 0.5)
        pixels = [cy + focal * up / back, cx - focal * right / back]
        looks.append(map_coordinates(frame, pixels, order=1, cval=np.nan))
        ground = roofs
        for _ in range(5):
            drop = at(dtm.read(), dtm.grid, ground) - roofs[:, 2]
            ground = roofs + rays * np.nan_to_num(drop / rays[:, 2])[:, None]
        ortho = open_image(small_town.orthophotos[index])
        assert correlation(looks[-1], at(ortho.read_grey(), ortho.grid, ground)) > 0.97
    assert correlation(*looks) > 0.9


def test_lidar_lies_on_the_true_surface_and_its_ground_on_the_dtm(small_town):
    cloud = laspy.read(small_town.lidar)
    for source, label in ((small_town.true_dsm, 6), (small_town.dtm, 2)):
        raster, points = open_heights(source), cloud.xyz[cloud.classification == label]
        errors = at(raster.read(), raster.grid, points) - points[:, 2]
        assert np.nanmedian(np.abs(errors)) < 0.04
    assert {5, 7, 18} < set(cloud.classification)


def test_the_lidar_differs_from_the_surface_where_changes_are_listed():
    survey = Survey(SurveyPlan(size=80, changes=4, lidar_density=2))
    (grid, dsm), scan = survey.true_dsm(0.25), survey.lidar()
    points = scan.xyz[scan.return_numbers == 1]
    rise = at(dsm, grid, points) - points[:, 2]
    assert [change.rose for change in survey.changes] == [True, False, True, False]
    for change in survey.changes:
        cells = np.zeros(grid.shape)
        cells[tuple(np.rint(grid.world_to_pixel(*change.cells.T)[::-1]).astype(int))] = 1
        assert np.median(rise[at(cells, grid, points) > 0.9]) == pytest.approx(change.height_m, 0.2)


def test_a_sample_replaces_an_earlier_sample_but_never_other_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sample, "SAMPLE", SurveyPlan(size=16))
    for _ in range(2):
        assert main(["sample", "-o", str(tmp_path / "new"), "--json"]) == 0
        assert Path(json.loads(capsys.readouterr().out)["lidar"]).is_file()
    (tmp_path / "cameras.csv").write_text("mine")
    assert main(["sample", "-o", str(tmp_path)]) == 1
    assert "cameras.csv" in capsys.readouterr().err
    assert (tmp_path / "cameras.csv").read_text() == "mine"
