"""What Windows leaves to the program: patterns, the code page, and the C++ runtime."""

import io
import struct
import sys

import pytest

from stereo_plugin.engine import cli
from stereo_plugin.engine.cpp_runtime import newest_runtime
from stereo_plugin.protocol.events import Result
from stereo_plugin.protocol.messages import Message


@pytest.fixture
def values_of(tmp_path, monkeypatch):
    """The values that a command line gives its job, in a folder `[2024]` of a few files."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "[2024]").mkdir()
    for name in ("b.tif", "a.tif", "2.laz", "1.laz"):
        (tmp_path / "[2024]" / name).touch()
    heard = {}
    monkeypatch.setattr(cli, "carry_out", lambda _, values, __: heard.update(values) or Result())

    def run(line):
        assert cli.main(line.split()) == 0
        lists = {name: value for name, value in heard.items() if isinstance(value, list)}
        return {name: " ".join(value).replace("\\", "/") for name, value in lists.items()}

    return run


def test_patterns_are_expanded_in_every_list_of_files(values_of):
    rasters, clouds = "[2024]/a.tif [2024]/b.tif", "[2024]/1.laz [2024]/2.laz"
    values = values_of("reconstruct [2024]/*.tif --calibrate-on */?.laz -o dsm.tif")
    assert (values["images"], values["calibrate_on"]) == (rasters, clouds)
    values = values_of("evaluate dsm.tif */*.laz|zoffset=1 x.laz --compare [2024]/*.tif")
    assert values["references"] == "[2024]/1.laz|zoffset=1 [2024]/2.laz|zoffset=1 x.laz"
    assert values["compare"] == rasters


@pytest.mark.parametrize("source", ["/vsizip/a.zip/b?.tif", "a.gpkg|subset=z*2>1", "[2024]/a.tif"])
def test_other_sources_are_left_alone(values_of, source):
    assert values_of(f"evaluate dsm.tif {source}")["references"] == source


@pytest.mark.skipif(sys.platform == "win32", reason="no name can hold a star")
def test_a_name_that_exists_is_no_pattern(values_of, tmp_path):
    (tmp_path / "[2024]" / "*.tif").touch()
    assert values_of("check [2024]/*.tif")["images"] == "[2024]/*.tif"


def test_a_pattern_without_a_match_is_named(values_of, capsys):
    assert cli.main(["check", "*.jp2"]) == 1
    assert "No file matches *.jp2" in capsys.readouterr().err


def test_a_code_page_that_lacks_a_sign_loses_no_result(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", output)
    monkeypatch.setattr(cli, "carry_out", lambda *_: Result({}, [Message("Łódź is done.")]))
    assert cli.main(["doctor"]) == 0 and b"is done." in output.buffer.getvalue()


def test_the_newest_64_bit_runtime_is_chosen(tmp_path):
    copies = {"qgis": (0x8664, 29), "system": (0x8664, 44), "x86": (0x14C, 50), "cut": None}
    for name, facts in copies.items():
        (tmp_path / name).mkdir()
        content = b"MZ"
        if facts:
            content += b"PE\0\0" + struct.pack("<H", facts[0])
            content += struct.pack("<IIHHHH", 0xFEEF04BD, 0x10000, facts[1], 14, 0, 99 - facts[1])
        (tmp_path / name / "msvcp140.dll").write_bytes(content)
    folders = [tmp_path / name for name in ("absent", *copies)]
    assert newest_runtime(folders) == newest_runtime(folders[::-1]) == folders[2] / "msvcp140.dll"
    assert newest_runtime(folders[:1]) is None
