"""Delimited text as people deliver it: any separator, titles above the header, gaps and notes."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from os import PathLike, fspath
from pathlib import Path
from statistics import mode

import numpy as np

from ...protocol.messages import UserError
from .numerals import Numerals, is_number

Row = tuple[int, list[str]]  # the line's number, and its cells

MAX_LINE_LENGTH = 20_000
_SAMPLE_LINES = 200
_DELIMITERS = (";", "\t", "|", ",", None)  # None is any run of blanks; the first wins a tie
_COMMENT = ("#", "//")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+(?:\s[(\[][^\s()\[\]]*[)\]](?!\S))?)""")
_UNIT = re.compile(
    r"[(\[]([^()\[\]]*)[)\]]$"
    r"|[\s_/](m|ft|mm|um|μm|microns?|px|pixels?|deg|degrees?|gon|rad|radians?)$"
)


def key(heading: str) -> str:
    """A column's name without its case, punctuation and unit."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", heading.strip().casefold()))


def unit_of(heading: str) -> str:
    """The unit in a name such as `Omega [gon]` or `focal_px`, in lower case."""
    found = _UNIT.search(heading.strip().casefold())
    return (found[1] or found[2] or "").strip() if found else ""


@dataclass(frozen=True)
class Table:
    source: str
    header: list[str]  # empty if there is none
    width: int  # how many cells most rows have
    delimiter: str | None = ","
    numerals: Numerals = field(default_factory=Numerals)
    preamble: list[str] = field(default_factory=list)  # the lines above the first row

    def rows(self) -> Iterator[Row]:
        return self._parsed(islice(_lines(self.source), len(self.preamble), None))

    def number(self, cell: str, line: int) -> float:
        value = self.numerals.parse(cell)
        if value is not None:
            return value
        place = {"file": self.source, "line": line, "value": cell[:40]}
        if is_number(cell):
            raise UserError(
                "bad_number",
                "{file}, line {line}: '{value}' can be read in two ways, or is not written like "
                "the other numbers. Use decimal points throughout, and no thousands separators.",
                **place,
            )
        raise UserError(
            "bad_number",
            "{file}, line {line}: '{value}' stands where a number belongs. Mend that line.",
            **place,
        )

    def numbers(self, columns: Sequence[int], chunk_rows: int = 200_000) -> Iterator[np.ndarray]:
        """Float64 (row, column) arrays of a table of any length."""
        lines = islice(_lines(self.source), len(self.preamble), None)
        while chunk := list(islice(lines, chunk_rows)):
            values = self._clean_numbers([text for _, text in chunk], columns)
            if values is None:
                careful = [
                    [self.number(cell_at(cells, column), line) for column in columns]
                    for line, cells in self._parsed(iter(chunk))
                ]
                values = np.array(careful, np.float64).reshape(-1, len(columns))
            yield values

    def _clean_numbers(self, lines: list[str], columns: Sequence[int]) -> np.ndarray | None:
        """The fast way, for lines that hold no surprise."""
        if self.numerals.grouped or not any(lines):
            return None
        if self.numerals.decimal == ",":
            if self.delimiter == "," or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        if any(line.startswith(_COMMENT) for line in lines):
            return None
        try:
            values = np.loadtxt(
                lines, delimiter=self.delimiter, usecols=columns, ndmin=2, quotechar='"'
            )
        except ValueError:
            return None
        return values if np.isfinite(values).all() else None

    def _parsed(self, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
        for line, text in lines:
            cells = _split(text, self.delimiter)
            if not text.startswith(_COMMENT) and any(map(is_number, cells)):
                yield line, cells


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def open_table(path: str | PathLike[str], known: Collection[str] = ("x", "y", "z")) -> Table:
    """Work out the layout from the first lines. `known` holds the `key`s that mark the header."""
    source = fspath(path)
    lines = [text for _, text in islice(_lines(source), _SAMPLE_LINES)]
    splits = {
        delimiter: [[] if text.startswith(_COMMENT) else _split(text, delimiter) for text in lines]
        for delimiter in _DELIMITERS
    }
    delimiter = max(splits, key=lambda each: sum(map(_count_numbers, splits[each])))
    rows = splits[delimiter]
    counts = [_count_numbers(cells) for cells in rows]
    if not any(counts):
        raise UserError(
            "no_table", "{file} holds no rows of numbers. Choose another file.", file=source
        )
    # Ties go to the fuller rows: a title may hold a number too.
    usual = mode(sorted(filter(None, counts), reverse=True))
    start = next(at for at, count in enumerate(counts) if count >= min(usual, max(3, usual - 2)))
    width = mode(len(cells) for cells, count in zip(rows, counts, strict=True) if count == usual)

    header, header_at = _named_header(lines[:start], delimiter, known)
    if header:
        start = next(at for at in range(header_at + 1, start + 1) if counts[at])
    else:
        above = [cells for cells in rows[:start] if any(cells)]
        header = above[-1] if above and len(above[-1]) == width and all(above[-1][1:]) else []
    numerals = Numerals.of(cell for cells in rows[start:] for cell in cells)
    return Table(source, header, width, delimiter, numerals, lines[:start])


def _named_header(
    lines: list[str], delimiter: str | None, known: Collection[str]
) -> tuple[list[str], int]:
    """The line with the most known names. It may be a comment, with a separator of its own."""
    best: tuple[list[str], int] = [], -1
    most = 1
    for at, text in reversed(list(enumerate(lines))):
        bare = text.lstrip("#/ ") if text.startswith(_COMMENT) else text
        for separator in (delimiter, *_DELIMITERS):
            cells = _split(bare, separator)
            count = sum(key(cell) in known for cell in cells)
            if count > most:
                best, most = (cells, at), count
            if count > 1:
                break
    return best


def _count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def _split(text: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return ["".join(parts) for parts in _WORD.findall(text)]
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip().strip("'") for cell in cells]


def _lines(source: str) -> Iterator[tuple[int, str]]:
    if not Path(source).is_file():
        raise UserError("missing_file", "{file} does not exist. Check the path.", file=source)
    with Path(source).open(encoding="utf-8-sig", errors="replace") as file:
        for line, text in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
            if "\0" in text or len(text) == MAX_LINE_LENGTH:
                raise UserError(
                    "no_table",
                    "{file} is not a table in UTF-8 text (line {line}). Save it as 'CSV UTF-8'.",
                    file=source,
                    line=line,
                )
            yield line, text.rstrip("\n").strip(" ")
