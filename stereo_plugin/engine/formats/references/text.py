"""XYZ text. Its CRS comes from a .prj file beside it."""

from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from ....protocol.messages import UserError
from ....protocol.references import ReferenceSource
from ...core.grid import Bounds
from ..crs import METRES_PER, sidecar_crs
from ..numerals import is_number
from ..tables import Table, cell_at, open_table, unit_of
from .reader import SPELLINGS, Columns, Header, find_columns

_LINES_AT_ONCE = 200_000  # as Python objects they are large
_BYTES_PER_LINE = 30


class TextReader:
    def __init__(self, source: ReferenceSource) -> None:
        self.source = source
        path = Path(source.path)
        self._table = table = open_table(path, [name for axis in "xyz" for name in SPELLINGS[axis]])
        self._columns = _columns_of(table)
        line, cells = next(table.rows())
        x, y = (table.number(cell_at(cells, self._columns[axis]), line) for axis in "xy")
        unit = METRES_PER.get(unit_of(cell_at(table.header, self._columns["z"])))
        self.header = Header(
            sidecar_crs(path), path.stat().st_size // _BYTES_PER_LINE, (x, y), unit
        )

    def chunks(self, bounds: Bounds, size: int) -> Iterator[Columns]:
        for values in self._table.numbers(list(self._columns.values()), min(size, _LINES_AT_ONCE)):
            yield dict(zip(self._columns, values.T, strict=True))


def _columns_of(table: Table) -> dict[str, int]:
    named = find_columns(table.header)
    if {"x", "y", "z"} <= named.keys():
        return named
    first = int(table.width > 3 and _starts_with_ids(table))
    if table.width < 3 or (table.header and table.width > 3):
        raise UserError(
            "bad_columns",
            "Cannot tell which columns of {file} are x, y and z. Name them so in its first line.",
            file=table.source,
        )
    return {"x": first, "y": first + 1, "z": first + 2}


def _starts_with_ids(table: Table) -> bool:
    """Names, or numbers that count up from a small one, as no map coordinate does."""
    cells = [cells[0] for _, cells in islice(table.rows(), 50)]
    if not all(map(is_number, cells)):
        return True
    if not all(cell.isdecimal() for cell in cells):
        return False
    return int(cells[0]) < 10_000 and all(int(a) < int(b) for a, b in pairwise(cells))
