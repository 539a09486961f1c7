"""What the reader of each kind of reference file provides."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ....protocol.references import ReferenceSource
from ...core.grid import Bounds
from ..headings import COORDINATES, key

# x, y and z in the file's own units, and those of ATTRIBUTES that it has, and in a short
# list or point layer each point's "name".
Columns = dict[str, np.ndarray]
ATTRIBUTES = ("classification", "return_number", "number_of_returns", "withheld")

MOST_NAMED = 20_000  # points, as a header estimates them; more are a cloud, and have no names
VEGETATED = " (VVA)"  # ends the name of a check point that another of its cells marks so

_NAME_SPELLINGS = (
    "name pointname ptname label pointid ptid pointnumber pointno point pt id gcp checkpoint "
    "station punktname punktnummer punktnr punkt nummer nr number no"
)
SPELLINGS = {
    **{axis: tuple(spellings.split()) for axis, spellings in COORDINATES.items()},
    "classification": ("classification", "classifica", "class"),
    "return_number": ("returnnumber", "returnnumb"),  # a shapefile cuts names to ten letters
    "number_of_returns": ("numberofreturns", "numberofre"),
    "withheld": ("withheld",),
}


@dataclass(frozen=True)
class Header:
    crs: str
    point_count: int  # an estimate will do: it paces the progress bar
    any_point: tuple[float, float] | None  # a real (x, y), to hold against the CRS
    metres_per_z: float | None = None  # where the file states it apart from its CRS


class Reader(Protocol):
    source: ReferenceSource
    header: Header

    def chunks(self, bounds: Bounds, size: int) -> Iterator[Columns]:
        """At least the points within `bounds` of the file's CRS, about `size` at a time."""


def find_columns(names: list[str]) -> dict[str, int]:
    """Where the coordinates and attributes are among a table's columns."""
    keys = [key(name) for name in names]
    found = {
        role: [keys.index(spelling) for spelling in spellings if spelling in keys]
        for role, spellings in SPELLINGS.items()
    }
    return {role: places[0] for role, places in found.items() if places}


def find_name_column(names: list[str]) -> int | None:
    keys = [key(name) for name in names]
    return next((keys.index(each) for each in _NAME_SPELLINGS.split() if each in keys), None)


def point_name(name: str, cells: Iterable[object]) -> str:
    is_vegetated = any(str(cell).upper() == "VVA" for cell in cells if cell != name)
    return name + VEGETATED * is_vegetated
