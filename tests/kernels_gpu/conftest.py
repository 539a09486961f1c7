"""Triton decides between compiling and interpreting as it is imported, so this comes first."""

import os

import pytest

os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def kernels():
    """The Triton form on the CPU, where windows too wide for it have no graphs to go to."""
    from triton.runtime import interpreter

    from stereo_plugin.engine.matching.kernels.batched_form import BatchedKernels
    from stereo_plugin.engine.matching.kernels.graph_form import GraphKernels
    from stereo_plugin.engine.matching.kernels.triton_form import TritonKernels

    patch_tensor = interpreter._patch_lang_tensor

    def with_loop_bounds(tensor, *scope):
        """Triton 3.6 takes int() of an array of one, which numpy 2.4 refuses."""
        patch_tensor(tensor, *scope)
        tensor.__index__ = lambda self: self.handle.data.item()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "_patch_lang_tensor", with_loop_bounds)
        patch.setattr(GraphKernels, "messages", BatchedKernels.messages)
        yield TritonKernels(0)
