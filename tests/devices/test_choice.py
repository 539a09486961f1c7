"""Which device and kernels are chosen, on a make-believe CUDA machine with scripted trials."""

import sys
from types import SimpleNamespace

import pytest
import torch

from stereo_plugin.engine.commands import doctor
from stereo_plugin.engine.matching import devices, self_check_cache
from stereo_plugin.engine.matching.self_check import Disagreement
from stereo_plugin.engine.matching.self_check_cache import SelfCheckCache
from stereo_plugin.protocol.events import DeviceUsed, Note, ignore
from stereo_plugin.protocol.jobs.doctor import Doctor
from stereo_plugin.protocol.messages import UserError


class Machine:
    def __init__(self):
        self.name, self.capability, self.alive = "RTX", (8, 6), True
        self.faults, self.trials = {}, []

    def trial(self, backend, device):
        name = "half" if backend.precision == torch.float16 else backend.name
        self.trials.append(name)
        if fault := self.faults.get(name):
            self.alive = "illegal" not in str(fault)
            raise fault

    def start(self, device="auto", afresh=False):
        """The device, kernels and precision that a new process gets, and its warnings."""
        self.alive, self.trials, events = True, [], []
        chosen, backend = devices.choose_device(device, events.append, afresh)
        assert events[-1] == DeviceUsed(devices.describe(chosen), backend.name)
        self.warnings = [str(each.message) for each in events if isinstance(each, Note)]
        return chosen.type, backend.name, getattr(backend, "precision", None) == torch.float16


@pytest.fixture
def machine(monkeypatch, tmp_path):
    machine = Machine()
    for owner, name, value in [
        (self_check_cache, "cache_folder", lambda subject: tmp_path / "cache" / subject),
        (torch.cuda, "is_available", lambda: True),
        (torch.cuda, "get_device_name", lambda device: machine.name),
        (torch.cuda, "get_device_capability", lambda device: machine.capability),
        (torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**32)),
        (devices, "find_spec", lambda name: None),
        (devices, "check_kernels", lambda backend, device: None),
        (devices, "check_model", machine.trial),
        (SelfCheckCache, "_responds", lambda self: machine.alive),
    ]:
        monkeypatch.setattr(owner, name, value)
    return machine


def test_a_pass_is_remembered_until_the_card_or_a_library_changes(machine, monkeypatch):
    assert machine.start() == ("cuda", "torch-graph", True)
    assert machine.trials == ["torch-graph", "half"]
    assert machine.start() == ("cuda", "torch-graph", True)
    assert machine.trials == machine.warnings == []
    for change in ((machine, "name", "Other"), (torch, "__version__", "9")):
        monkeypatch.setattr(*change)
        machine.start()
        assert machine.trials


def test_a_triton_that_cannot_load_gives_way_with_a_warning(machine, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "stereo_plugin.engine.matching.backends.triton_backend", None)
    assert machine.start() == ("cuda", "torch-graph", True)
    assert "'triton' failed on cuda (RTX) (ModuleNotFoundError" in machine.warnings[0]
    machine.capability = 7, 5
    assert machine.start() == ("cuda", "torch-graph", False)
    assert machine.warnings == []


def test_each_failure_is_told_in_every_run_until_it_is_mended(machine):
    machine.faults = {"torch-graph": Disagreement("row sweep"), "half": Disagreement("0%")}
    for _ in range(2):
        assert machine.start() == ("cuda", "torch", False)
        assert len(machine.warnings) == 2
    machine.faults = {}
    assert machine.start() == ("cuda", "torch-graph", True)


def test_a_gpu_that_fails_everything_is_left_by_auto_and_refused_by_name(machine):
    machine.faults = dict.fromkeys(["torch-graph", "torch"], RuntimeError("no kernel image"))
    assert machine.start() == ("cpu", "numba", False)
    assert "no kernel image" in machine.warnings[-1]
    with pytest.raises(UserError, match="failed its self-check"):
        machine.start("cuda")


def test_a_trial_that_kills_the_device_costs_one_run_and_is_then_avoided(machine):
    machine.faults = {"torch-graph": RuntimeError("an illegal memory access")}
    assert machine.start()[0] == "cpu"
    assert machine.start() == ("cuda", "torch", True)
    assert "crashed before" in machine.warnings[0]
    machine.faults = {}
    assert machine.start(afresh=True) == machine.start() == ("cuda", "torch-graph", True)


def test_cancelling_a_trial_is_not_cached(machine):
    machine.faults = {"torch-graph": KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        machine.start()
    machine.faults = {}
    assert machine.start() == ("cuda", "torch-graph", True)


def test_without_a_place_to_remember_every_run_checks(machine, tmp_path):
    (tmp_path / "cache").write_text("a file")
    for _ in range(2):
        assert machine.start() == ("cuda", "torch-graph", True)
        assert machine.trials


def test_an_absent_device_is_an_error_and_an_unused_driver_a_warning(machine, monkeypatch):
    monkeypatch.setattr(devices, "present_devices", lambda: ["cpu"])
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    with pytest.raises(UserError, match="no cuda device"):
        machine.start("cuda")
    assert machine.start()[0] == "cpu"
    assert "NVIDIA driver" in machine.warnings[0]


def test_apples_gpu_takes_the_torch_back_end(machine, monkeypatch):
    monkeypatch.setattr(devices, "present_devices", lambda: ["mps", "cpu"])
    assert machine.start() == ("mps", "torch", True)


def test_the_doctor_lists_versions_devices_and_what_failed(machine):
    machine.faults = {"torch-graph": Disagreement("row sweep")}
    result = doctor.run(Doctor(), ignore)
    libraries, present, warning, outcome = map(str, result.summary)
    assert f"torch {torch.__version__}" in libraries and "GDAL" in libraries
    assert present == "Devices: cuda (RTX), cpu."
    assert "row sweep" in warning and "with torch kernels" in outcome


@pytest.mark.parametrize("library", ["torch", "numba", "laspy"])
def test_the_doctor_names_a_library_that_does_not_load(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=f"cannot load {library}"):
        doctor.run(Doctor(), ignore)
