"""Fills a folder with an engine: on QGIS's Python and GDAL, or with its own from conda-forge."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from qgis.core import Qgis, QgsMessageLog

from .. import requirements
from ..paths import PACKAGE
from ..protocol.events import Progress, Report
from ..protocol.messages import Message, UserError
from . import host
from .child import cause_of, run_process
from .interpreter import (
    HEADERS,
    Interpreter,
    engine_in,
    interpreter_at,
    qgis_python,
    qgis_version_of,
)
from .proxy import proxy_variables
from .wheels import this_machine

_CONDA_MEGABYTES = 1000  # on Linux, without CUDA
_CODESIGN = "/usr/bin/codesign"
_RATTLER = "py-rattler>=0.25,<0.31"  # the last for Python 3.9, up to the last that was tested
# The file that each installed package leaves.
_PIP_RECORDS = f"{'Lib' if os.name == 'nt' else 'lib/python*'}/site-packages/*.dist-info/RECORD"
_CONDA_RECORDS = "conda-meta/*.json"


def download_megabytes() -> int:
    megabytes = this_machine().megabytes
    return megabytes if host.can_host_engine() else max(megabytes, _CONDA_MEGABYTES)


def install_failure(cause: Message | str) -> UserError:
    return UserError(
        "install_failed",
        "The engine could not be installed: {cause}. Check the network and QGIS's proxy, or use "
        "another Python. The details are in the Log Messages panel.",
        cause=cause,
    )


class Builder:
    def __init__(
        self, folder: Path, wheels: Path | None, report: Report, cancelled: Callable[[], bool]
    ) -> None:
        """With a folder of `wheels`, nothing is downloaded."""
        self._folder, self._wheels, self._cancelled = folder, wheels, cancelled
        # Downloads wait inside the new environment: there is room, and Cancel removes them.
        self._scratch = folder / "downloads"
        self._progress = _InstallProgress(folder, report)
        self._variables = {"PIP_USER": "0", "PYTHONUNBUFFERED": "1", "TMPDIR": str(self._scratch)}

    def build(self) -> Interpreter:
        self._scratch.mkdir()
        with proxy_variables() as proxy:
            self._variables |= proxy
            if host.can_host_engine():
                self._build_on_qgis()
            else:
                self._run_conda(self._folder)
        shutil.rmtree(self._scratch, ignore_errors=True)
        return engine_in(self._folder)

    def _build_on_qgis(self) -> None:
        engine = self._make_venv(self._folder)
        # QGIS's GDAL is compiled against QGIS's numpy, and no other may shadow that.
        numpy = qgis_version_of("numpy")
        pins = [f"numpy=={numpy}"] if numpy else []
        build = this_machine()
        # pip would take any torch that it can already see for the one that is wanted.
        torch = ["--ignore-installed", "--no-deps"]
        if self._wheels and any(self._wheels.glob("torch-*.whl")):
            self._pip(engine, *torch, "torch")
        elif build.index and not self._wheels:
            self._pip(engine, *torch, "--index-url", build.index, build.requirement)
        self._pip(engine, *pins, "--requirement", str(requirements.FILE))
        if build.needs_triton:
            self._add_triton(engine, pins)

    def _add_triton(self, engine: Interpreter, pins: list[str]) -> None:
        """It compiles against Python's headers, which OSGeo4W lacks. The engine can do without."""
        if self._wheels and not host.has_python_headers():
            return
        try:
            if not host.has_python_headers():
                python = self._scratch / "python"
                self._run_conda(python, "python={}.{}".format(*sys.version_info))
                (python / "include").rename(self._folder / HEADERS)
                (python / "libs").rename(self._folder / "libs")  # where Triton looks
            self._pip(engine, *pins, "triton-windows")
        except UserError as error:
            if error.code == "cancelled":
                raise

    def _run_conda(self, prefix: Path, *packages: str) -> None:
        """Installs `packages` from conda-forge, or without any, the whole engine."""
        tools, python = self._scratch / "tools", interpreter_at(qgis_python())
        with_pip = python if find_spec("pip") else self._make_venv(self._scratch / "pip")
        self._pip(with_pip, "--target", str(tools), _RATTLER)
        python = python.with_variables(
            PYTHONPATH=os.pathsep.join([str(tools), str(PACKAGE.parent)]),
            RATTLER_CACHE_DIR=os.environ.get("RATTLER_CACHE_DIR", str(self._scratch / "cache")),
            SYSTEM_VERSION_COMPAT="0",  # or macOS tells an older Python that it is 10.16
        )
        if sys.platform == "darwin":
            python = self._able_to_load_rattler(python)
        platform = str(host.conda_platform())
        self._run(python, "-m", f"{PACKAGE.name}.conda_forge", str(prefix), platform, *packages)

    def _able_to_load_rattler(self, python: Interpreter) -> Interpreter:
        """QGIS 4's Python loads only binaries signed by QGIS. A copy signed ad hoc loads any."""
        try:
            self._run(python, "-c", "import rattler")
            return python
        except UserError as error:
            if error.code == "cancelled":
                raise
        copy = Path(shutil.copy(python.executable, self._scratch))
        codesign = Interpreter(Path(_CODESIGN), python.environment)
        self._run(codesign, "--force", "--sign", "-", str(copy))
        libraries = f"{sys.base_prefix}:{sys.base_prefix}/lib:/usr/lib"
        return Interpreter(copy, python.environment | {"DYLD_FALLBACK_LIBRARY_PATH": libraries})

    def _make_venv(self, folder: Path) -> Interpreter:
        """QGIS's packages are visible in it, and pip changes nothing outside it."""
        options = ["--system-site-packages", *["--without-pip"] * bool(find_spec("pip"))]
        self._run(interpreter_at(qgis_python()), "-m", "venv", *options, str(folder))
        return engine_in(folder)

    def _pip(self, python: Interpreter, *arguments: str) -> None:
        options = ["--no-input", "--no-cache-dir", "--only-binary=:all:"]
        # Most of torch is never imported; the self-check compiles the rest.
        options += ["--no-compile", "--disable-pip-version-check"]
        if "--target" not in arguments:
            options.append("--require-virtualenv")
        if self._wheels:
            options += ["--no-index", "--find-links", str(self._wheels)]
        pip = tuple(map(int, re.findall(r"\d+", qgis_version_of("pip"))[:2]))
        if pip >= (24, 1):
            options.append("--progress-bar=raw")
        self._run(python, "-m", "pip", "install", *options, *arguments)

    def _run(self, program: Interpreter, *arguments: str) -> None:
        def poll() -> bool:
            self._progress.count_packages()
            return self._cancelled()

        command = [str(program.executable), *arguments]
        environment = program.environment | self._variables
        status, errors = run_process(command, environment, self._progress.hear, poll)
        self._progress.stop_counting()
        if status is None:
            raise UserError("cancelled", "Cancelled.")
        if status:
            QgsMessageLog.logMessage(errors, "Stereo DSM", Qgis.MessageLevel.Warning)
            raise install_failure(cause_of(status, errors))


class _InstallProgress:
    """Turns the installers' output into events. They unpack in silence, so packages are counted."""

    def __init__(self, folder: Path, report: Report) -> None:
        self._folder, self._report = folder, report
        self._fetched_bytes, self._total_bytes = 0, download_megabytes() * 10**6
        self._records = _PIP_RECORDS
        self._expected = self._shown = 0
        report(Progress(Message("Preparing the environment"), 0, 1))

    def hear(self, line: str) -> None:
        if found := re.match(r"Progress (\d+) of (\d+)", line):
            done, size = map(int, found.groups())
            fetched = min(self._fetched_bytes + done, self._total_bytes)
            self._fetched_bytes += size if done == size else 0
            self._report(Progress(Message("Downloading"), fetched, self._total_bytes))
        elif line.startswith("Installing collected"):
            self._start_counting(_PIP_RECORDS, line.count(",") + 1)
        elif found := re.match(r"Installing (\d+) packages", line):
            self._start_counting(_CONDA_RECORDS, int(found[1]))

    def count_packages(self) -> None:
        if self._expected and (count := self._count()) != self._shown:
            self._shown = count
            self._report(Progress(Message("Unpacking"), count, self._expected))

    def stop_counting(self) -> None:
        self._expected = 0

    def _start_counting(self, records: str, new_packages: int) -> None:
        self._records = records
        self._expected, self._shown = self._count() + new_packages, -1

    def _count(self) -> int:
        return len(list(self._folder.glob(self._records)))
