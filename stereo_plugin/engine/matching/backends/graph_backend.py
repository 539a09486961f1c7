"""The batched back end on CUDA, with the sweeps' many small launches replayed from graphs.

A graph holds a few steps for a rounded number of chains, not a whole tile, so that a
handful of graphs serves tiles of every shape.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .batched_backend import BatchedBackend
from .chains import StepBuffer

_MOST_GRAPHS = 64


class _Recording(NamedTuple):
    buffer: StepBuffer
    graph: torch.cuda.CUDAGraph


class GraphBackend(BatchedBackend):
    name = "torch-graph"

    def __init__(self, cache_bytes: int, precision: torch.dtype = torch.float32) -> None:
        super().__init__(precision)
        self._cache_bytes = cache_bytes
        self._recordings: dict[tuple[int, int], _Recording] = {}  # the latest used is last

    def messages(self, costs: Tensor, offset: Tensor, penalties: Tensor) -> Tensor:
        size = _rounded_up(costs.shape[1]), costs.shape[2]
        recording = self._recordings.pop(size, None) or _record(StepBuffer(*size, costs.device))
        self._recordings[size] = recording
        messages = recording.buffer.messages(costs, offset, penalties, recording.graph.replay)
        while len(self._recordings) > _MOST_GRAPHS or self._held_bytes() > self._cache_bytes:
            del self._recordings[next(iter(self._recordings))]
        return messages

    def release(self) -> None:
        self._recordings.clear()

    def _held_bytes(self) -> int:
        return sum(each.buffer.bytes for each in self._recordings.values())


def _record(buffer: StepBuffer) -> _Recording:
    buffer.advance()  # CUDA loads a kernel at its first launch, which a capture must not be
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.stream(torch.cuda.current_stream()),  # which a failed capture does not restore
        # Other threads go on fetching finished tiles from the device.
        torch.cuda.graph(graph, capture_error_mode="thread_local"),
    ):
        buffer.advance()
    return _Recording(buffer, graph)


def _rounded_up(chains: int) -> int:
    """To one of four sizes in each octave."""
    granule = 1 << max(chains.bit_length() - 3, 0)
    return -(-chains // granule) * granule
