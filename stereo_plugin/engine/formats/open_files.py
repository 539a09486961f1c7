"""Outputs that another program has open. Windows lets nobody replace such a file."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ...protocol.events import CloseFiles, ReopenFiles, Report, ignore
from ...protocol.messages import UserError

# Set by the process that serves QGIS, which may show an earlier result of the same name.
caller: ContextVar[Report] = ContextVar("caller", default=ignore)

_PATIENCE_SECONDS = 2.0  # a map that is being drawn, or a virus scanner, lets go soon
_POLL_SECONDS = 0.05


def is_locked(path: Path) -> bool:
    """Renames the file to its own name, which fails exactly when replacing it would."""
    try:
        path.rename(path)
    except PermissionError:
        return True
    return False


@contextmanager
def closed_by_caller(files: Iterable[Path]) -> Iterator[None]:
    """Has the caller close these files for a while. Refuses those that stay locked."""
    report, files = caller.get(), [file for file in files if file.exists()]
    if not files:
        yield
        return
    try:
        report(CloseFiles([str(file) for file in files]))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while locked := [file for file in files if file.exists() and is_locked(file)]:
            if time.monotonic() > deadline:
                raise open_elsewhere(locked[0])
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        report(ReopenFiles())


def open_elsewhere(path: Path) -> UserError:
    return UserError(
        "output_open",
        "{file} cannot be replaced while another program has it open. Close it there, or choose "
        "another name.",
        file=path,
    )
