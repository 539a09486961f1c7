"""The real installer and the real pip, against a local index of tiny stand-in wheels."""

import os
import socket
import socketserver
import struct
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from qgis.core import QgsNetworkAccessManager, QgsSettings

from stereo_plugin import requirements
from stereo_plugin.protocol.events import Failure, Progress, Result, ignore
from stereo_plugin.protocol.messages import Message, UserError
from stereo_plugin.runner import builder, host, installer, interpreter
from stereo_plugin.runner.proxy import proxy_variables
from stereo_plugin.runner.wheels import TorchBuild, this_machine, torch_build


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
    folder, listed = tmp_path / "my engines é", tmp_path / "requirements.txt"
    listed.write_text("standin")
    for module in (installer, interpreter):
        monkeypatch.setattr(module, "engines_folder", lambda: folder)
    monkeypatch.setattr(requirements, "FILE", listed)
    monkeypatch.setattr(builder, "this_machine", lambda: TorchBuild(None, 1))
    monkeypatch.setattr(installer, "run_job", lambda *_: Result())
    for name in [name for name in os.environ if name.upper().startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return folder


@contextmanager
def serving(server):
    Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        yield server.server_address[1]
        server.shutdown()


@contextmanager
def proxy_of_qgis(kind, port):
    settings = {"Enabled": True, "Type": kind, "Host": "127.0.0.1", "Port": port}
    for name, value in (settings | {"User": "ana", "Password": "p@ss:/"}).items():
        QgsSettings().setValue(f"proxy/proxy{name}", value)
    yield
    QgsSettings().remove("proxy")
    QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()


@pytest.fixture
def index(engines, tmp_path, monkeypatch):
    """pip's usual index. It also answers as an HTTP proxy, and keeps the logins it is sent."""
    logins = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers["Proxy-Authorization"])
            self.path = urlsplit(self.path).path
            super().do_GET()

    write_wheel(tmp_path / "index" / "standin", "standin")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
    with serving(server) as port:
        url = f"http://127.0.0.1:{port}"
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/index")
        yield SimpleNamespace(port=port, url=url, logins=logins)


@pytest.fixture
def proxy(index):
    with proxy_of_qgis("HttpProxy", index.port):
        yield index.logins


