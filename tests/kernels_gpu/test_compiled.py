"""Every Triton kernel, compiled to machine code with no GPU present."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from stereo_plugin.engine.matching.self_check import _COUNTS

_SHARED_BYTES = 48 * 1024  # what every card gives a block


@pytest.mark.parametrize("capability", [80, 90])
def test_each_kernel_compiles_once_per_window_size_whatever_the_tile(capability, tmp_path):
    script = Path(__file__).with_name("compile_kernels.py")
    command = [sys.executable, script, str(capability), *map(str, _COUNTS), "8", "40", "512"]
    # Without the guard on open files, which Triton for Linux rightly ignores.
    settings = {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path), "PYTHONPATH": ""}
    binaries = json.loads(subprocess.check_output(command, env=os.environ | settings))

    # So the self-check has also tried every variant that a run can launch.
    per_size = dict.fromkeys(["add_messages", "add_gradients", "peaks"], len(_COUNTS))
    variants = {"correlate": 2, "correlate_gradient": 1, "costs": 1, **per_size}
    assert Counter(each["name"] for each in binaries) == variants
    for binary in binaries:
        assert f".target sm_{capability}" in binary["ptx"]
        assert binary["shared"] <= _SHARED_BYTES
        assert ".f64" not in binary["ptx"]
