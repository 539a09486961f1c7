"""How a job declares its options, once, for the command line, Processing and the dock."""

from __future__ import annotations

import json
import math
from dataclasses import MISSING, asdict, dataclass, field, fields
from enum import Enum, auto
from typing import Any, ClassVar, TypeVar

from .messages import Message, UserError

J = TypeVar("J", bound="Job")
S = TypeVar("S")


class Kind(Enum):
    """What a value is. Files are strings, because a GDAL source need not be a path."""

    RASTER = auto()
    REFERENCE = auto()  # point cloud, folder of tiles, XYZ text, point layer or raster DSM
    CAMERAS = auto()  # orientation file or point layer
    POLYGONS = auto()
    MODEL = auto()  # the name of a shipped model, or a file
    FILE = auto()
    FOLDER = auto()
    RASTER_OUTPUT = auto()
    VECTOR_OUTPUT = auto()
    FILE_OUTPUT = auto()
    FOLDER_OUTPUT = auto()
    CRS = auto()
    TEXT = auto()
    CHOICE = auto()
    FLAG = auto()
    INTEGER = auto()
    NUMBER = auto()


@dataclass(frozen=True)
class Option:
    kind: Kind
    label: str
    help: str
    positional: bool = False
    short: str | None = None
    parts: tuple[str, ...] = ()  # one value is a tuple of these, as in ("MIN", "MAX")
    many: bool = False  # a tuple of values: repeat the flag, or list the positionals
    choices: tuple[str, ...] = ()
    minimum: float = -math.inf
    maximum: float = math.inf
    unit: str = ""  # that the panel shows after a number
    suffix: str | None = None  # of an output file, without the dot
    any_format: bool = False  # a raster output is otherwise a GeoTIFF
    advanced: bool = False


def option(kind: Kind, label: str, help: str, default: Any = MISSING, **details: Any) -> Any:
    """A job's field. `label` and `help` are literals, so that they can be translated."""
    metadata = {"option": Option(kind, label, help, **details)}
    if default is not MISSING:
        return field(default=default, metadata=metadata)

    # Python 3.9 has no `kw_only`. With a factory, a required field may follow an optional one.
    def refuse() -> None:
        raise TypeError(f"The option '{label}' is required")

    return field(default_factory=refuse, metadata=metadata)


@dataclass(frozen=True)
class Job:
    """One command with its settings. `engine.commands.<command>.run` carries it out."""

    command: ClassVar[str]
    title: ClassVar[str]
    description: ClassVar[str]

    def __post_init__(self) -> None:
        for name, declared, _ in self.options():
            for value in _leaves(getattr(self, name)):
                _check(declared, value)

    @classmethod
    def options(cls) -> list[tuple[str, Option, Any]]:
        """Each option's name, declaration and default (`dataclasses.MISSING` if required)."""
        return [(each.name, each.metadata["option"], each.default) for each in fields(cls)]

    @classmethod
    def from_values(cls: type[J], values: dict[str, Any]) -> J:
        return cls(**{name: _frozen(value) for name, value in values.items()})

    def unpack(self, settings: type[S]) -> S:
        """A stage's own settings: a dataclass whose fields are named like this job's options."""
        names = (each.name for each in fields(settings))  # type: ignore[arg-type]
        return settings(**{name: getattr(self, name) for name in names})

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [] if value is None else [value]


def _check(declared: Option, value: Any) -> None:
    if declared.kind is Kind.CHOICE and value not in declared.choices:
        raise UserError(
            "bad_option",
            "{option} cannot be '{value}'. Choose one of: {choices}.",
            option=Message(declared.label),
            value=value,
            choices=", ".join(declared.choices),
        )
    is_geotiff = declared.kind is Kind.RASTER_OUTPUT and not declared.any_format
    if is_geotiff and not str(value).lower().endswith((".tif", ".tiff")):
        raise UserError(
            "bad_format",
            "{file} will be a GeoTIFF, so it must end in .tif. Rename it, and export it if you "
            "need another format.",
            file=value,
        )
    if declared.kind in (Kind.INTEGER, Kind.NUMBER) and not (
        math.isfinite(value) and declared.minimum <= value <= declared.maximum
    ):
        raise UserError(
            "bad_option",
            "{option} cannot be {value}. Give a number from {minimum:g} to {maximum:g}.",
            option=Message(declared.label),
            value=value,
            minimum=declared.minimum,
            maximum=declared.maximum,
        )
