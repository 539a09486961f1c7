"""Runs the same tasks on a Dask cluster whose workers share this machine's files."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import torch

from ...protocol.events import Event, Report
from ...protocol.messages import UserError
from ..core.calls import Calls
from ..matching.matcher import Matcher
from ..matching.memory import forget_shapes
from ..matching.model_file import checksum, model_path
from .tasks import Task
from .workers import Workers, compute, failure, load, store

_WAIT_SECONDS = 60  # for a cluster that has no workers
_QUEUED_PER_THREAD = 3

_matching = threading.Lock()  # one tile at a time in a worker: the matcher takes all of its cores


class Cluster(Workers):
    def __init__(self, model: str, device: str, report: Report, address: str) -> None:
        super().__init__(model, device, report)
        self._address = address
        try:
            from distributed import Client
        except ImportError as error:
            raise UserError(
                "no_dask", "A cluster needs Dask. Install the package 'distributed'."
            ) from error
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise self._unreachable() from error

    @cached_property
    def weights(self) -> str:
        return self._model[2]

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @cached_property
    def _model(self) -> tuple[str, str, str]:
        """Its name, device and checksum, once a worker has loaded it."""
        name, device, report = self._settings
        is_file = model_path(name) == Path(name)
        weights = checksum(self.stored_model.model)
        model = str(Path(name).absolute()) if is_file else name, device, weights
        (events,) = self.call([partial(_load_model, model)])
        for event in events:
            report(event)
        return model

    def call(self, calls: Calls) -> Iterable[Any]:
        return self._results((call, None) for call in calls)

    def run(self, tasks: Iterable[Task]) -> Iterator[None]:
        return self._results((partial(_work, task, self._model), task) for task in tasks)

    def close(self) -> None:
        self._client.close()

    def _results(self, calls: Iterable[tuple[Callable[[], Any], Task | None]]) -> Iterator[Any]:
        """In order. Only a few calls are sent ahead, so that memory stays bounded."""
        pending: deque[tuple[Any, Task | None]] = deque()
        for call, task in calls:
            pending.append((self._client.submit(_call, _Opaque(call), pure=False), task))
            while len(pending) > _QUEUED_PER_THREAD * max(self._threads(), 1):
                yield self._result(*pending.popleft())
        while pending:
            yield self._result(*pending.popleft())

    def _result(self, future: Any, task: Task | None) -> Any:
        last_alive = time.monotonic()
        while not future.done():
            if self._threads():
                last_alive = time.monotonic()
            elif time.monotonic() - last_alive > _WAIT_SECONDS:
                raise self._unreachable()
            with suppress(Exception):  # whether it failed or is only slow shows below
                future.exception(timeout=2)
        try:
            return future.result()
        except UserError:
            raise
        except Exception as error:
            if task:
                raise failure(task, error) from error
            raise UserError(
                "cluster",
                "A worker at {address} failed ({cause}). Check that each has Stereo DSM, and "
                "sees the same files.",
                address=self._address,
                cause=f"{type(error).__name__}: {error}".partition("\n")[0],
            ) from error

    def _threads(self) -> int:
        if self._client.status != "running":
            raise self._unreachable()
        return sum(self._client.nthreads().values())

    def _unreachable(self) -> UserError:
        return UserError(
            "cluster",
            "No Dask scheduler with workers answers at {address}. Start them, and give the same "
            "command again.",
            address=self._address,
        )


class _Opaque:
    """Keeps Dask from taking a task's data classes apart in search of its own futures."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call


def _call(wrapped: _Opaque) -> Any:
    return wrapped.call()


@lru_cache(maxsize=1)
def _matcher(model: str, device: str, weights: str) -> tuple[Matcher, list[Event]]:
    forget_shapes()
    events: list[Event] = []
    matcher = Matcher.load(model, device, events.append)
    if checksum(matcher.model) != weights:
        raise UserError(
            "cluster",
            "A worker has another model {model} than this machine. Give all the same files.",
            model=model,
        )
    return matcher, events


def _load_model(model: tuple[str, str, str]) -> list[Event]:
    with _matching:
        return _matcher(*model)[1]


def _work(task: Task, model: tuple[str, str, str]) -> None:
    loaded = load(task)
    with _matching:
        measured = compute(task, loaded, _matcher(*model)[0])
    store(task, measured)
