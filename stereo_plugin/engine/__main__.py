"""The engine as QGIS's child: `python -m stereo_plugin.engine COMMAND`.

It reads the job's JSON from the first line of standard input and writes one event per line.
The caller keeps standard input open: closing it, or dying, cancels the job. It answers
`CloseFiles` with one byte there.
"""

import _thread
import json
import os
import signal
import sys
import threading
import time

from ..protocol.events import CloseFiles, Event, Failure, encode
from ..protocol.jobs import JOBS
from .dispatch import carry_out
from .formats.open_files import caller

_answers = threading.Semaphore(0)


def main() -> int:
    # Libraries print too, so events get standard output to themselves.
    events = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)

    def report(event: Event) -> None:
        print(encode(event), file=events, flush=True)
        if isinstance(event, CloseFiles):
            _answers.acquire(timeout=event.PATIENCE_SECONDS)

    caller.set(report)
    values = json.loads(sys.stdin.readline())
    # On Windows, libraries hang as they load while a thread is reading descriptor 0.
    threading.Thread(target=_cancel_when_closed, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    outcome = carry_out(JOBS[sys.argv[1]], values, report)
    report(outcome)
    return int(isinstance(outcome, Failure))


def _cancel_when_closed(descriptor: int) -> None:
    while os.read(descriptor, 1):
        _answers.release()
    if sys.platform == "win32":
        _thread.interrupt_main(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)
    _answers.release()
    time.sleep(5)
    os._exit(1)  # a caller that has died cannot end a job that is stuck


if __name__ == "__main__":
    sys.exit(main())
