"""Outputs that appear whole or not at all.

Each is drafted in a hidden folder beside its place, and renamed once all of them are complete.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...protocol.messages import UserError

Source = str | os.PathLike[str]

# GDAL and SQLite would apply these leftovers of an earlier file to the new one.
_STALE_SIDECARS = (".aux.xml", ".ovr", ".msk", "-wal", "-shm")
_SHAPEFILE_INDEXES = (".qix", ".sbn", ".sbx")


class Outputs:
    """The files of one run. Claim them all before the work starts."""

    def __init__(self, inputs: Iterable[Source | None] = ()) -> None:
        self._inputs = [Path(os.fspath(each).partition("|")[0]) for each in inputs if each]
        self._drafts: dict[Path, Path] = {}
        self._cleanup = ExitStack()

    def claim(self, output: Source) -> Path:
        """Where to write `output`. Files written beside the draft move along with it."""
        path = Path(output).resolve()
        self._refuse_clashes(path)
        folder = path.with_name(f".{path.name}.partial")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # The system drops this lock when the process dies, so a killed run blocks nothing.
            lock = FileLock(folder / "lock")
            lock.acquire(timeout=0)
        except Timeout as error:
            raise UserError(
                "output_busy",
                "Another run is writing {file}. Wait for it, or choose another name.",
                file=path,
            ) from error
        except OSError as error:
            raise UserError(
                "unwritable",
                "{file} cannot be written ({cause}). Choose another folder.",
                file=path,
                cause=error.strerror,
            ) from error
        drafts = folder / "files"
        self._cleanup.callback(_release, folder, lock)
        shutil.rmtree(drafts, ignore_errors=True)  # of a run that was killed
        drafts.mkdir()
        self._drafts[path] = drafts / path.name
        return self._drafts[path]

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, fault: type[BaseException] | None, *details: object) -> None:
        with self._cleanup:
            if fault is None:
                self._publish()

    def _refuse_clashes(self, path: Path) -> None:
        self._refuse_input(path)
        if path in self._drafts:
            raise UserError(
                "output_twice", "{file} is named for two outputs. Give each its own.", file=path
            )
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise UserError(
                "unwritable",
                "{file} is a folder or is write-protected. Choose another file name.",
                file=path,
            )

    def _refuse_input(self, path: Path) -> None:
        if path.exists() and any(each.exists() and each.samefile(path) for each in self._inputs):
            raise UserError(
                "output_is_input", "{file} is also an input. Choose another output.", file=path
            )

    def _publish(self) -> None:
        written = {path: draft for path, draft in self._drafts.items() if draft.exists()}
        sidecars = {
            path.with_name(file.name): file
            for path, draft in written.items()
            for file in draft.parent.iterdir()
            if file != draft
        }
        for path, draft in (written | sidecars).items():
            self._refuse_input(path)
            with draft.open("r+b") as file:
                os.fsync(file.fileno())  # a full disk may show only now
        for path, draft in (written | sidecars).items():
            _replace(draft, path)
            for stale in _leftovers(path) - sidecars.keys():
                stale.unlink(missing_ok=True)


def _leftovers(path: Path) -> set[Path]:
    indexes = _SHAPEFILE_INDEXES if path.suffix.lower() == ".shp" else ()
    return {*(Path(f"{path}{end}") for end in _STALE_SIDECARS), *map(path.with_suffix, indexes)}


def _replace(draft: Path, path: Path) -> None:
    try:
        draft.replace(path)
    except PermissionError as error:
        raise UserError(
            "output_open",
            "{file} cannot be replaced while it is open. Remove its layer, or choose another name.",
            file=path,
        ) from error


def _release(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder / "files", ignore_errors=True)
    lock.release()
    with suppress(OSError):  # the next run may be in there already
        (folder / "lock").unlink(missing_ok=True)
        folder.rmdir()
