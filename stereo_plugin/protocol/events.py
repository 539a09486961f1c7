"""What a running job tells its caller, one line of JSON each."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any, ClassVar, Union, get_args

from .messages import Message


@dataclass(frozen=True)
class Progress:
    stage: Message
    done: float
    total: float


@dataclass(frozen=True)
class Note:
    message: Message
    warning: bool = False


@dataclass(frozen=True)
class DeviceUsed:
    device: str
    kernels: str


@dataclass(frozen=True)
class CurvePoint:
    """One point of a curve that is drawn while the job runs."""

    curve: str
    x: float
    y: float


@dataclass(frozen=True)
class CloseFiles:
    """Asks the caller to close files that the job must replace. The job waits for the answer."""

    PATIENCE_SECONDS: ClassVar[float] = 10
    files: list[str]


@dataclass(frozen=True)
class ReopenFiles:
    """The closed files may be opened again, whether or not they were replaced."""


@dataclass(frozen=True)
class Result:
    """The end of a job: `values` for programs, `summary` for people."""

    values: dict[str, Any] = field(default_factory=dict)
    summary: list[Message] = field(default_factory=list)


@dataclass(frozen=True)
class Failure:
    code: str
    message: Message


Event = Union[Progress, Note, DeviceUsed, CurvePoint, CloseFiles, ReopenFiles, Result, Failure]
Report = Callable[[Event], None]

_TYPES = {kind.__name__: kind for kind in (*get_args(Event), Message)}


def ignore(event: Event) -> None:
    """The `Report` of a caller that wants no events."""


def plain(value: Any) -> Any:
    """What `json` should write for a path, a message or a numpy value."""
    if isinstance(value, PathLike):
        return fspath(value)
    return str(value) if isinstance(value, Message) else value.tolist()


def encode(event: Event) -> str:
    def tagged(value: Any) -> Any:
        name = type(value).__name__
        return {"@": name, **vars(value)} if name in _TYPES else plain(value)

    return json.dumps(event, default=tagged)


def decode(line: str) -> Event:
    def rebuilt(fields: dict[str, Any]) -> Any:
        if "@" not in fields:
            return fields
        kind = _TYPES[fields.pop("@")]
        if kind is Message:
            return Message(fields["template"], **fields["values"])
        return kind(**fields)

    return json.loads(line, object_hook=rebuilt)
