"""Points as text: XYZ tiles, surveyors' lists and lists of ground control."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from ....protocol.messages import UserError
from ....protocol.references import ReferenceSource
from ...core.grid import Bounds
from ..headings import key, metres_per, unit_of
from ..numerals import is_number
from ..table_crs import table_crs
from ..tables import Row, Table, cell_at, open_table
from .reader import (
    ATTRIBUTES,
    MOST_NAMED,
    SPELLINGS,
    Columns,
    Header,
    find_columns,
    find_name_column,
    point_name,
)

Layout = dict[str, int]  # the index of each column, by what it holds

_LINES_AT_ONCE = 200_000  # as Python objects they are large
_BYTES_PER_LINE = 30
_SAMPLE_ROWS = 50
_LARGEST_FIRST_ID = 10_000  # no map coordinate counts up from less
_MANY_TIMES_NEARER = 5
_IMAGE_NAME = re.compile(r".+\.(jpe?g|tiff?|png|dng)", re.IGNORECASE)
_XYZ, _ID_XYZ, _ID_YXZ = (
    dict(zip("xyz", order, strict=True)) for order in ((0, 1, 2), (1, 2, 3), (2, 1, 3))
)


class TextReader:
    def __init__(self, source: ReferenceSource) -> None:
        self.source = source
        path = Path(source.path)
        self._table = table = open_table(path, [name for axis in "xyz" for name in SPELLINGS[axis]])
        self._sample = list(islice(table.rows(), _SAMPLE_ROWS))
        self._layouts = _possible_layouts(table, self._sample)
        x, y = self._places(self._layouts[0])[0].tolist()
        x_heading, z_heading = (cell_at(table.header, self._layouts[0][axis]) for axis in "xz")
        self.header = Header(
            table_crs(table, key(x_heading)),
            path.stat().st_size // _BYTES_PER_LINE,
            (x, y),
            metres_per(unit_of(z_heading)),
        )

    def chunks(self, bounds: Bounds, size: int) -> Iterator[Columns]:
        layout = self._layout_near(bounds)
        chunks = self._table.numbers(list(layout.values()), min(size, _LINES_AT_ONCE))
        if self.header.point_count > MOST_NAMED:
            yield from (dict(zip(layout, values.T, strict=True)) for values in chunks)
            return
        values = np.concatenate(list(chunks))
        name_column = find_name_column(self._table.header)
        if name_column is None and min(layout.values()) > 0:
            name_column = 0
        rows = np.arange(len(values))
        for column, cell in enumerate(self._sample[0][1]):
            # Ground control has a row for each image that shows a point, and its name after that.
            if column > max(layout.values()) and _IMAGE_NAME.fullmatch(cell):
                rows = np.sort(np.unique(values, axis=0, return_index=True)[1])
                name_column = column + 1
        cells = [cells for _, cells in self._table.rows()]
        names = [
            (name_column is not None and cell_at(cells[row], name_column)) or str(number)
            for number, row in enumerate(rows, 1)
        ]
        names = list(map(point_name, names, (cells[row] for row in rows)))
        yield dict(zip(layout, values[rows].T, strict=True)) | {"name": np.array(names)}

    def _layout_near(self, bounds: Bounds) -> Layout:
        """The likeliest layout, unless another puts the points many times nearer to `bounds`."""
        corners = np.transpose(bounds.corners())
        distances = [
            np.linalg.norm(self._places(layout)[:, None] - corners, axis=-1).mean()
            for layout in self._layouts
        ]
        nearest = int(np.argmin(distances))
        is_clear = distances[nearest] * _MANY_TIMES_NEARER < distances[0]
        return self._layouts[nearest if is_clear else 0]

    def _places(self, layout: Layout) -> np.ndarray:
        return np.array(
            [
                [self._table.number(cell_at(cells, layout[axis]), line) for axis in "xy"]
                for line, cells in self._sample
            ]
        )


def _possible_layouts(table: Table, sample: list[Row]) -> list[Layout]:
    """The likeliest first. After an id, surveyors put the northing first as often as not."""
    named = find_columns(table.header)
    if {"x", "y", "z"} <= named.keys():
        # A "class" of words, such as NVA, is no LiDAR class.
        return [
            {
                role: column
                for role, column in named.items()
                if role not in ATTRIBUTES
                or any(is_number(cell_at(cells, column)) for _, cells in sample)
            }
        ]
    first, second, fourth = ([cell_at(cells, at) for _, cells in sample] for at in (0, 1, 3))
    has_names = 2 * sum(map(is_number, first)) <= len(first)
    if table.width - has_names < 3 or (table.header and table.width > 3):
        raise UserError(
            "bad_columns",
            "Cannot tell which columns of {file} are x, y and z. Name them so in its first line.",
            file=table.source,
        )
    if not any(map(is_number, fourth)):
        return [_XYZ]
    if not all(map(is_number, first)):
        return [_ID_XYZ, _ID_YXZ]
    if all(map(str.isdecimal, first)):
        counts_up = all(int(one) < int(other) for one, other in pairwise(first))
        if (counts_up and int(first[0]) < _LARGEST_FIRST_ID) or not all(map(str.isdecimal, second)):
            return [_ID_XYZ, _ID_YXZ, _XYZ]
    return [_XYZ, _ID_XYZ, _ID_YXZ]
