"""Numbers as spreadsheets write them: decimal points or commas, with or without thousands marks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

_SPACERS = "'\u2019 \u00a0\u202f"


def _pattern(decimal: str, thousands: str = "") -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{thousands}])\d{{3}}(?:\1\d{{3}})*" if thousands else r"\d+"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[-+\u2212]?{digits}(?:[eE][-+]?\d+)?", re.ASCII)


_PLAIN = {mark: _pattern(mark) for mark in ".,"}
_GROUPED = {".": _pattern(".", "," + _SPACERS), ",": _pattern(",", "." + _SPACERS)}


def _fits(cell: str, decimal: str) -> bool:
    return bool(_PLAIN[decimal].fullmatch(cell) or _GROUPED[decimal].fullmatch(cell))


def is_number(cell: str) -> bool:
    return _fits(cell, ".") or _fits(cell, ",")


@dataclass(frozen=True)
class Numerals:
    """How one file writes numbers. 1,234 is read only if other cells settle what it means."""

    decimal: str = "."
    grouped: bool = False

    @classmethod
    def of(cls, cells: Iterable[str]) -> Numerals:
        cells = list(cells)
        points = [cell for cell in cells if _fits(cell, ".") and not _fits(cell, ",")]
        commas = [cell for cell in cells if _fits(cell, ",") and not _fits(cell, ".")]
        decimal, witnesses = (",", commas) if len(commas) > len(points) else (".", points)
        return cls(decimal, any(not _PLAIN[decimal].fullmatch(cell) for cell in witnesses))

    def parse(self, cell: str) -> float | None:
        is_grouped = self.grouped and _GROUPED[self.decimal].fullmatch(cell)
        if not (is_grouped or _PLAIN[self.decimal].fullmatch(cell)):
            return None
        bare = re.sub(rf"[^-+\deE{self.decimal}]", "", cell.replace("\u2212", "-"))
        value = float(bare.replace(",", "."))
        return value if math.isfinite(value) else None
