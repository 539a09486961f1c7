"""The engine's libraries, read from the one list in `resources/requirements.txt`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .paths import bundled

FILE = bundled("resources", "requirements.txt")

_LINE = re.compile(r"^(\w[\w-]*)(?:\[\w+\])?([^;\n]*)(;?)", re.MULTILINE)
_MODULE_NAMES = {"pyyaml": "yaml"}


@dataclass(frozen=True)
class Library:
    name: str  # as pip knows it
    versions: str  # such as ">=2.5", or empty
    is_optional: bool  # some machines have no build of it

    @property
    def module(self) -> str:
        return _MODULE_NAMES.get(self.name, self.name.replace("-", "_"))


def libraries() -> list[Library]:
    lines = _LINE.findall(FILE.read_text("utf-8"))
    return [Library(name, versions.strip(), bool(marker)) for name, versions, marker in lines]
