import os
import subprocess
import sys
from pathlib import Path

import pytest

from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.cameras import ListCameras
from stereo_plugin.runner.child import run_job, run_process
from stereo_plugin.runner.interpreter import Interpreter

JOB = ListCameras(cameras="none.csv")


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


def test_a_child_that_ignores_cancel_is_killed_with_its_own_children(qtbot):
    script = "trap '' TERM; sleep 600 & echo $$ $!; wait"
    lines = []
    status, _ = run_process(["sh", "-c", script], dict(os.environ), lines.append, lambda: lines)
    assert status is None
    qtbot.waitUntil(lambda: not any(map(is_running, lines[0].split())))


def test_a_child_that_floods_its_error_output_does_not_block():
    script = "import sys; sys.stderr.write('x' * 10**6); print(input()[::-1])"
    lines = []
    status, errors = run_process([sys.executable, "-c", script], {}, lines.append, bool, "Süd")
    assert (status, len(errors), lines) == (0, 10**6, ["düS\n"])


def test_the_engine_ends_when_its_caller_dies(tmp_path):
    command = [sys.executable, Path(__file__).with_name("stuck_engine.py"), tmp_path / "log"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "cameras"], **pipes) as engine:
        print(JOB.to_json(), file=engine.stdin, flush=True)
        engine.stdout.readline()
        engine.stdin.close()  # which is all that a child sees of its parent's death
        assert "cancelled" in engine.stdout.read()


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        (None, "does not start"),
        ("echo Welcome; echo \"No module named 'torch'\" >&2; exit 1", "No module named 'torch'"),
    ],
)
def test_a_broken_python_is_explained(qapp, tmp_path, script, advice):
    python = tmp_path / "python"
    if script:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
    assert advice in str(run_job(Interpreter(python, {}), JOB, ignore, bool).message)


@pytest.mark.parametrize(
    ("status", "errors", "advice"),
    [
        (0xC0000139, "", "does not fit (status 0xC0000139)"),
        (0xC0000135, "A warning.", "does not fit (status 0xC0000135)"),
        (0xC0000005, "A warning.", "crashed with status 0xC0000005"),
        (0x80000100, "", "crashed with status 0x80000100"),
        (0xC0000017, "", "lack of memory"),
        (-9, "A warning.", "lack of memory"),
        (-11, "", "crashed with status -11"),
    ],
)
def test_only_a_lack_of_memory_is_blamed_on_memory(qapp, monkeypatch, status, errors, advice):
    monkeypatch.setattr("stereo_plugin.runner.child.run_process", lambda *_: (status, errors))
    message = str(run_job(Interpreter(Path("python"), {}), JOB, ignore, bool).message)
    assert advice in message and ("memory" in message) == ("memory" in advice)
