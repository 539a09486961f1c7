import os
import shutil
import subprocess
import sys
from zipfile import ZipFile

import tomllib

from scripts.package import ROOT, metadata, package
from scripts.translations import compile_catalogues
from stereo_plugin.protocol.version import VERSION
from tests.evaluation.files import write_dsm

RESOURCES = {
    f"stereo_plugin/{path.relative_to(ROOT).as_posix()}"
    for path in (ROOT / "resources").rglob("[!.]*.*")
} | {"stereo_plugin/i18n/de.mo"}
MODULES = {path.relative_to(ROOT).as_posix() for path in (ROOT / "stereo_plugin").rglob("*.py")}


def test_the_zip_follows_the_plugin_repository(tmp_path):
    names = set(ZipFile(package(tmp_path)).namelist())
    required = {f"stereo_plugin/{name}" for name in ("__init__.py", "metadata.txt", "LICENSE")}
    assert names >= required | RESOURCES | MODULES | {f"stereo_plugin/{metadata()['icon']}"}
    assert {name.partition("/")[0] for name in names} == {"stereo_plugin"}
    assert not [name for name in names if name.endswith((".pyc", ".so", ".nbi", ".nbc", ".pt"))]


def test_the_wheel_carries_every_module_and_resource(tmp_path):
    compile_catalogues()
    for name in ("stereo_plugin", "resources", "i18n"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("pyproject.toml", "setup.py", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert set(ZipFile(wheel).namelist()) >= RESOURCES | MODULES


def test_plugin_and_wheel_have_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert metadata()["version"] == project["version"] == VERSION


def test_the_engine_runs_from_a_folder_that_it_cannot_write_to(tmp_path):
    ZipFile(package(tmp_path)).extractall(tmp_path)
    # Root ignores rights, but nobody can make a folder where a file has its name.
    for module in list((tmp_path / "stereo_plugin").rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    before = set((tmp_path / "stereo_plugin").rglob("*"))
    write_dsm(tmp_path / "holed.tif", [[1, 1, 1], [1, float("nan"), 1], [1, 1, 1]])
    code = "import sys; from stereo_plugin.engine.cli import main; sys.exit(main())"
    subprocess.run(
        [sys.executable, "-c", code, "export", "holed.tif", "--fill", "-o", "filled.tif"],
        cwd=tmp_path,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
        check=True,
    )
    assert set((tmp_path / "stereo_plugin").rglob("*")) == before
    assert list((tmp_path / "cache").rglob("filling*.nbc"))
