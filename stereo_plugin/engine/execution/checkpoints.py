"""The checkpoint store: a learning run's pseudo-labels and weights, kept so it can resume."""

import hashlib
import io
import time
from typing import Any

import numpy as np
import torch

from ..learning.teachers import Teacher
from .work_folder import WorkFolder, is_finished, restore, save

_VERSION = 3  # part of the fingerprint, so a work folder of another version starts again


def fingerprint(teacher: Teacher, record: dict[str, Any]) -> str:
    return hashlib.sha256(repr([_VERSION, record, teacher.digest()]).encode()).hexdigest()


class FolderCheckpointStore:
    def __init__(self, folder: WorkFolder, start: float) -> None:
        """`start` is when this run began, on the monotonic clock."""
        self._folder = folder
        self.earlier_seconds: float = self.read("clock") or 0
        self._start = min(start, time.monotonic() - self.earlier_seconds)

    def seconds(self) -> float:
        return time.monotonic() - self._start

    def read(self, name: str) -> Any:
        path = self._folder.part(name)
        if not is_finished(path):
            return None
        (content,) = restore(path, "content")
        return torch.load(io.BytesIO(content.tobytes()), "cpu", weights_only=True)

    def write(self, name: str, value: Any) -> None:
        for key, entry in ((name, value), ("clock", self.seconds())):
            content = io.BytesIO()
            torch.save(entry, content)
            save(self._folder.part(key), content=np.frombuffer(content.getbuffer(), np.uint8))
