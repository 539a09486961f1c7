import json
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.formats.library import gdal
from stereo_plugin.engine.formats.records import find_ortho_dem, portable
from stereo_plugin.engine.formats.source_names import source_name
from stereo_plugin.protocol.messages import Message
from tests.evaluation.files import write_dsm

HEIGHTS = np.arange(600).reshape(20, 30)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("/home/ann/site 4/dem é.tif", "dem é.tif"),
        ("../ann/what?/a|b/dem.tif", "dem.tif"),
        (r"C:\Users\ann\dem.tif", "dem.tif"),
        ("C:/Users/ann/dem.tif", "dem.tif"),
        (r"\\server\ann\dem.tif", "dem.tif"),
        ("/ann/cameras.gpkg|layername=a|subset=path = '/ann/x'", "cameras.gpkg"),
        ("https://ann:secret@host/ann/dem.tif?key=a/secret#b", "dem.tif"),
        ("/vsicurl/https://ann:secret@host", "https"),
        ("/vsicurl?url=https%3A%2F%2Fann%3Asecret%40host%2Fdem.tif", "vsicurl"),
        ("/vsis3/ann/dem.tif", "dem.tif"),
        ("/vsizip//home/ann/all.zip/dem.tif", "dem.tif"),
        ("vrt:///home/ann/dem.tif?bands=1", "dem.tif"),
        (r'NETCDF:"C:\ann\a=b\dem.nc":/group/z', "dem.nc"),
        ("GPKG:/home/ann/all.gpkg:dem", "all.gpkg"),
        ("WMS:https://ann:secret@host/wms?layers=a", "wms"),
        ("PG:host=ann password='se/cret.tif' table=dem", "PG"),
        ("georaster:ann/secret@host,table", "georaster"),
        ("postgresql://ann:secret@host/heights", "heights"),
        ("<VRTDataset><SourceFilename>/ann/a.tif</SourceFilename></VRTDataset>", "VRTDataset"),
        ("accurate", "accurate"),
    ],
)
def test_a_source_is_cut_to_its_name(source, name):
    assert source_name(source) == name == source_name(name)


@given(
    st.sampled_from(["/", "C:\\", "\\\\", "../"]),
    st.lists(st.text("ab é.?#@%&'[]", min_size=1), max_size=4),
    st.sampled_from("/\\"),
)
def test_no_folder_survives(root, folders, separator):
    assert source_name(root + separator.join([*folders, "dem.tif"])) == "dem.tif"


def test_reasons_name_no_folders():
    left, right = "/home/ann/1.tif", r"D:\ann\2.tif"
    cause = Message("Check {file} at 3 m/s.", file="/home/ann/lens.yaml")
    reasons = [f"{left} and {right} differ.", Message("{a}: {cause}", a=left, cause=cause)]
    record = {"left_out": [{"left": left, "right": right, "reason": each} for each in reasons]}
    assert [each["reason"] for each in portable(record, "dsm.tif")["left_out"]] == [
        "1.tif and 2.tif differ.",
        "1.tif: Check lens.yaml at 3 m/s.",
    ]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / "inputs" / "terrain").mkdir(parents=True)
    write_dsm(tmp_path / "project/inputs/terrain/dem.tif", HEIGHTS)
    return tmp_path / "project"


def found(record, dsm):
    return find_ortho_dem(record, [str(dsm)])[0]


def test_the_dem_is_found_when_the_dsm_or_the_project_moves(project, tmp_path):
    dem = "inputs/terrain/dem.tif"
    record = portable({"ortho_dem": project / dem}, project / "out/dsm.tif")
    assert "inputs" not in json.dumps(record)
    assert found(record, tmp_path / "far/away/down/dsm.tif") == str(project / dem)
    (tmp_path / "archive").mkdir()
    moved = project.rename(tmp_path / "archive" / "renamed")
    assert found(record, moved / "out/dsm.tif") == str(moved / dem)


def test_another_raster_of_that_name_is_passed_over_for_a_recompressed_copy(project):
    dem, dsm = project / "inputs/terrain/dem.tif", project / "dsm.tif"
    record = portable({"ortho_dem": dem}, dsm)
    original = dem.rename(project / "original.tif")
    write_dsm(dem, HEIGHTS + (HEIGHTS == 77))
    assert found(record, dsm) is None
    gdal.Translate(str(project / "dem.tif"), str(original), creationOptions=["COMPRESS=LZW"])
    assert found(record, dsm) == str(project / "dem.tif")


def test_a_dem_within_an_archive_is_found(project, tmp_path):
    with zipfile.ZipFile(project / "inputs/all.zip", "w") as archive:
        archive.write(project / "inputs/terrain/dem.tif", "dem.tif")
    record = portable({"ortho_dem": f"/vsizip/{project}/inputs/all.zip/dem.tif"}, project / "a.tif")
    moved = shutil.move(project, tmp_path / "moved")
    assert found(record, moved / "a.tif") == f"/vsizip/{moved / 'inputs/all.zip'}/dem.tif"
