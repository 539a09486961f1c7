"""Finished tiles on disk, kept until the run ends, so that an interrupted run can go on."""

from __future__ import annotations

import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ...protocol.events import Note, Report
from ...protocol.messages import Message, UserError

VERSION = 2

_MANIFEST = "stereo_dsm_run.json"
_LOCK = "stereo_dsm_run.lock"
_PART = ".stereo-part"


@dataclass(frozen=True)
class WorkFolder:
    path: Path
    digest: str

    def part(self, name: str) -> Path:
        # A cluster may still deliver the tiles of an earlier run, so the name says whose it is.
        return self.path / f"{name}.{self.digest[:16]}{_PART}.npz"

    def discard(self) -> None:
        (self.path / _MANIFEST).unlink(missing_ok=True)
        for file in self.path.glob(f"*{_PART}*"):
            file.unlink(missing_ok=True)

    @contextmanager
    def claimed(self, report: Report) -> Iterator[None]:
        """Keeps only the tiles that belong to this run. A clean exit removes the folder."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout as error:
            raise UserError(
                "output_busy",
                "Another run is working in {folder}. Wait for it, or choose another scratch "
                "folder.",
                folder=self.path,
            ) from error
        manifest = self.path / _MANIFEST
        expected = json.dumps({"version": VERSION, "inputs": self.digest}).encode()
        try:
            with lock:
                if not manifest.is_file() or manifest.read_bytes() != expected:
                    if manifest.is_file():
                        report(Note(_why_again(manifest.read_bytes())))
                    self.discard()
                    manifest.write_bytes(expected)
                yield
                self.discard()
        finally:
            if not manifest.exists():
                with suppress(OSError):  # it may hold files that are not ours
                    (self.path / _LOCK).unlink(missing_ok=True)
                    self.path.rmdir()


def _why_again(manifest: bytes) -> Message:
    if f'"version": {VERSION},'.encode() in manifest:
        return Message("The inputs have changed, so the run starts again.")
    return Message("Another release of Stereo DSM left this run unfinished, so it starts again.")


def is_finished(path: Path) -> bool:
    return zipfile.is_zipfile(path)


def save(path: Path, **arrays: Any) -> None:
    """Whole or not at all, even if two workers have the same task."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def restore(path: Path, *names: str) -> list[np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return [arrays[name] for name in names]
    except (zipfile.BadZipFile, FileNotFoundError, ValueError, KeyError, EOFError) as error:
        path.unlink(missing_ok=True)
        raise UserError(
            "tile_lost",
            "The tile {file} is damaged or gone. Give the same command again to redo it.",
            file=path,
        ) from error
