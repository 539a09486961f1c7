"""Delimited text as people deliver it: any separator, titles above the header, gaps and notes."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from os import PathLike, fspath
from statistics import mode

import numpy as np

from ...protocol.messages import UserError
from .headings import is_unit, key, unit_of
from .numerals import Numerals, is_number
from .text_files import open_text

Row = tuple[int, list[str]]  # the line's number, and its cells

MAX_LINE_LENGTH = 20_000
_SAMPLE_LINES = 200
_FEWEST_KNOWN_HEADINGS = 2
_COORDINATES = 3  # the numbers that make a line a row
_DELIMITERS = (";", "\t", "|", ",", None)  # None is any run of blanks; the first wins a tie
_COMMENT = re.compile(r"//|#(?![A-Z/0]+[!?]|N/A)")  # a spreadsheet's #DIV/0! is a bad number
_SUMMARY = re.compile(r'"?(totals?|sum|summe|gesamt|mean|average|mittelwert):?"?[\s,;|]', re.I)
_SUMMARY_LINES = 10  # at the end of a table
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+(?:\s[(\[][^\s()\[\]]*[)\]](?!\S))?)""")
# A PROJ string, WKT, a code or OpenDroneMap's name of a UTM zone.
CRS_LINE = re.compile(
    r"\+proj=.*|\b[A-Z_]{4,}(?:CS|CRS)\[.*|^EPSG:[\d+]+\W*$|^WGS84 UTM \d+ ?[NS]", re.IGNORECASE
)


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
        """Parses plain lines quickly; None if they need parsing cell by cell."""
        if self.numerals.grouped or not any(lines):
            return None
        if self.numerals.decimal == ",":
            if self.delimiter == "," or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        has_summary = any(map(_SUMMARY.match, lines[-_SUMMARY_LINES:]))
        if has_summary or any(line.startswith(("#", "//")) for line in lines):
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
            cells = _cells(text, self.delimiter)
            if any(map(is_number, cells)):
                yield line, cells


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def open_table(path: str | PathLike[str], known: Collection[str] = ("x", "y", "z")) -> Table:
    """Work out the layout from the first lines. `known` holds the `key`s that mark the header."""
    source = fspath(path)
    lines = [text for _, text in islice(_lines(source), _SAMPLE_LINES)]
    splits = {delimiter: [_cells(text, delimiter) for text in lines] for delimiter in _DELIMITERS}
    delimiter = _likeliest(splits)
    rows = splits[delimiter]
    counts = [_count_numbers(cells) for cells in rows]
    if not any(counts):
        raise UserError(
            "no_table", "{file} holds no rows of numbers. Choose another file.", file=source
        )
    # Ties go to the fuller rows: a title may hold a number too.
    usual = mode(sorted(filter(None, counts), reverse=True))
    start = next(
        at for at, count in enumerate(counts) if count >= min(usual, max(_COORDINATES, usual - 2))
    )
    width = mode(len(cells) for cells, count in zip(rows, counts, strict=True) if count == usual)
    while start and len(rows[start - 1]) == width and counts[start - 1] == usual - 1 > 1:
        start -= 1  # a row with one bad number, which must not pass for a title

    header, header_at = _named_header(lines[:start], delimiter, width, known)
    if header:
        start = next(at for at in range(header_at + 1, start + 1) if counts[at])
        header = _with_units(header, rows[header_at + 1 : start])
    else:
        above = [cells for cells in rows[:start] if any(cells)]
        header = above[-1] if above and len(above[-1]) == width and all(above[-1][1:]) else []
    numerals = Numerals.of(cell for cells in rows[start:] for cell in cells)
    return Table(source, header, width, delimiter, numerals, lines[:start])


def _likeliest(splits: dict[str | None, list[list[str]]]) -> str | None:
    """The separator that gives the most numbers. Blanks also split names such as "Photo 01", so
    they yield to another that gives as many rows."""
    by_numbers = sorted(splits, key=lambda each: -sum(map(_count_numbers, splits[each])))
    best, second = by_numbers[:2]
    rows, others = (
        [cells for cells in splits[each] if _count_numbers(cells) >= _COORDINATES]
        for each in (best, second)
    )
    is_as_good = 2 * len(others) > len(rows) and not any(map(_is_unsplit, others[-1]))
    return second if best is None and is_as_good else best


def _is_unsplit(cell: str) -> bool:
    """Whether a decimal number is left in one cell with what stands before it."""
    return bool(re.search(r"\s[-+]?\d+[.,]\d+$", cell)) and not is_number(cell)


def _named_header(
    lines: list[str], delimiter: str | None, width: int, known: Collection[str]
) -> tuple[list[str], int]:
    """The line with the most known names, and its index. It may be a comment, and have a
    separator of its own: best one that gives as many cells as the rows have."""
    candidates = []
    for at, text in enumerate(lines):
        if CRS_LINE.search(text):
            continue
        bare = text.lstrip("#/ ") if _COMMENT.match(text) else text
        splits = [_split(bare, separator) for separator in (delimiter, *_DELIMITERS)]
        counted = [(sum(key(cell) in known for cell in cells), cells) for cells in splits]
        named = [(count, cells) for count, cells in counted if count >= _FEWEST_KNOWN_HEADINGS]
        if named:
            count, cells = min(named, key=lambda each: abs(len(each[1]) - width))
            candidates.append((count, at, cells))
    _, at, cells = max(candidates, default=(0, -1, []))
    return cells, at


def _with_units(header: list[str], below: list[list[str]]) -> list[str]:
    """Adds the units from a row of them to the headings above."""
    for cells in below:
        if any(map(is_unit, cells)) and len(cells) == len(header):
            return [
                f"{heading} ({cell.strip('()[]')})" if cell and not unit_of(heading) else heading
                for heading, cell in zip(header, cells, strict=True)
            ]
    return header


def _cells(text: str, delimiter: str | None) -> list[str]:
    """No cells for a comment, a row of totals, or a CRS or a count on a line of its own."""
    is_count = text.strip(";\t|, ").isdecimal()
    if is_count or _COMMENT.match(text) or CRS_LINE.match(text) or _SUMMARY.match(text):
        return []
    return _split(text, delimiter)


def _count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def _split(text: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return ["".join(parts) for parts in _WORD.findall(text)]
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip().strip("'") for cell in cells]


def _lines(source: str) -> Iterator[tuple[int, str]]:
    with open_text(source) as file:
        for line, text in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
            if "\0" in text or len(text) == MAX_LINE_LENGTH:
                raise UserError(
                    "no_table",
                    "{file} is not a table in text (line {line}). Export it as CSV.",
                    file=source,
                    line=line,
                )
            yield line, text.rstrip("\n").strip(" ")
