"""`stuck_engine.py LOG COMMAND`: the engine, with a workflow that never ends by itself."""

import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

from stereo_plugin.engine.__main__ import main
from stereo_plugin.protocol.events import DeviceUsed, Progress
from stereo_plugin.protocol.messages import Message

log = Path(sys.argv.pop(1))


def run(job, report):
    if job.command != "check":  # which the dock runs by itself
        report(DeviceUsed("cpu", "numba"))
        report(Progress(Message("Matching"), 1, 4))
        log.with_suffix(".part").write_text(json.dumps([os.getpid(), asdict(job)]))
        log.with_suffix(".part").rename(log)
    time.sleep(600)


sys.modules[f"stereo_plugin.engine.commands.{sys.argv[1]}"] = SimpleNamespace(run=run)
sys.exit(main())
