import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stereo_plugin.engine.commands import cameras as preview
from stereo_plugin.engine.core.cameras import RADIANS_PER, Interior
from stereo_plugin.engine.formats.cameras import CameraOptions, read_cameras
from stereo_plugin.engine.formats.cameras.names import NameIndex
from stereo_plugin.engine.formats.crs import parse_crs, same_horizontal, vertical_datum
from stereo_plugin.engine.formats.images import list_images, open_image
from stereo_plugin.engine.formats.tables import open_table
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.cameras import ListCameras
from stereo_plugin.protocol.jobs.survey import SurveyJob
from stereo_plugin.protocol.messages import UserError

HEADER = "filename,x,y,z,omega,phi,kappa\n"
ROWS = "1_01,496929.5,5419972.75,1168.125,-1.5,0.5,33.25\n1_02,497144,5420118,1172,0.5,-1,33\n"
CLEAN = HEADER + ROWS
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
CENTRE, ANGLES = (496929.5, 5419972.75, 1168.125), (-1.5, 0.5, 33.25)
IMAGE = SimpleNamespace(source="/a b/1_01_ortho.tif", width=400, height=300, grid=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kämeras")


@pytest.fixture(scope="module")
def read(folder):
    def read(text, name="cameras.csv", frames=True, **options):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        job = SurveyJob(images=(), cameras=str(folder / name), **{"focal_length": 900, **options})
        return read_cameras(job.unpack(CameraOptions), [IMAGE], frames)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        ROWS,
        GERMAN,
        "\ufeff" + GERMAN.replace("\n", "\r\n"),
        GERMAN.replace(";", " "),
        GERMAN.replace("496929", "496.929").replace("5419972", "5.419.972"),
        CLEAN.replace("5419972.75", '"5,419,972.75"'),
        CLEAN.replace(",", "\t").upper(),
        CLEAN.replace(",", " , "),
        "Block 7 flown 2024 05 12,,,,,,\n,,,,,,\n" + CLEAN + "\n,,,,,,\nEnd of list\n",
        HEADER + ",m,m,m,deg,deg,deg\n" + ROWS,
        "# Cameras (2)\n# PhotoID, X, Y, Z, Omega, Phi, Kappa\n" + ROWS.replace(",", "\t"),
        "NOM\tX\tY\tZ\tO\tP\tK\n" + ROWS.replace(",", "    "),
        "Photo X (m) Y (m) Z (m) Omega Phi Kappa\n" + ROWS.replace(",", " "),
        "ID,Kappa,Phi,Omega,Altitude,Northing,Easting,Image name\n"
        "7,33.25,0.5,-1.5,1168.125,5419972.75,496929.5,D:\\raw\\1_01.TIF\n",
        CLEAN.encode("utf-16"),
        CLEAN.replace(",z,", ",Höhe,").encode("cp1252"),
        "Block 7, flown in 2024\n" + CLEAN.replace(",", "\t"),
        "Name, position and angles\n" + ROWS.replace(",", "\t"),
        "2\n" + ROWS,
        HEADER + "2\n" + ROWS,
        "EPSG:25832\n" + ROWS.replace(",", " "),
        "# PhotoID, X, Y, Z, Omega, Phi, Kappa\n" + ROWS.replace(",", "\t").replace("1_", "1 "),
        "name,width,height,x,y,altitude,omega,phi,kappa\n" + ROWS.replace("1,4", "1,4,3,4"),
        CLEAN + "other,1,n/a,3,4,5,6\n" + ROWS,
    ],
)
def test_a_table_as_people_save_it_gives_the_same_camera(read, text):
    (record,) = read(text).records
    assert (record.centre, record.angles) == (CENTRE, ANGLES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (b"\x00\x01\x02\xff" * 50, "not a table"),
        (CLEAN.replace("1168.125", "high"), "line 2: 'high'"),
        (CLEAN.replace("1168.125", ""), "line 2: ''"),
        (CLEAN.replace("1168.125", "nan"), "line 2: 'nan'"),
        (CLEAN.replace("1168.125", '"1,168"'), "two ways"),
        (CLEAN.replace("1168.125", "1168,125"), "8 values for 7 columns"),
        (CLEAN.replace(",", " ").replace("filename", "image name"), "7 values for 8 columns"),
        (CLEAN.replace("1_01", "1_03"), "no row for"),
        (CLEAN.replace("1_02", "1_01.jpg"), "Several rows"),
        (CLEAN.replace("omega", "roll"), "no column known as omega"),
        (CLEAN.replace("omega", "x"), "two columns"),
        ("1_01 -1.5 0.5 33.25 496929.5 5419972.75 1168.125", "too large to be angles"),
        ("1_01 7200.5 496929.5 5419972.75 1168.125 -1.5 0.5 33.25", "no column known"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


def test_columns_can_be_stated(read):
    text = "7200.5 1_01 -1.5 0.5 33.25 496929.5 5419972.75 1168.125"
    (record,) = read(text, columns="-, name, omega, phi, kappa, x, y, z").records
    assert (record.centre, record.angles) == (CENTRE, ANGLES)


def test_orthophotos_need_only_centres(read):
    (record,) = read("name,x,y,z\n1_01,1,2,3", frames=False).records
    assert (record.centre, record.angles, record.interior) == ((1, 2, 3), None, None)


@pytest.mark.parametrize(
    ("text", "option", "unit", "stated"),
    [
        (CLEAN, "auto", "degrees", False),
        (CLEAN, "radians", "radians", True),
        (CLEAN.replace("omega", "Omega[gon]"), "auto", "gon", True),
        (CLEAN.replace("kappa", "kappa_rad"), "auto", "radians", True),
        ("UNITE ANGLE : grade\n" + CLEAN, "auto", "gon", True),
    ],
)
def test_the_angle_unit(read, text, option, unit, stated):
    cameras = read(text, angle_unit=option)
    assert (cameras.angle_unit, cameras.angle_unit_stated) == (unit, stated)


def test_the_crs_comes_from_option_sidecar_or_title(read, folder):
    (folder / "with.prj").write_text("EPSG:25832")
    assert read(CLEAN).crs == ""
    assert same_horizontal(read(CLEAN, "with.txt").crs, "EPSG:25832")
    assert same_horizontal(read(CLEAN, "with.txt", crs="EPSG:2154").crs, "EPSG:2154")
    assert same_horizontal(read("CRS: EPSG:2154\n" + CLEAN).crs, "EPSG:2154")
    for line in ("WGS84 UTM 32N", "+proj=utm +zone=32 +datum=WGS84", parse_crs("EPSG:32632")):
        assert same_horizontal(read(f"{line}\n{CLEAN}").crs, "EPSG:32632")
        assert same_horizontal(read(f"{line}\n{ROWS}").crs, "EPSG:32632")


def test_heights_in_feet_beside_metres_are_converted(read):
    (record,) = read(CLEAN.replace(",z,", ",z (ft),"), crs="EPSG:25832").records
    assert record.centre[2] == pytest.approx(1168.125 * 0.3048)


@pytest.mark.parametrize(
    ("names", "image", "rows"),
    [
        (["1_01", "1_010"], "1_01_ORTHO.tif", [0]),
        (["IMG_7.JPG", "IMG_70.JPG"], "dop_img_7_10cm.tif", [0]),
        (["182", "184"], "0184.tif", [1]),
        (["07", "7"], "7_ortho.tif", [1]),
        (["a_RGB", "b_RGB"], "b_cir.tif", [1]),
        (["flight", "flight_north"], "flight_north_v2.tif", [1]),
        (["Zu\u0308rich.1"], "zürich.1.jp2", [0]),
        (["1", "2"], "1_02.tif", []),
        (["left", "right"], "left_right.tif", [0, 1]),
    ],
)
def test_names_find_their_rows(names, image, rows):
    assert NameIndex(names).rows_for(image) == rows


def test_one_lens_in_every_spelling(read, folder):
    expected = Interior(1000, 199.5 + 2, 149.5 - 3)
    files = {
        "a.yaml": "cam:\n  type: pinhole\n  im_size: [800, 600]\n  focal_len: 10\n"
        "  sensor_size: [4, 3]\n  cx: 5e-3\n  cy: -0.0075\n",
        "a.json": json.dumps(
            {"c": {"width": 40, "height": 30, "focal": 2.5, "c_x": 0.005, "c_y": -0.0075}}
        ),
        "a.csv": "CameraID,FocalLength,PrincipalX,PrincipalY,PixelSize\nc,10000,20,30,10\n",
        "b.csv": "CameraID,FocalLength,PrincipalX,PrincipalY,A0,A1,A2,B0,B1,B2\n"
        "c,10000,20,30,-2000,10,0,1500,0,-10\n",
        "c.csv": "focal [mm];pixel size [µm];cx_px;cy_px\n10;10;201,5;146,5\n",
    }
    found = [
        read(CLEAN, focal_length=1000, principal_point=(201.5, 146.5)),
        read(CLEAN, focal_length=10, pixel_size=0.01, principal_point=(0.02, 0.03)),
        read(
            f"{HEADER[:-1]},focal_px,cx_px,cy_px\n1_01,1,2,3,4,5,6,1000,201.5,146.5",
            focal_length=None,
        ),
    ]
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
        found.append(read(CLEAN, focal_length=None, interior=str(folder / name)))
    for cameras in found:
        interior = cameras.records[0].interior
        assert np.hstack([*vars(interior).values()]) == pytest.approx(
            np.hstack([*vars(expected).values()])
        )


@pytest.mark.parametrize(
    ("interior", "cause"),
    [
        ("c: {im_size: [300, 400], focal_len: 2}", "neither cropped nor turned"),
        ("c: {im_size: [400, 300], focal_len: 2, type: fisheye}", "fisheye"),
        ("c: {im_size: [400, 300], focal_len: 2, K1: 0.1}", "K1"),
        ("c: {focal_len: 2}", "im_size"),
        ("c: {im_size: [400, 300], focal_len: 0.01}", "cannot be right"),
    ],
)
def test_a_lens_that_cannot_fit_is_refused(read, folder, interior, cause):
    (folder / "lens.yaml").write_text(interior)
    with pytest.raises(UserError, match=cause):
        read(CLEAN, focal_length=None, interior=str(folder / "lens.yaml"))


def test_an_esri_frames_table(read):
    text = (
        "OBJECTID,Raster,PerspectiveX,PerspectiveY,PerspectiveZ,Omega,Phi,Kappa,FocalLength,"
        "PixelSize,SRS,Polarity\n1,C:\\x\\1_01.tif,496929.5,5419972.75,1168.125,-1.5,0.5,33.25,"
        "100500,50,25832;7837,-1\n"
    )
    cameras = read(text, focal_length=None)
    assert cameras.records[0].centre == CENTRE and vertical_datum(cameras.crs)
    assert cameras.records[0].interior.focal_px == pytest.approx(2010)
    with pytest.raises(UserError, match="polarity = 1"):
        read(text.replace(",-1\n", ",1\n"))


def test_a_point_layer(vector):
    fields = {"Name": "1_01", "x": 0.0, **dict(zip(("omega", "phi", "kappa"), ANGLES, strict=True))}
    path = vector([("POINT Z ({} {} {})".format(*CENTRE), fields)], "EPSG:25832")
    job = SurveyJob(images=(), cameras=f"{path}|layername=layer", focal_length=900)
    cameras = read_cameras(job.unpack(CameraOptions), [IMAGE], True)
    assert (cameras.records[0].centre, cameras.records[0].angles) == (CENTRE, ANGLES)
    assert same_horizontal(cameras.crs, "EPSG:25832")


def test_the_preview_maps_columns_and_survives_unknown_ones(folder):
    path = folder / "preview.csv"
    path.write_text(GERMAN.replace("filename", "Aufnahme"))
    job = ListCameras(cameras=str(path), images=("1_02_ortho.tif",))
    values = preview.run(job, ignore).values
    assert values["roles"] == ["-", "x", "y", "z", "omega", "phi", "kappa"] and values["problem"]
    values = preview.run(replace(job, columns="name,x,y,z"), ignore).values
    assert values["mapping"]["name"] == "Aufnahme" and values["problem"] is None
    assert values["matches"] == [{"source": "1_02_ortho.tif", "camera": "1_02"}]


@pytest.mark.parametrize(
    "text", ["x y z\n1.5 2 3\n4 5 6\n7 8 9", "1,5;2;3\n\n# no\n4;5;6\n7;8;9\nend"]
)
def test_numbers_stream_in_chunks(folder, text):
    (folder / "points.xyz").write_text(text)
    chunks = list(open_table(folder / "points.xyz").numbers([2, 0], chunk_rows=2))
    assert np.concatenate(chunks).tolist() == [[3, 1.5], [6, 4], [9, 7]]


RECONSTRUCTION = json.dumps(
    [
        {
            "cameras": {"c": {"width": 400, "height": 300, "focal": 0.9}},
            "shots": {"1_01": {"rotation": [3, 0, 0], "translation": [1, 2, 90], "camera": "c"}},
            "reference_lla": {"latitude": 49, "longitude": 9, "altitude": 0},
        }
    ]
)
SCRAPS = [*",;\t \"'\n\r#.-[]{}:\0é", "", "1e999", "null", "0", "x", "NaN", "EPSG:1234", "9" * 400]


@settings(max_examples=400)
@given(
    st.sampled_from(
        [(CLEAN, "f.csv"), (GERMAN, "f.csv"), (ROWS, "f.csv"), (RECONSTRUCTION, "f.json")]
    ),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(SCRAPS)), max_size=4),
)
def test_a_mangled_file_gives_finite_numbers_or_one_line(read, sample, edits):
    text, name = sample
    for place, length, scrap in edits:
        at = int(place * len(text))
        text = text[:at] + scrap + text[at + length :]
    try:
        (record,) = read(text, name).records
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite([*record.centre, *record.angles, record.interior.focal_px]).all()


