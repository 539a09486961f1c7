"""Runs tasks in this process, reading and writing while the device computes."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from ...protocol.events import Report, ignore
from ...protocol.messages import Message, UserError
from ..core.calls import Calls, call_here
from ..core.threads import USEFUL_CORES, ahead
from ..matching.devices import choose_device
from ..matching.matcher import Matcher
from ..matching.model_file import StoredModel, checksum, read_model
from ..surface.tile import measure
from ..surface.tiling import LoadedTile
from .tasks import MeasuredTile, Task


class Workers:
    """The interface that `cluster.Cluster` shares."""

    def __init__(self, model: str, device: str, report: Report) -> None:
        self._settings, self.report = (model, device, report), report

    @classmethod
    def of(cls, matcher: Matcher) -> Workers:
        """Silent ones, for a model that has no file."""
        workers = cls("", matcher.device.type, ignore)
        workers._matcher = matcher
        return workers

    @cached_property
    def stored_model(self) -> StoredModel:
        """Read once, since its file may be replaced during a run."""
        return read_model(self._settings[0])

    @cached_property
    def _matcher(self) -> Matcher:
        _, device, report = self._settings
        return Matcher(self.stored_model.model, *choose_device(device, report), report)

    @cached_property
    def weights(self) -> str:
        """The checksum of the model, which this loads."""
        return checksum(self._matcher.model)

    @property
    def device(self) -> torch.device:
        """That this process may use."""
        return self._matcher.device

    def call(self, calls: Calls) -> Iterable[Any]:
        return call_here(calls)

    def run(self, tasks: Iterable[Task]) -> Iterator[None]:
        """Yields once for each task, when its file is written."""
        # A GPU outruns one reader, but on a CPU more readers only take cores from the matcher.
        helpers = 1 if self._matcher.device.type == "cpu" else USEFUL_CORES
        readers, writers = ThreadPoolExecutor(helpers), ThreadPoolExecutor(helpers)
        try:
            loads = ((task, readers.submit(load, task)) for task in tasks)
            stores = (
                writers.submit(store, task, compute(task, loaded.result(), self._matcher))
                for task, loaded in ahead(loads, helpers)
            )
            for stored in ahead(stores, helpers):
                yield stored.result()
        finally:
            readers.shutdown(cancel_futures=True)
            writers.shutdown()

    def close(self) -> None:
        """There is nothing to give back."""


def load(task: Task) -> LoadedTile | None:
    with failing_by_name(task):
        return task.load()


def compute(task: Task, loaded: LoadedTile | None, matcher: Matcher) -> MeasuredTile | None:
    if loaded is None:
        return None
    with failing_by_name(task):
        found = measure(loaded.tile, matcher)
        # Writers fetch the result in their own threads, which Apple's back end does not allow.
        return loaded, found.cpu() if matcher.device.type == "mps" else found


def store(task: Task, measured: MeasuredTile | None) -> None:
    with failing_by_name(task):
        task.store(measured)


@contextmanager
def failing_by_name(task: Task) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise failure(task, error) from error


def failure(task: Task, error: Exception) -> UserError:
    cause: Message | str = f"{type(error).__name__}: {error}".partition("\n")[0] + "."
    code = "tile_failed"
    if isinstance(error, UserError):
        code, cause = error.code, error.message
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        code = "disk_full"
        cause = Message("The disk of {folder} is full. Free some space.", folder=task.path.parent)
    return UserError(
        code,
        "{task} failed. {cause} The same command goes on from the finished tiles.",
        task=task.name,
        cause=cause,
    )
