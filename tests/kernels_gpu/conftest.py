"""Triton decides between compiling and interpreting as it is imported, so this comes first."""

import os

import pytest

os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def backend():
    """The Triton back end on the CPU, where windows too wide for it have no graphs to go to."""
    from triton.runtime import interpreter

    from stereo_plugin.engine.matching.backends.batched_backend import BatchedBackend
    from stereo_plugin.engine.matching.backends.graph_backend import GraphBackend
    from stereo_plugin.engine.matching.backends.triton_backend import TritonBackend

    patch_tensor = interpreter._patch_lang_tensor

    def with_loop_bounds(tensor, *scope):
        """Triton 3.6 takes int() of an array of one, which numpy 2.4 refuses."""
        patch_tensor(tensor, *scope)
        tensor.__index__ = lambda self: self.handle.data.item()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "_patch_lang_tensor", with_loop_bounds)
        patch.setattr(GraphBackend, "messages", BatchedBackend.messages)
        yield TritonBackend(0)
