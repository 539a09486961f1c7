"""Tables whose program says elsewhere than in the header what their columns hold."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..headings import key
from ..numerals import is_number
from ..tables import CRS_LINE, Table, cell_at
from .columns import ANGLES, NAVIGATION, POSITION

_SAMPLE_ROWS = 200
_STEEPEST_TILT = 45  # degrees; only a heading is larger


def with_full_header(table: Table) -> Table:
    if not table.header and table.preamble and CRS_LINE.fullmatch(table.preamble[0]):
        return _odm_geo(table)
    if any("record format" in line.casefold() for line in table.preamble):
        return _applanix(table)
    return table


def _odm_geo(table: Table) -> Table:
    """OpenDroneMap's geo.txt: a CRS, then name, x, y, z, three angles, accuracies and extras.

    Its angles are yaw, pitch and roll. Other lists that look the same have omega, phi and kappa,
    and are told by their heading's coming last.
    """
    rows = [cells for _, cells in islice(table.rows(), _SAMPLE_ROWS)]
    if table.width < len(POSITION + ANGLES) + 1 or not all(map(is_number, rows[0][1:7])):
        return table
    first, last = (
        max(abs(table.numerals.parse(cell_at(cells, at)) or 0) for cells in rows) for at in (4, 6)
    )
    is_geo = "geo" in Path(table.source).stem.casefold()
    has_yaw = first > last if max(first, last) > _STEEPEST_TILT else is_geo
    header = ["name", *POSITION, *(NAVIGATION if has_yaw else ANGLES)]
    if table.width == len(header) + 1 and not is_number(rows[0][-1]):
        header.append("camera")
    return replace(table, header=header + [""] * (table.width - len(header)))


def _applanix(table: Table) -> Table:
    """The units stand in a sentence under the header, and the ID may be left out of the rows."""
    text, header = " ".join(table.preamble), table.header
    if [key(each) for each in header[:2]] == ["id", "event"] and table.width == len(header) - 1:
        header = ["ID", *header[2:]]
    units = re.search(r"position in ([^,]+), orientation in (\w+)", text, re.IGNORECASE)
    if units:
        header = [f"{h} ({units[1]})" if key(h).endswith("height") else h for h in header]
        header = [f"{h} ({units[2]})" if key(h) in ANGLES else h for h in header]
    return replace(table, header=header)
