"""numpy and GDAL let go of Python's lock, so threads are enough to use every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WORKERS = min(os.cpu_count() or 1, 8)


def in_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """As `map`. Unlike an executor's, it takes only a few items ahead, which bounds memory."""
    pending: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > _WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
