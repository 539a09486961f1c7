"""A job's outputs, which replace earlier files all together or not at all.

Each is drafted in a hidden folder beside its place. Once all are complete, the earlier files move
into that folder and the drafts out of it. If one move fails, all are undone.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...protocol.messages import UserError
from .handles import close_rasters
from .library import gdal
from .open_files import closed_by_caller, is_locked, open_elsewhere

Source = str | os.PathLike[str]

_ANY = gdal.OF_RASTER | gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR
_DRAFTS, _EARLIER = "files", "earlier"  # within an output's hidden folder
# GDAL, SQLite and QGIS would apply these leftovers of an earlier file to the new one.
_STALE_ENDINGS = (".aux.xml", ".ovr", ".msk", "-wal", "-shm")
_STALE_INDEXES = {".shp": (".qix", ".sbn", ".sbx"), ".las": (".copc.laz",), ".laz": (".copc.laz",)}
# What a format or a style may bring along, by the output's suffix.
_SIDECARS = {".tif": (".qml",), ".shp": (".qml", ".prj", ".shx", ".dbf", ".cpg")}
_OTHER_SIDECARS = (".qml", ".prj", ".hdr", ".filled.tif")


class Outputs:
    """The files of one run. Claim them all before the work starts."""

    def __init__(self, inputs: Iterable[Source | None] = ()) -> None:
        self._inputs = [Path(os.fspath(each).partition("|")[0]) for each in inputs if each]
        self._drafts: dict[Path, Path] = {}
        self._cleanup = ExitStack()

    def claim(self, output: Source, beside: Iterable[str] = ()) -> Path:
        """Where to write `output`. Files written beside the draft move along with it.

        `beside` names those that are no usual sidecar, so that they too are checked now.
        """
        path = Path(output).resolve()
        companions = [path.with_name(name) for name in beside]
        if path in self._drafts:
            raise UserError(
                "output_twice", "{file} is named for two outputs. Give each its own.", file=path
            )
        for file in (path, *companions):
            self._refuse_to_replace(file)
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
        self._cleanup.callback(_release, folder, lock)
        _recover(path, folder)
        (folder / _DRAFTS).mkdir()
        self._drafts[path] = folder / _DRAFTS / path.name

        close_rasters()
        companions += map(path.with_suffix, _SIDECARS.get(path.suffix.lower(), _OTHER_SIDECARS))
        files = [file for each in (path, *companions) for file in (each, *_leftovers(each))]
        if any(file.is_file() and is_locked(file) for file in files):
            with closed_by_caller(files):
                pass
        return self._drafts[path]

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, fault: type[BaseException] | None, *details: object) -> None:
        with self._cleanup:
            close_rasters()
            if fault is None:
                self._publish()

    def _is_input(self, path: Path) -> bool:
        if not path.exists():
            return False
        files = (file for each in self._inputs for file in _files_of(each, path.stem))
        return any(file.samefile(path) for file in files)

    def _shares_crs_file(self, path: Path, draft: Path) -> bool:
        """Whether `path` is an input's .prj file that serves the output as well."""
        is_theirs = path.suffix == ".prj" and self._is_input(path)
        return is_theirs and path.read_bytes().strip() == draft.read_bytes().strip()

    def _refuse_to_replace(self, path: Path) -> None:
        if self._is_input(path):
            raise UserError(
                "output_is_input", "{file} is also an input. Choose another output.", file=path
            )
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise UserError(
                "unwritable",
                "{file} is a folder or is write-protected. Choose another file name.",
                file=path,
            )

    def _publish(self) -> None:
        written = {path: draft for path, draft in self._drafts.items() if draft.exists()}
        drafts = {
            path.with_name(file.name): file
            for path, draft in written.items()
            for file in draft.parent.iterdir()
            if not self._shares_crs_file(path.with_name(file.name), file)
        }
        earlier = {}
        for path, draft in drafts.items():
            self._refuse_to_replace(path)
            with draft.open("r+b") as file:
                os.fsync(file.fileno())  # a full disk may show only now
            for old in (path, *_leftovers(path)):
                if old.is_file() and not self._is_input(old):
                    earlier[old] = draft.parents[1] / _EARLIER / old.name
        # An output goes first and comes last, so it never lies beside another run's sidecars.
        moves = sorted(earlier.items(), key=lambda move: move[0] not in written)
        moves += [(drafts[path], path) for path in sorted(drafts, key=written.__contains__)]
        with closed_by_caller(earlier):
            _move_all(moves)
        for draft in written.values():
            shutil.rmtree(draft.parents[1] / _EARLIER, ignore_errors=True)


def _files_of(source: Path, stem: str) -> list[Path]:
    """An input, with the files that it reads if it is a VRT, and its sidecars if it has `stem`."""
    if not source.exists():
        return []
    if source.suffix.lower() != ".vrt" and source.stem.casefold() != stem.casefold():
        return [source]
    with suppress(RuntimeError), gdal.quiet_errors(), gdal.OpenEx(str(source), _ANY) as dataset:
        return [source, *filter(Path.exists, map(Path, dataset.GetFileList() or ()))]
    return [source]


def _leftovers(path: Path) -> list[Path]:
    # A COPC file that has no LAS file of its name is not QGIS's copy, but somebody's data.
    is_index_ours = path.exists() or path.suffix.lower() == ".shp"
    indexes = _STALE_INDEXES.get(path.suffix.lower(), ()) if is_index_ours else ()
    return [*(Path(f"{path}{end}") for end in _STALE_ENDINGS), *map(path.with_suffix, indexes)]


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Renames each source to its free target. Any fault, even a cancellation, undoes them all."""
    with ExitStack() as undo:
        for source, target in moves:
            if source.exists():  # closing a database removes its journal
                target.parent.mkdir(exist_ok=True)
                undo.callback(_move_back, source, target)
                try:
                    source.replace(target)
                except PermissionError as error:
                    raise open_elsewhere(Path(source.name)) from error
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.replace(source)


def _recover(path: Path, folder: Path) -> None:
    """Clears up after a killed run. Files that it had moved aside and not replaced come back."""
    if not path.exists():
        for file in (folder / _EARLIER).glob("*"):
            file.replace(path.with_name(file.name))
    for name in (_DRAFTS, _EARLIER):
        shutil.rmtree(folder / name, ignore_errors=True)


def _release(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder / _DRAFTS, ignore_errors=True)
    with suppress(OSError):  # it is empty, unless a file could not be moved back
        (folder / _EARLIER).rmdir()
    lock.release()
    with suppress(OSError):  # the next run may be in there already
        (folder / "lock").unlink(missing_ok=True)
        folder.rmdir()
