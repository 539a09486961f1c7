"""Installs the engine in a folder of its own, checks it, and removes the one before.

`install` blocks, so it belongs in a task's thread.
"""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ..protocol.events import Failure, Progress, Report, Result
from ..protocol.jobs import JOBS
from ..protocol.messages import Message, UserError
from .builder import Builder, download_megabytes, install_failure
from .child import run_job
from .interpreter import COMPLETE, engines_folder, fingerprint, qgis_python, use_python

_DISK_PER_DOWNLOAD = 5  # the packages, and what they unpack to
_ABANDONED_SECONDS = 24 * 3600


def install(report: Report, cancelled: Callable[[], bool], wheels: Path | None = None) -> Result:
    """Returns the closing self-check. With a folder of `wheels`, nothing is downloaded.

    An engine that was installed before stays until the new one has passed its check.
    """
    try:
        folder = _new_folder(wheels)
        try:
            engine = Builder(folder, wheels, report, cancelled).build()
            report(Progress(Message("Checking the engine"), 0, 1))
            outcome = run_job(engine, JOBS["doctor"](), report, cancelled)
            if isinstance(outcome, Failure):
                raise _failed_check(outcome)
            (folder / COMPLETE).write_text(fingerprint(), "utf-8")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except OSError as error:
        raise install_failure(str(error)) from error
    use_python(None)
    _remove_outdated(keep=folder)
    return outcome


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
    for folder in engines_folder().glob("[0-9]*"):  # on Windows, caches lie there too
        marker = folder / COMPLETE
        if marker.is_file():
            python = Path(marker.read_text("utf-8").partition("\n")[0])
            is_outdated = python == qgis_python() or not python.exists()
        else:
            is_outdated = time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS
        if is_outdated and folder != keep:
            marker.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)


def _failed_check(outcome: Failure) -> UserError:
    if outcome.code == "cancelled":
        return UserError("cancelled", "Cancelled.")
    return UserError(
        "install_failed",
        "The new engine failed its self-check and was removed; use another Python. {cause}",
        cause=outcome.message,
    )
