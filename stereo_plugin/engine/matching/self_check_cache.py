"""Caches which self-checks a GPU has passed, until it or the libraries change."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import torch
from filelock import FileLock

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from ..core.cache_folder import cache_folder

_PASSED, _STARTED = b"passed", b"started"


class SelfCheckCache:
    """A failed trial runs again next time, since its cause may have gone.

    One that crashed the process or the device runs again only if `afresh`.
    """

    def __init__(self, device: torch.device, identity: str, report: Report, afresh: bool) -> None:
        self._device, self._report, self._afresh = device, report, afresh
        # With this package's source in the name, the files need no version of their own.
        sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
        digest = hashlib.sha256(b"".join([identity.encode(), *sources])).hexdigest()
        self._folder = cache_folder("self-check") / digest[:16]

    def fault(self, name: str, trial: Callable[[], None]) -> Message | None:
        """Why the trial fails; None if it passes."""
        path, state = self._folder / name, b""
        with ExitStack() as held:
            with suppress(OSError):  # where nothing can be stored, every run checks
                self._folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(self._folder / "lock"))
                state = b"" if self._afresh else path.read_bytes()
            if state == _STARTED:
                return Message("it crashed before; checking the engine tries it again")
            return None if state == _PASSED else self._run(trial, path)

    def _run(self, trial: Callable[[], None], path: Path) -> Message | None:
        self._report(Progress(Message("Checking the GPU"), 0, 1))
        if not self._responds():
            return Message("the device does not respond")
        _store(path, _STARTED)
        state = b""
        try:
            trial()
            state = _PASSED
            return None
        except Exception as error:  # compilers and drivers raise anything
            state = b"" if self._responds() else _STARTED
            cause = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
            return Message("{cause}", cause=cause)
        finally:
            _store(path, state)

    def _responds(self) -> bool:
        """After a bad memory access, CUDA refuses all work until the process ends."""
        try:
            return bool(torch.ones(2, device=self._device).sum() == 2)
        except RuntimeError:
            return False


def _store(path: Path, state: bytes) -> None:
    with suppress(OSError):
        path.write_bytes(state)
