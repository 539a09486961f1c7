"""Text for the analyst, kept apart from its values until it has been translated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any


@dataclass(frozen=True, init=False)
class Message:
    """A `str.format` template and its values: text, numbers, paths or other messages.

    The template is always a literal, because translation files are extracted from the source.
    """

    template: str
    values: dict[str, Any]

    def __init__(self, template: str, /, **values: Any) -> None:
        plain = {name: fspath(v) if isinstance(v, PathLike) else v for name, v in values.items()}
        object.__setattr__(self, "template", template)
        object.__setattr__(self, "values", plain)

    def text(self, translate: Callable[[str], str] = str) -> str:
        values = {
            name: value.text(translate) if isinstance(value, Message) else value
            for name, value in self.values.items()
        }
        return translate(self.template).format(**values)

    def __str__(self) -> str:
        return self.text()


class UserError(Exception):
    """A fault that the analyst can mend. Its one line names the file, the value and the remedy."""

    def __init__(self, code: str, template: str, /, **values: Any) -> None:
        super().__init__(code, template)  # pickle rebuilds it from these, on a cluster
        self.code = code
        self.message = Message(template, **values)

    def __str__(self) -> str:
        return " ".join(str(self.message).splitlines())  # a value from a file may hold line breaks
