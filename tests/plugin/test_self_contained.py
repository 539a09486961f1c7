"""The engine that brings its own Python and GDAL, where those of QGIS will not do."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from stereo_plugin import requirements
from stereo_plugin.protocol.events import Progress, ignore
from stereo_plugin.protocol.jobs.export import Export
from stereo_plugin.runner import builder, host, installer, interpreter
from stereo_plugin.runner.child import run_job


@pytest.mark.parametrize(
    ("system", "python", "gdal", "can_host"),
    [
        ("win32", (3, 12), "GDAL/OGR version 3.10.2", True),
        ("linux", (3, 10), "Compiled against GDAL/OGR 3.8.4\nRunning against GDAL/OGR 3.8.5", True),
        ("linux", (3, 11), "GDAL/OGR version 3.6.2", False),
        ("linux", (3, 9), "GDAL/OGR version 3.10.2", False),
        ("darwin", (3, 12), "GDAL/OGR version 3.12.0", False),
    ],
)
def test_which_qgis_hosts_the_engine(monkeypatch, system, python, gdal, can_host):
    monkeypatch.setattr(host, "sys", SimpleNamespace(platform=system, version_info=python))
    monkeypatch.setattr(host, "QgsCommandLineUtils", SimpleNamespace(allVersions=lambda: gdal))
    assert host.can_host_engine() == can_host


def test_on_macos_a_python_that_refuses_rattler_is_copied_and_signed(qapp, tmp_path, monkeypatch):
    """Scripts stand in for QGIS's Python and for codesign."""
    python, codesign, log = tmp_path / "python3.12", tmp_path / "codesign", tmp_path / "log"
    python.write_text(
        f'#!/bin/sh\n[ "$PYTHONHOME" = "{sys.base_prefix}" ] || exit 2\n[ "$2" = pip ] && exit\n'
        f'[ -e "$0.signed" ] && echo "$2 $4" > "{log}"\n'
    )
    codesign.write_text('#!/bin/sh\n[ "$1 $2 $3" = "--force --sign -" ] && touch "$4.signed"\n')
    for script in (python, codesign):
        script.chmod(0o755)
    for module in (builder, interpreter):
        monkeypatch.setattr(module, "qgis_python", lambda: python)
    monkeypatch.setattr(builder, "_CODESIGN", codesign)
    monkeypatch.setattr(host, "ask", lambda *_: "1")
    monkeypatch.setattr(sys, "platform", "darwin")
    (tmp_path / "engine").mkdir()
    builder.Builder(tmp_path / "engine", None, ignore, bool).build()
    assert log.read_text() == "stereo_plugin.conda_forge osx-arm64\n"
    assert not list(tmp_path.rglob("*.signed"))  # QGIS's own is untouched, and the copy is gone


@pytest.mark.long
def test_a_real_engine_is_built_from_conda_forge(qapp, small_town, tmp_path_factory, monkeypatch):
    """It needs the network, as `make env` does, and takes the packages from that one's cache."""
    engines = tmp_path_factory.mktemp("profile") / "Application Support é"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rattler", "cache")
    monkeypatch.setenv("RATTLER_CACHE_DIR", os.environ.get("RATTLER_CACHE_DIR", str(cache)))
    monkeypatch.setattr(host, "_gdal_version", lambda: (3, 3))
    for module in (installer, interpreter):
        monkeypatch.setattr(module, "engines_folder", lambda: engines)
    assert interpreter.find_engine() is None

    events = []
    versions = installer.install(events.append, bool).values["versions"]
    assert versions.keys() >= {library.module for library in requirements.libraries()}
    assert any(isinstance(each, Progress) and 0 < each.done < each.total < 999 for each in events)

    engine = interpreter.find_engine()
    code = "import json, osgeo, sys; print(json.dumps([sys.base_prefix, osgeo.__file__]))"
    places = subprocess.check_output([engine.executable, "-c", code], env=engine.environment)
    assert all(engines in Path(place).parents for place in json.loads(places))
    code = "from osgeo import gdal; assert gdal.GetDriverByName('JP2OpenJPEG')"
    subprocess.run([engine.executable, "-c", code], env=engine.environment, check=True)
    output = engines / "warped.tif"
    job = Export(dsm=small_town.true_dsm, output=str(output), crs="EPSG:3857")
    assert run_job(engine, job, ignore, bool).values and output.is_file()
