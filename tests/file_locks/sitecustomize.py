"""Gives Linux Windows's rule: a file that is open cannot be removed, renamed or replaced.

`tests/conftest.py` loads this, and puts its folder on the PYTHONPATH of every child process.
The product gets a PermissionError when its own process or the test's process holds the file.
The first is a fault even where the error is swallowed, so it is also logged, and fails the test.
"""

# ruff: noqa: PTH115, PTH118, PTH123

import os
import sys
from contextlib import suppress

LOG, TEST_PROCESS = "STEREO_DSM_TEST_LOCK_LOG", "STEREO_DSM_TEST_PROCESS"
_HANDLES = "stereo_plugin.engine.formats.handles"


def open_files(process):
    """The files that a process has open, or mapped into its memory."""
    paths = set()
    with suppress(OSError):  # the process may have ended
        for descriptor in os.scandir(f"/proc/{process}/fd"):
            with suppress(OSError):
                paths.add(os.readlink(descriptor))
        with open(f"/proc/{process}/maps", errors="surrogateescape") as maps:
            paths.update(line[line.find("/") : -1] for line in maps)
    return paths


def _callers():
    frame = sys._getframe(2)
    while frame:
        yield frame.f_globals.get("__name__", "")
        frame = frame.f_back


def _refuse_if_open(path, folder_descriptor, callers):
    folder, name = os.path.split(os.fsdecode(path))
    if folder_descriptor not in (-1, None):
        folder = os.path.join(f"/proc/self/fd/{folder_descriptor}", folder)
    path = os.path.join(os.path.realpath(folder), name)
    for process in dict.fromkeys([str(os.getpid()), os.environ[TEST_PROCESS]]):
        if any(f"{each}/".startswith(f"{path}/") for each in open_files(process)):
            if process == str(os.getpid()):
                with open(os.environ[LOG], "a", encoding="utf-8") as log:
                    print(path, "in", *dict.fromkeys(callers[:8]), file=log)
            raise PermissionError(13, "The file is open in a process", path)


def _audit(event, arguments):
    if event not in ("os.remove", "os.rename", "subprocess.Popen"):
        return
    callers = list(_callers())
    if event == "subprocess.Popen" or not any(c.startswith("stereo_plugin") for c in callers):
        # A test may move what it has read, or hand it to a child. No job is running then.
        if _HANDLES in sys.modules and not any(".engine." in each for each in callers):
            sys.modules[_HANDLES].close_rasters()
    elif not any(each.startswith("filelock") for each in callers):  # it has code for each system
        count = len(arguments) // 2
        for path, folder_descriptor in zip(arguments[:count], arguments[count:], strict=True):
            _refuse_if_open(path, folder_descriptor, callers)


if LOG in os.environ:
    sys.addaudithook(_audit)
