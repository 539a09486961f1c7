"""The real installer and the real pip, against a local index of tiny stand-in wheels."""

import os
import subprocess
import sys
from base64 import b64encode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from qgis.core import QgsSettings

from stereo_plugin.protocol.events import Failure, Progress, Result, ignore
from stereo_plugin.protocol.messages import Message, UserError
from stereo_plugin.runner import installer, interpreter
from stereo_plugin.runner.wheels import TorchBuild, torch_build


def never():
    return False


def write_wheel(folder, name, version="1", needs=""):
    folder.mkdir(exist_ok=True, parents=True)
    info = f"{name}-{version}.dist-info"
    with ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "#" * 600_000)
        facts = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        wheel.writestr(f"{info}/METADATA", facts)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return folder


@pytest.fixture
def engines(qapp, tmp_path, monkeypatch):
    """The folder of engines, for an engine that needs one library and passes its check."""
    folder, requirements = tmp_path / "my engines é", tmp_path / "requirements.txt"
    requirements.write_text("standin")
    for module in (installer, interpreter):
        monkeypatch.setattr(module, "engines_folder", lambda: folder)
        monkeypatch.setattr(module, "REQUIREMENTS", requirements)
    monkeypatch.setattr(interpreter, "_LIBRARIES", ("standin",))
    monkeypatch.setattr(installer, "this_machine", lambda: TorchBuild(None, 1))
    monkeypatch.setattr(installer, "run_job", lambda *_: Result())
    for name in [name for name in os.environ if name.upper().startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return folder


@pytest.fixture
def proxy(qapp, tmp_path, monkeypatch):
    """QGIS's proxy, which also answers as the package index. Yields the logins it is sent."""
    logins = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers["Proxy-Authorization"])
            self.path = urlsplit(self.path).path
            super().do_GET()

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
    Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/index")
    settings = {
        "Enabled": True,
        "Type": "HttpProxy",
        "Host": "127.0.0.1",
        "Port": server.server_port,
        "User": "ana",
        "Password": "p@ss:/",
    }
    for name, value in settings.items():
        QgsSettings().setValue(f"proxy/proxy{name}", value)
    yield logins
    QgsSettings().remove("proxy")
    installer.proxy_variables()  # makes QGIS read its settings again
    server.shutdown()
    server.server_close()


def test_an_engine_is_downloaded_through_the_proxy_and_sees_gdal(engines, proxy, tmp_path):
    write_wheel(tmp_path / "index" / "standin", "standin")
    assert interpreter.find_engine() is None
    events = []
    installer.install(events.append, never)
    assert set(proxy) == {"Basic " + b64encode(b"ana:p@ss:/").decode()}
    assert any(isinstance(each, Progress) and each.done > 600_000 for each in events)
    assert Message("Unpacking") in [each.stage for each in events if each.total == 1]
    engine = interpreter.find_engine()
    assert engines in engine.executable.parents
    command = [engine.executable, "-c", "import standin, osgeo"]
    assert subprocess.run(command, env=engine.environment).returncode == 0

    installer.REQUIREMENTS.write_text("standin>=2")  # as after an upgrade of the plugin
    assert interpreter.find_engine() is None


def test_only_a_checked_engine_replaces_the_old_one(engines, tmp_path, monkeypatch):
    wheels = write_wheel(tmp_path / "wheels", "standin")
    old = engines / "0"
    old.mkdir(parents=True)
    (old / "pyvenv.cfg").touch()
    (old / interpreter.COMPLETE).write_text(interpreter.fingerprint())
    with monkeypatch.context() as broken, pytest.raises(UserError, match="self-check"):
        broken.setattr(installer, "run_job", lambda *_: Failure("no_gdal", Message("No GDAL.")))
        installer.install(ignore, never, wheels)
    assert list(engines.iterdir()) == [old]
    installer.install(ignore, never, wheels)
    assert not old.exists() and interpreter.find_engine()


def test_qgis_numpy_is_never_replaced(engines, tmp_path):
    wheels = write_wheel(tmp_path / "wheels", "standin", needs="Requires-Dist: numpy>=99\n")
    write_wheel(wheels, "numpy", "99")
    with pytest.raises(UserError, match="could not be installed"):
        installer.install(ignore, never, wheels)
    assert not any(engines.iterdir())


def test_cancel_leaves_nothing(engines, tmp_path):
    wheels = write_wheel(tmp_path / "wheels", "standin")
    with pytest.raises(UserError, match="Cancelled"):
        installer.install(ignore, lambda: any(engines.glob("*/downloads")), wheels)
    assert not any(engines.iterdir())


@pytest.mark.parametrize(
    ("system", "capability", "index", "extras"),
    [
        ("linux", None, "cpu", ()),
        ("linux", 8.6, "cu126", ()),
        ("win32", None, "", ()),
        ("win32", 6.1, "cu126", ()),
        ("win32", 12.0, "cu130", ("triton-windows",)),
        ("darwin", None, "", ()),
    ],
)
def test_the_build_of_torch(system, capability, index, extras):
    build = torch_build(system, capability)
    assert ((build.index or "").rpartition("/")[2], build.extras) == (index, extras)


def test_another_python_is_spared_qgis_paths(qapp, tmp_path, monkeypatch):
    paths = {"PYTHONHOME", "PYTHONPATH", "PROJ_DATA", "GDAL_DATA", "LD_LIBRARY_PATH"}
    for name in paths:
        monkeypatch.setenv(name, "of QGIS")
    monkeypatch.setattr(sys, "executable", str(Path(sys.prefix, "bin", "qgis")))
    other = interpreter.interpreter_at(tmp_path / "bin" / "python").environment
    assert not paths & other.keys() and other["STEREO_DSM_GRIDS"]
    own = interpreter.interpreter_at(interpreter.qgis_python())
    assert paths <= own.environment.keys() and own.executable.name.startswith("python")
