"""Compiles what `TritonBackend` launches, for one compute capability, and lists it as JSON.

The real wrappers make the calls, so the signatures are those that a GPU would get.
"""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from stereo_plugin.engine.matching.backends.triton_backend import TritonBackend


class Driver:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", int(sys.argv[1]), 32)


compiled = {}
run = triton.JITFunction.run


def compile_only(kernel, *arguments, warmup, **options):
    binary = run(kernel, *arguments, warmup=True, **options)
    compiled[binary.hash] = binary


def launch_all(shape, count, features):
    backend, offset = TritonBackend(0), torch.zeros(shape, dtype=torch.int32)
    volume, planes = torch.zeros(*shape, count), torch.zeros(shape[0], 3, *shape[1:])
    scores = backend.correlate(features, offset, count)
    if scores.requires_grad:
        scores.sum().backward()
    backend.costs(volume, *(plane.clone() for plane in planes.unbind(1)))
    backend.peaks(volume, volume, offset)
    for vertical in (False, True):
        backend.sweep(volume.requires_grad_(), offset, planes, vertical).sum().backward()


triton.runtime.driver.set_active(Driver())
triton.JITFunction.run = compile_only
for count in map(int, sys.argv[2:]):
    for shape in ((2, 1, 19), (4, 16, 32)):
        launch_all(shape, count, torch.zeros(*shape, 16, requires_grad=True))
        launch_all(shape, count, torch.zeros(*shape, 24, dtype=torch.float16))
facts = [
    {"name": each.name, "shared": each.metadata.shared, "ptx": each.asm["ptx"]}
    for each in compiled.values()
    if each.asm["cubin"]
]
print(json.dumps(facts))