def survey(shared_data, name, cameras, **options):
    folder = shared_data / "surveys" / name
    images = [open_image(each) for each in list_images([str(folder / "frames")])]
    if "interior" in options:
        options["interior"] = str(folder / options["interior"])
    return read_cameras(
        SurveyJob(images=(), cameras=str(folder / cameras), **options).unpack(CameraOptions),
        images,
        True,
    )


def test_delivered_files(shared_data):
    ngi = survey(shared_data, "ngi-mountains", "ngi_xyz_opk.csv", interior="ngi_int_param.yaml")
    lens = ngi.records[0].interior
    assert (lens.focal_px, lens.cx_px, lens.cy_px) == pytest.approx((833.3333, 319.5, 575.5))
    assert "Transverse Mercator" in ngi.crs
    town = survey(shared_data, "rendered-town", "cameras.csv")
    assert town.records[1].interior == Interior(6666.6667, 2062.5, -2.5)
    ign = survey(shared_data, "ign-ultracam", "20FUALPMAR_alt.OPK", focal_length=1548.75)
    assert ign.records[1].centre == (1029409.449, 6334242.053, 3660.657) and ign.angle_unit_stated


def test_a_reconstruction_agrees_with_its_exported_table(shared_data):
    odm = survey(shared_data, "drone-oblique", "reconstruction.json")
    table = survey(shared_data, "drone-oblique", "odm_xyz_opk.csv", interior="reconstruction.json")
    assert same_horizontal(odm.crs, "EPSG:32651")
    for ours, theirs in zip(odm.records, table.records, strict=True):
        assert ours.centre == pytest.approx(theirs.centre, abs=1e-3)
        degrees = np.degrees(ours.angles) * RADIANS_PER[odm.angle_unit]
        assert degrees == pytest.approx(theirs.angles, abs=1e-3)
        assert ours.interior == theirs.interior
