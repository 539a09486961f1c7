"""Runs a job as a child process. These calls block, so they belong in a task's thread."""

from __future__ import annotations

import os
import signal
import subprocess  # nosec B404
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import IO, cast

from qgis.core import Qgis, QgsMessageLog

from ..paths import PACKAGE
from ..protocol import events
from ..protocol.events import Failure, Report, Result
from ..protocol.messages import Message
from ..protocol.options import Job
from .interpreter import Interpreter

CANCELLED = Failure("cancelled", Message("Cancelled."))

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.2  # for a cancelled child to remove its unfinished outputs

# Windows reports a crash as an exit status from here up; other systems, as a negative one.
_FIRST_WINDOWS_CRASH = 0x80000000
_OUT_OF_MEMORY = (-9, 0xC0000017, 0xC000012D)  # SIGKILL, NO_MEMORY, COMMITMENT_LIMIT
# A DLL is of the wrong kind, is missing, lacks a function, or fails to start.
_BAD_LIBRARY = (0xC000007B, 0xC0000135, 0xC0000138, 0xC0000139, 0xC0000142, 0xC06D007E, 0xC06D007F)

_stop_requests: set[Event] = set()


def run_job(
    engine: Interpreter, job: Job, report: Report, cancelled: Callable[[], bool]
) -> Result | Failure:
    outcomes: list[Result | Failure] = []

    def hear(line: str) -> str | None:
        try:
            event = events.decode(line)
        except ValueError:  # a Python's start-up banner, or a line cut short by a crash
            return None
        if isinstance(event, (Result, Failure)):
            outcomes.append(event)
        else:
            report(event)
        return "." if isinstance(event, events.CloseFiles) else None

    search_path = [str(PACKAGE.parent), engine.environment.get("PYTHONPATH")]
    environment = engine.environment | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "PYTHONSAFEPATH": "1",  # QGIS's working folder holds data, not modules
    }
    command = [str(engine.executable), "-m", f"{PACKAGE.name}.engine", job.command]
    try:
        status, errors = run_process(command, environment, hear, cancelled, job.to_json())
    except OSError as error:
        advice = Message(
            "The engine's Python {python} does not start: {cause}. Install the engine again, or "
            "choose another Python.",
            python=engine.executable,
            cause=error.strerror,
        )
        return Failure("no_engine", advice)
    if outcomes:
        return outcomes[0]
    return CANCELLED if status is None else _crash(status, errors)


def run_process(
    command: Sequence[str],
    environment: dict[str, str],
    hear: Callable[[str], str | None],
    cancelled: Callable[[], bool],
    first_line: str = "",
) -> tuple[int | None, str]:
    """Passes each line of output to `hear`; returns the exit status and the error output.

    What `hear` returns is written to the child's input.
    The status is None after a cancellation. Closing the child's input asks it to stop, which
    works on every system, and also happens when QGIS itself dies.
    """
    stop = Event()
    lines: SimpleQueue[str] = SimpleQueue()
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        process = subprocess.Popen(  # nosec B603
            command,
            env=environment | {"PYTHONUTF8": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        _stop_requests.add(stop)
        try:
            talk = Thread(target=_talk, args=(process, first_line, lines), daemon=True)
            talk.start()
            while not (stopped := stop.is_set() or cancelled()):
                try:
                    if answer := hear(lines.get(timeout=_POLL_SECONDS)):
                        with suppress(OSError):  # the child has died
                            print(answer, end="", file=process.stdin, flush=True)
                except Empty:
                    if process.poll() is not None:
                        break
        finally:
            _end(process)
            _stop_requests.discard(stop)
        talk.join(_GRACE_SECONDS)
        while not lines.empty():
            hear(lines.get())
        errors.seek(0)
        return None if stopped else process.returncode, errors.read()


def stop_all() -> None:
    """Cancels every child, whoever started it."""
    for stop in list(_stop_requests):
        stop.set()


def _talk(process: subprocess.Popen, first_line: str, lines: SimpleQueue[str]) -> None:
    with suppress(OSError, ValueError):  # the child has died, or has been cancelled
        print(first_line, file=process.stdin, flush=True)
    with cast(IO[str], process.stdout) as output:
        for line in output:
            lines.put(line)


def _end(process: subprocess.Popen) -> None:
    with suppress(OSError):
        cast(IO[str], process.stdin).close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # and whatever it has started
    process.wait()


def _crash(status: int, errors: str) -> Failure:
    QgsMessageLog.logMessage(errors, "Stereo DSM", Qgis.MessageLevel.Warning)
    if status in _OUT_OF_MEMORY:
        advice = Message(
            "The engine was ended by the system (status {status}), most often for lack of memory. "
            "Close other programs and run it again.",
            status=_spelled(status),
        )
    elif status in _BAD_LIBRARY:
        advice = Message(
            "A library of the engine is missing or does not fit (status {status}). Install the "
            "current Microsoft Visual C++ Redistributable, and then the engine again.",
            status=_spelled(status),
        )
    else:
        advice = Message(
            "The engine stopped unexpectedly: {cause}. The details are in the Log Messages panel, "
            "under Stereo DSM.",
            cause=cause_of(status, errors),
        )
    return Failure("crashed", advice)


def cause_of(status: int, errors: str) -> Message | str:
    """Why a child failed. After a crash, its last line of error output is not the cause."""
    last_line = errors.strip().rpartition("\n")[2].removeprefix("ERROR: ").rstrip(".")
    if last_line and 0 <= status < _FIRST_WINDOWS_CRASH:
        return last_line
    return Message("it crashed with status {status}", status=_spelled(status))


def _spelled(status: int) -> str:
    return f"0x{status:X}" if status >= _FIRST_WINDOWS_CRASH else str(status)