@pytest.fixture
def socks(index):
    """QGIS's SOCKS 5 proxy, which leads to the index alone. Yields the connections asked for."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def counted(self):
            return self.rfile.read(self.rfile.read(1)[0])

        def handle(self):
            assert self.rfile.read(1) == b"\5" and 2 in self.counted()
            self.wfile.write(b"\5\2")
            assert self.rfile.read(1) == b"\1"
            login = self.counted(), self.counted()
            self.wfile.write(b"\1\0")
            assert self.rfile.read(4) == b"\5\1\0\3"
            asked.append((*login, self.counted(), *struct.unpack("!H", self.rfile.read(2))))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", index.port)) as link:
                link.sendall(b"".join(iter(self.rfile.readline, b"\r\n")) + b"\r\n")
                self.wfile.write(link.makefile("rb").read())

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    with serving(server) as port, proxy_of_qgis("Socks5Proxy", port):
        yield asked


def in_engine(code):
    engine = interpreter.find_engine()
    command = [engine.executable, "-c", code]
    return subprocess.check_output(command, env=engine.environment, text=True).strip()


def test_an_engine_is_downloaded_through_the_proxy_and_sees_gdal(engines, proxy):
    assert interpreter.find_engine() is None
    events = []
    installer.install(events.append, never)
    assert set(proxy) == {"Basic " + b64encode(b"ana:p@ss:/").decode()}
    assert any(isinstance(each, Progress) and each.done > 600_000 for each in events)
    assert Message("Unpacking") in [each.stage for each in events if each.total == 1]
    assert engines in Path(in_engine("import standin, osgeo; print(standin.__file__)")).parents

    requirements.FILE.write_text("standin>=2")  # as after an upgrade of the plugin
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


def test_a_socks_proxy_serves_a_pip_that_cannot_speak_it(engines, index, socks, monkeypatch):
    hidden = engines.with_name("hidden")
    hidden.mkdir()
    (hidden / "socks.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(hidden))
    installer.install(ignore, never)
    assert set(socks) == {(b"ana", b"p@ss:/", b"127.0.0.1", index.port)}
    assert set(index.logins) == {None} and interpreter.find_engine()


def test_the_socks_relay_tunnels_for_the_installer_alone(index, socks):
    with proxy_variables() as variables:
        relay = urlsplit(variables["https_proxy"])

        def status(login):
            connection = HTTPConnection(relay.hostname, relay.port)
            header = {"Proxy-Authorization": "Basic " + b64encode(login.encode()).decode()}
            connection.set_tunnel("127.0.0.1", index.port, header)
            connection.request("GET", "/index/")
            return connection.getresponse().status

        with pytest.raises(OSError, match="407"):
            status(f"{relay.username}:wrong")
        assert not socks
        assert status(f"{relay.username}:{relay.password}") == 200 and len(socks) == 1


def test_the_engine_is_itself_where_qgis_names_the_executable(engines, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONEXECUTABLE", sys.executable)
    installer.install(ignore, never, write_wheel(tmp_path / "wheels", "standin"))
    assert engines in Path(in_engine("import sys; print(sys.prefix)")).parents


@pytest.mark.parametrize("is_offline", [False, True])
def test_a_cpu_torch_of_qgis_gives_way_to_cuda(engines, index, tmp_path, monkeypatch, is_offline):
    wheels = write_wheel(tmp_path / "cuda" / "torch", "torch", "2.14+cu126")
    write_wheel(wheels, "standin")
    write_wheel(wheels, "torch", "2.14+cu126" if is_offline else "2.15")
    build = replace(torch_build("linux", 6.1), index=f"{index.url}/cuda", megabytes=1)
    monkeypatch.setattr(builder, "this_machine", lambda: build)
    requirements.FILE.write_text("standin\ntorch>=2.5")
    installer.install(ignore, never, wheels if is_offline else None)
    assert in_engine("import importlib.metadata as m; print(m.version('torch'))") == "2.14+cu126"


@pytest.mark.parametrize("conda_answers", [True, False])
def test_triton_comes_with_headers_or_not_at_all(engines, index, monkeypatch, conda_answers):
    def run_conda(self, prefix, package):
        assert package == "python={}.{}".format(*sys.version_info)
        if not conda_answers:
            raise builder.install_failure("no network")
        for file in (prefix / "include/Python.h", prefix / "libs/python.lib"):
            file.parent.mkdir(parents=True)
            file.touch()

    write_wheel(engines.parent / "index" / "triton-windows", "triton_windows")
    monkeypatch.setattr(builder, "this_machine", lambda: TorchBuild(None, 1, needs_triton=True))
    monkeypatch.setattr(builder.Builder, "_run_conda", run_conda)
    monkeypatch.setattr(host, "has_python_headers", lambda: False)
    installer.install(ignore, never)
    headers = Path(interpreter.find_engine().environment.get("CPATH", ""))
    assert (headers / "Python.h").is_file() == conda_answers
    assert any(engines.glob("*/libs/python.lib")) == conda_answers
    assert any(engines.rglob("triton_windows.py")) == conda_answers


@pytest.mark.parametrize(
    ("system", "cards", "index", "requirement", "needs_triton"),
    [
        ("linux", "", "cpu", "torch", False),
        ("linux", "3.5, 470.256.02", "cpu", "torch", False),
        ("linux", "8.6, 550.54.15", "cu126", "torch<2.15", False),
        ("linux", "7.5, 580.65.06", "cu130", "torch", False),
        ("win32", "", "", "torch", False),
        ("win32", "6.1, 581.15", "cu126", "torch<2.15", False),
        ("win32", "6.1, 581.15\n8.9, 581.15", "cu130", "torch", True),
        ("win32", "12.0, 576.02", "cu130", "torch", True),
    ],
)
def test_the_build_of_torch(monkeypatch, system, cards, index, requirement, needs_triton):
    monkeypatch.setattr("stereo_plugin.runner.wheels.ask", lambda *_: cards)
    monkeypatch.setattr(sys, "platform", system)
    build = this_machine()
    assert (build.index or "").rpartition("/")[2] == index
    assert (build.requirement, build.needs_triton) == (requirement, needs_triton)


def test_another_python_is_spared_qgis_paths(qapp, tmp_path, monkeypatch):
    paths = {"PYTHONHOME", "PYTHONPATH", "PROJ_DATA", "GDAL_DATA", "LD_LIBRARY_PATH"}
    for name in paths:
        monkeypatch.setenv(name, "of QGIS")
    monkeypatch.setattr(sys, "executable", str(Path(sys.prefix, "bin", "qgis")))
    other = interpreter.interpreter_at(tmp_path / "bin" / "python").environment
    assert not paths & other.keys() and other["STEREO_DSM_GRIDS"]
    own = interpreter.interpreter_at(interpreter.qgis_python())
    assert paths <= own.environment.keys() and own.executable.name.startswith("python")
