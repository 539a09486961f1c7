"""Mangled references and descriptions of them give numbers or one line, never a traceback."""

import json
from contextlib import contextmanager
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo_plugin.engine.core.grid import Bounds
from stereo_plugin.engine.formats.references import open_reference
from stereo_plugin.protocol.jobs.evaluate import ReferenceJob
from stereo_plugin.protocol.messages import UserError
from tests.evaluation.files import CRS, NORTH, WEST, write_cloud

X, Y, Z = WEST + np.arange(200.0), NORTH - np.arange(200.0) % 17, 300 + np.arange(200.0) / 8
UTM_KEYS = {1024: 1, 3072: 25832, 4096: 7837, 4099: 9001}
TEXTS = {
    "points.xyz": "".join(f"{x} {y} {z}\n" for x, y, z in zip(X[:6], Y, Z, strict=False)),
    "points.csv": f"Survey 2024\nid;east;north;z (m);class\n1;{WEST:.0f},5;{NORTH:.0f},25;3,5;2\n",
    "tiles.vpc": json.dumps({"features": [{"assets": {"data": {"href": "./wkt.laz"}}}]}),
}
SCRAPS = ["", "\n", " ", ",", ";", '"', "#", "-", "e999", "nan", "x", "0", "[]", "null", "\\u0000"]
WORDS = "Z X Classification ReturnNumber Intensity nonsense AND OR NOT IN ( ) , = <> < >= + - / ^ %"
SETTINGS = "| |name= |layername= |crs= |zoffset= EPSG: 5703 4978 4326 1e999 -1 % %00 é"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    write_cloud(folder / "wkt.laz", X, Y, Z)
    write_cloud(folder / "keys.las", X, Y, Z, geo_keys=UTM_KEYS)
    write_cloud(folder / "keys.laz", X, Y, Z, geo_keys=UTM_KEYS)
    return folder


@contextmanager
def one_line_at_worst():
    try:
        yield
    except UserError as error:
        assert "\n" not in str(error)


def read(source, **options):
    reference = open_reference([str(source)], ReferenceJob(**options), CRS)
    chunks = list(reference.chunks(Bounds(WEST, NORTH, WEST, NORTH).padded(1000)))
    heights = np.concatenate([chunk.z for chunk in chunks])
    assert np.isfinite(heights).all()
    return heights


def test_the_samples_are_readable_as_they_are(folder):
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    counts = [len(read(folder / name, reference_crs=CRS)) for name in (*TEXTS, "keys.las")]
    assert counts == [6, 1, 200, 200]


@given(
    st.sampled_from(["wkt.laz", "keys.las", "keys.laz"]),
    st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3),
)
def test_a_cloud_with_a_damaged_header(folder, name, edits):
    content = bytearray((folder / name).read_bytes())
    with laspy.open(folder / name) as file:
        start = file.header.offset_to_point_data
    for place, byte in edits:
        content[place % 450 if place % 3 else start - place % 120] = byte
    mangled = folder / f"mangled{Path(name).suffix}"
    mangled.write_bytes(content)
    with one_line_at_worst():
        assert len(read(mangled)) <= 200


@given(
    st.sampled_from(list(TEXTS)),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(SCRAPS)), max_size=4),
)
def test_mangled_text(folder, name, edits):
    text = TEXTS[name]
    for place, length, scrap in edits:
        at = int(place * len(text))
        text = text[:at] + scrap + text[at + length :]
    (folder / name).write_text(text)
    with one_line_at_worst():
        read(folder / name, reference_crs=CRS)


@given(st.lists(st.sampled_from([*WORDS.split(), "2", "310.5", "9" * 400, "'a'"]), max_size=7))
def test_any_filter_keeps_some_of_the_points(folder, words):
    with one_line_at_worst():
        assert set(read(f"{folder}/wkt.laz|subset={' '.join(words)}")) <= set(Z)


@given(st.lists(st.sampled_from(SETTINGS.split()), max_size=5))
def test_any_settings_after_the_path(folder, parts):
    with one_line_at_worst():
        assert len(read(f"{folder}/wkt.laz{''.join(parts)}")) == 200
