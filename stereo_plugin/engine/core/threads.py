"""numpy and GDAL let go of Python's lock, so threads are enough to use every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

USEFUL_CORES = min(os.cpu_count() or 1, 8)


def wait_without_spinning() -> None:
    """Idle OpenMP threads sleep, and leave their cores to QGIS or to a second job.

    Call it before torch or numba is imported.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def in_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """As `map`. Unlike an executor's, it takes only a few items ahead, which bounds memory."""
    with ThreadPoolExecutor(USEFUL_CORES) as pool:
        for future in ahead((pool.submit(work, item) for item in items), USEFUL_CORES):
            yield future.result()


def ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """The same items, each given out once `count` more have been made."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting
