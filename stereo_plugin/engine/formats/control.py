"""Ground control with its marks in the images, as OpenDroneMap's `gcp_list.txt` holds it.

The first line is a CRS. Each other line is `x y z column row image [name]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike

from ...protocol.messages import UserError
from .cameras.names import NameIndex
from .crs import has_map_coordinates, metres_per_height_unit, transform_xy
from .images import Image
from .table_crs import table_crs
from .tables import Table, cell_at, open_table

Position = tuple[float, float, float]

_IMAGE, _NAME = 5, 6  # columns
_MOST_MARKS = 100_000


@dataclass(frozen=True)
class ControlPoint:
    name: str
    position: Position  # x and y in the control's CRS, z in metres
    marks: dict[int, tuple[float, float]]  # (col, row) by the index of the image


@dataclass(frozen=True)
class Control:
    source: str
    crs: str
    points: tuple[ControlPoint, ...]

    def place_of(self, name: str) -> list[float]:
        """That point's longitude and latitude in WGS 84."""
        x, y, _ = next(point.position for point in self.points if point.name == name)
        return [round(float(each), 8) for each in transform_xy(self.crs, "EPSG:4326", x, y)]


def read_control(path: str | PathLike[str], images: Sequence[Image]) -> Control:
    """Marks in other images are passed over. A point without a name gets its number in the file."""
    table = open_table(path)
    rows = list(islice(table.rows(), _MOST_MARKS + 1))
    if len(rows) > _MOST_MARKS:
        raise UserError(
            "too_large",
            "{file} has more than {most} rows. Choose a list of ground control with its marks.",
            file=table.source,
            most=_MOST_MARKS,
        )
    image_of = _images_of_rows(table, [cell_at(cells, _IMAGE) for _, cells in rows], images)
    crs, points, names = _stated_crs(table), dict[Position, ControlPoint](), set[str]()
    for at, (line, cells) in enumerate(rows):
        x, y, z, col, row = (table.number(cell_at(cells, column), line) for column in range(5))
        position = x, y, z * metres_per_height_unit(crs)
        if position not in points:
            name = cell_at(cells, _NAME) or str(len(points) + 1)
            _require_new(name, names, table, line)
            names.add(name)
            points[position] = ControlPoint(name, position, {})
        if at in image_of:
            _require_inside(col, row, images[image_of[at]], table, line)
            points[position].marks[image_of[at]] = col, row
    return Control(table.source, crs, tuple(points.values()))


def _stated_crs(table: Table) -> str:
    crs = table_crs(table, "")
    if not crs or not has_map_coordinates(crs):
        raise UserError(
            "bad_control",
            "{file} does not start with a projected or geographic CRS. Add a first line such as "
            "EPSG:25832.",
            file=table.source,
        )
    return crs


def _images_of_rows(table: Table, names: list[str], images: Sequence[Image]) -> dict[int, int]:
    index, image_of = NameIndex(names), dict[int, int]()
    for at, image in enumerate(images):
        for row in index.rows_for(image.source):
            if image_of.setdefault(row, at) != at:
                raise UserError(
                    "bad_control",
                    "'{name}' in {file} fits two images. Rename one, or write its folder too.",
                    name=names[row],
                    file=table.source,
                )
    if not image_of:
        raise UserError(
            "bad_control",
            "{file} marks no point in these images. Each of its rows must hold x, y, z, column, "
            "row and an image's name, such as {image}.",
            file=table.source,
            image=images[0].name,
        )
    return image_of


def _require_new(name: str, names: set[str], table: Table, line: int) -> None:
    if name in names:
        raise UserError(
            "bad_control",
            "{file}, line {line}: the point '{name}' has other coordinates above. Mend them, or "
            "give each point a name of its own.",
            file=table.source,
            line=line,
            name=name,
        )


def _require_inside(col: float, row: float, image: Image, table: Table, line: int) -> None:
    if not (-1 <= col <= image.width and -1 <= row <= image.height):
        raise UserError(
            "bad_control",
            "{file}, line {line}: the mark lies outside {image}, which has {width} x {height} "
            "pixels. If the images were resized, scale the marks with them.",
            file=table.source,
            line=line,
            image=image.name,
            width=image.width,
            height=image.height,
        )
