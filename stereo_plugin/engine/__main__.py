"""The engine as QGIS's child: `python -m stereo_plugin.engine COMMAND`.

It reads the job's JSON from the first line of standard input and writes one event per line.
"""

import json
import os
import sys

from ..protocol.events import Event, Failure, encode
from ..protocol.jobs import JOBS
from .dispatch import carry_out


def main() -> int:
    # Libraries print too, so events get standard output to themselves.
    events = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)

    def report(event: Event) -> None:
        print(encode(event), file=events, flush=True)

    outcome = carry_out(JOBS[sys.argv[1]], json.loads(sys.stdin.readline()), report)
    report(outcome)
    return int(isinstance(outcome, Failure))


if __name__ == "__main__":
    sys.exit(main())
