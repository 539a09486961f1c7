"""Drives the real QGIS program under Xvfb, for screenshots and timings.

A tour is a generator function of `(iface, plugin, folder)` that runs inside QGIS. It yields what
to wait for: seconds, or a condition.
"""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from .qgis_environment import PLUGIN, ROOT, environment, qgis_command

_PATIENCE_SECONDS = 600


def run_in_qgis(tour: str, *arguments: str, settings: str = "") -> int:
    """`tour` is `module:function`; `settings` are extra lines for the profile's ini file."""
    module, function = tour.split(":")
    with tempfile.TemporaryDirectory() as temporary:
        code = Path(temporary, "tour.py")
        code.write_text(
            f"import sys\nsys.path.append({str(ROOT)!r})\n"
            f"from scripts.driver import play\nfrom {module} import {function}\n"
            f"timer = play({function}, {temporary!r}, *{arguments!r})\n"
        )
        command = qgis_command(Path(temporary), "--code", str(code))
        with Path(temporary, "profiles/default/QGIS/QGIS3.ini").open("a") as ini:
            ini.write(settings)
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24 -dpi 96"]
        variables = environment() | {"QT_QPA_PLATFORM": "xcb"}
        return subprocess.run([*screen, *command], env=variables, check=False).returncode


def play(tour: Callable[..., Iterator], folder: str, *arguments: str) -> object:
    from qgis.PyQt.QtCore import QTimer
    from qgis.utils import iface, plugins, unloadPlugin

    def leave(status: int) -> None:
        timer.stop()
        unloadPlugin(PLUGIN)
        sys.__stdout__.flush()
        os._exit(status)  # or QGIS would ask about the unsaved project

    def fail(*error: object) -> None:
        traceback.print_exception(*error, file=sys.__stderr__)
        leave(1)

    def advance() -> None:
        nonlocal awaited, since
        waited = time.monotonic() - since
        if waited > _PATIENCE_SECONDS:
            raise TimeoutError(f"The tour is stuck at line {steps.gi_frame.f_lineno}.")
        if awaited() if callable(awaited) else waited >= awaited:
            awaited, since = next(steps, None), time.monotonic()
            if awaited is None:
                leave(0)

    sys.stdout, sys.excepthook = sys.__stdout__, fail
    steps = tour(iface, plugins[PLUGIN], Path(folder), *arguments)
    awaited, since = 0.5, time.monotonic()
    timer = QTimer(interval=50, timeout=advance)
    timer.start()
    return timer
