"""Stand-ins for CUDA, on a machine without it."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Graph(TorchDispatchMode):
    """As in CUDA, a capture computes nothing, and a replay uses the very tensors that it saw."""

    def __init__(self):
        super().__init__()
        self.launches = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.is_view:
            return operation(*arguments, **options)
        assert operation._schema.is_mutable, f"{operation} allocates inside a graph"
        self.launches.append((operation, arguments, options))
        return options.get("out", arguments[0])

    def replay(self):
        for operation, arguments, options in self.launches:
            operation(*arguments, **options)


@pytest.fixture
def graphs(monkeypatch):
    """Every graph that has been captured."""
    captured = []

    @contextmanager
    def capture(graph, capture_error_mode):
        captured.append(graph)
        with graph:
            yield

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    return captured
