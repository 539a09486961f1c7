"""Many independent calls, made here or on a cluster, with progress."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ...protocol.events import Progress, Report
from ...protocol.messages import Message
from .threads import in_threads

Key = TypeVar("Key")
Value = TypeVar("Value")
Calls = Sequence[Callable[[], Any]]


def call_here(calls: Calls) -> Iterable[Any]:
    return in_threads(lambda call: call(), calls)


@dataclass(frozen=True)
class Caller:
    report: Report
    call: Callable[[Calls], Iterable[Any]] = call_here  # yields the results in order

    def each(self, stage: Message, calls: Mapping[Key, Callable[[], Value]]) -> dict[Key, Value]:
        results = {}
        for key, result in zip(calls, self.call(list(calls.values())), strict=True):
            results[key] = result
            if len(calls) > 1:
                self.report(Progress(stage, len(results), len(calls)))
        return results
