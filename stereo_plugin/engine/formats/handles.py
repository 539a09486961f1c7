"""GDAL datasets that stay open between reads, because each holds its decoded blocks."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_MOST_IDLE = 32

_idle: list[tuple[object, Any]] = []  # keys and datasets, oldest first
_lock = threading.Lock()


@contextmanager
def reused(key: object, open_dataset: Callable[[], Any]) -> Iterator[Any]:
    """An idle dataset with this key, or else a new one. No other thread gets it meanwhile."""
    with _lock:
        places = [place for place, (own, _) in enumerate(_idle) if own == key]
        dataset = _idle.pop(places[-1])[1] if places else None
    if dataset is None:
        dataset = open_dataset()
    try:
        yield dataset
    finally:
        with _lock:
            _idle.append((key, dataset))
        close_rasters(keep=_MOST_IDLE)


def close_rasters(keep: int = 0) -> None:
    """Closes the idle datasets but for the `keep` latest. A later read opens its file again.

    Call it before a raster is removed or renamed: Windows refuses that while the file is open.
    """
    with _lock:
        while len(_idle) > keep:
            _idle.pop(0)[1].Close()
