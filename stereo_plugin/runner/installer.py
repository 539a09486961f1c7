"""Installs the engine's libraries in an environment of their own, on QGIS's Python and GDAL.

`install` blocks, so it belongs in a task's thread.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from qgis.core import Qgis, QgsMessageLog

from ..protocol.events import Failure, Progress, Report, Result
from ..protocol.jobs import JOBS
from ..protocol.messages import Message, UserError
from .child import run_job, run_process
from .interpreter import (
    COMPLETE,
    REQUIREMENTS,
    Interpreter,
    engines_folder,
    fingerprint,
    interpreter_at,
    python_in,
    qgis_python,
    qgis_version_of,
    use_python,
)
from .wheels import proxy_variables, this_machine

_DISK_PER_DOWNLOAD = 4  # the wheels, and what they unpack to
_ABANDONED_SECONDS = 24 * 3600


def download_megabytes() -> int:
    return this_machine().megabytes


def install(report: Report, cancelled: Callable[[], bool], wheels: Path | None = None) -> Result:
    """Returns the closing self-check. With a folder of `wheels`, nothing is downloaded.

    An engine that was installed before stays until the new one has passed its check.
    """
    try:
        folder = _new_folder(wheels)
        try:
            engine = _Builder(folder, report, cancelled).build(wheels)
            report(Progress(Message("Checking the engine"), 0, 1))
            verdict = run_job(engine, JOBS["doctor"](), report, cancelled)
            if isinstance(verdict, Failure):
                raise _failed_check(verdict)
            (folder / COMPLETE).write_text(fingerprint(), "utf-8")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except OSError as error:
        raise _failure(str(error)) from error
    use_python(None)
    _remove_outdated(keep=folder)
    return verdict


class _Builder:
    def __init__(self, folder: Path, report: Report, cancelled: Callable[[], bool]) -> None:
        self._folder, self._report, self._cancelled = folder, report, cancelled
        self._fetched_bytes = 0
        self._expected_packages = self._shown_packages = 0

    def build(self, wheels: Path | None) -> Interpreter:
        self._report(Progress(Message("Preparing the environment"), 0, 1))
        # QGIS's packages are visible in it, and pip changes nothing outside it.
        venv = ["-m", "venv", "--system-site-packages", str(self._folder)]
        self._run(interpreter_at(qgis_python()), venv + ["--without-pip"] * bool(find_spec("pip")))
        engine = interpreter_at(python_in(self._folder))

        # QGIS's GDAL is compiled against QGIS's numpy, and no other may shadow that.
        numpy = qgis_version_of("numpy")
        pins = [f"numpy=={numpy}"] if numpy else []
        build = this_machine()
        origin = ["--no-index", "--find-links", str(wheels)] if wheels else []
        if build.index and not wheels:
            self._pip(engine, ["--index-url", build.index, "--no-deps", "torch"])
        self._pip(engine, [*origin, *pins, "--requirement", str(REQUIREMENTS)])
        for extra in build.extras:
            self._pip(engine, [*origin, *pins, extra], required=False)
        return engine

    def _pip(self, engine: Interpreter, arguments: list[str], required: bool = True) -> None:
        options = ["--require-virtualenv", "--no-input", "--no-cache-dir", "--only-binary=:all:"]
        # Most of torch is never imported; the self-check compiles the rest.
        options += ["--no-compile", "--disable-pip-version-check"]
        pip = tuple(map(int, re.findall(r"\d+", qgis_version_of("pip"))[:2]))
        if pip >= (24, 1):
            options.append("--progress-bar=raw")
        # Downloads wait inside the new environment: there is room, and Cancel removes them.
        scratch = self._folder / "downloads"
        scratch.mkdir(exist_ok=True)
        settings = {"PIP_USER": "0", "PYTHONUNBUFFERED": "1", "TMPDIR": str(scratch)}
        python = Interpreter(engine.executable, engine.environment | settings | proxy_variables())
        self._run(python, ["-m", "pip", "install", *options, *arguments], required)

    def _run(self, python: Interpreter, arguments: list[str], required: bool = True) -> None:
        command = [str(python.executable), *arguments]
        status, errors = run_process(command, python.environment, self._hear, self._poll)
        self._expected_packages = 0
        if status is None:
            raise UserError("cancelled", "Cancelled.")
        if status:
            QgsMessageLog.logMessage(errors, "Stereo DSM", Qgis.MessageLevel.Warning)
        if status and required:
            raise _failure(errors.strip().rpartition("\n")[2] or str(status))

    def _hear(self, line: str) -> None:
        if found := re.match(r"Progress (\d+) of (\d+)", line):
            done, size = map(int, found.groups())
            total = download_megabytes() * 10**6
            fetched = min(self._fetched_bytes + done, total)
            self._fetched_bytes += size if done == size else 0
            self._report(Progress(Message("Downloading"), fetched, total))
        elif line.startswith("Installing collected"):
            self._expected_packages = self._count_packages() + line.count(",") + 1
            self._shown_packages = -1

    def _poll(self) -> bool:
        """Whether to stop. pip unpacks in silence, so its progress is read off the folder."""
        if self._expected_packages and (count := self._count_packages()) != self._shown_packages:
            self._shown_packages = count
            self._report(Progress(Message("Unpacking"), count, self._expected_packages))
        return self._cancelled()

    def _count_packages(self) -> int:
        pattern = "Lib" if os.name == "nt" else "lib/python*"
        return len(list(self._folder.glob(f"{pattern}/site-packages/*.dist-info/RECORD")))


def _new_folder(wheels: Path | None) -> Path:
    megabytes = download_megabytes()
    if wheels:
        sizes = [wheel.stat().st_size for wheel in wheels.glob("*.whl")]
        if not sizes:
            raise UserError(
                "no_wheels", "{folder} holds no .whl files. Choose another folder.", folder=wheels
            )
        megabytes = sum(sizes) // 10**6
    root = engines_folder()
    root.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(root).free < _DISK_PER_DOWNLOAD * megabytes * 10**6:
        raise UserError(
            "disk_full",
            "The engine needs about {megabytes} MB in {folder}. Free some space there.",
            megabytes=_DISK_PER_DOWNLOAD * megabytes,
            folder=root,
        )
    return Path(tempfile.mkdtemp(prefix=time.strftime("%y%m%d%H%M%S"), dir=root))


def _remove_outdated(keep: Path) -> None:
    """Engines of this QGIS or of one that is gone, and those that a crash left half-made."""
    for settings in engines_folder().glob("*/pyvenv.cfg"):
        marker = settings.with_name(COMPLETE)
        if marker.is_file():
            python = Path(marker.read_text("utf-8").partition("\n")[0])
            is_outdated = python == qgis_python() or not python.exists()
        else:
            is_outdated = time.time() - settings.stat().st_mtime > _ABANDONED_SECONDS
        if is_outdated and settings.parent != keep:
            marker.unlink(missing_ok=True)
            shutil.rmtree(settings.parent, ignore_errors=True)


def _failure(cause: str) -> UserError:
    return UserError(
        "install_failed",
        "The engine could not be installed: {cause}. Check the network and QGIS's proxy, or use a "
        "folder of wheels or another Python. The details are in the Log Messages panel.",
        cause=cause.removeprefix("ERROR: ").rstrip("."),
    )


def _failed_check(verdict: Failure) -> UserError:
    if verdict.code == "cancelled":
        return UserError("cancelled", "Cancelled.")
    return UserError(
        "install_failed",
        "The new engine failed its self-check and was removed; use another Python. {cause}",
        cause=verdict.message,
    )
