"""What each column of an orientation or camera table holds."""

from dataclasses import dataclass
from itertools import islice
from statistics import mode

from ....protocol.messages import UserError
from ..headings import COORDINATES, key, unit_of
from ..numerals import is_number
from ..tables import Table

# By role, the headings that mean it; where a table has several, the earliest counts.
_SPELLINGS = {
    "name": "filename imagename imagefile photoname file image raster photo label name photoid "
    "imageid frame framename frameid img bild bildname dateiname bildnummer nom cliche path id",
    "x": f"geometryx xest perspectivex {COORDINATES['x']}",
    "y": f"geometryy yest perspectivey {COORDINATES['y']}",
    "z": f"zest perspectivez {COORDINATES['z']} geometryz",
    "omega": "omegaest omega om o w ω",
    "phi": "phiest phi ph p φ",
    "kappa": "kappaest kappa kap ka k κ",
    "yaw": "yawest yaw",
    "pitch": "pitchest pitch",
    "roll": "rollest roll",
    "camera": "cameraid camera cameraname kamera",
    "focal": "focal focallength focallen f brennweite focale",
    "pixel_size": "pixelsize pixelpitch",
    "cx": "cx principalx ppx",
    "cy": "cy principaly ppy",
    "image_width": "imagewidth ncolumns ncols",
    "image_height": "imageheight nrows",
    **{name: name for name in ("k1", "k2", "p1", "p2", "k3")},
    **{name: key(name) for name in ("pixel_aspect", "col_offset", "row_offset", "fitted_to")},
    "earth_curvature": "earthcurvature",
}
_ROLE_OF = {
    spelling: (role, rank)
    for role, spellings in _SPELLINGS.items()
    for rank, spelling in enumerate(spellings.split())
}
ROLES = tuple(_SPELLINGS)
KNOWN_HEADINGS = frozenset(_ROLE_OF)
POSITION, ANGLES = ("x", "y", "z"), ("omega", "phi", "kappa")
NAVIGATION = ("yaw", "pitch", "roll")
OFFSET = ("col_offset", "row_offset")
SKIP = "-"
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Column:
    index: int
    heading: str  # as `key` gives it
    unit: str


def map_columns(table: Table, stated: str | None = None) -> dict[str, Column]:
    """By role: from the analyst's list, else the header, else the customary order."""
    names = [name.strip() for name in stated.split(",")] if stated else table.header
    names = names or _customary(table)
    if {"width", "height"} <= set(map(key, names)):  # the image's, then, and not the camera's
        names = [f"image_{n}" if key(n) in ("width", "height") else n for n in names]
    columns: dict[str, Column] = {}
    for index, name in sorted(enumerate(names), key=lambda each: _rank(each[1])):
        if key(name) not in _ROLE_OF:
            if stated and name not in (SKIP, ""):
                raise UserError(
                    "bad_option",
                    "Columns: '{name}' is unknown. Use {roles}, or - for a column to skip.",
                    name=name,
                    roles=", ".join(ROLES),
                )
            continue
        role = _ROLE_OF[key(name)][0]
        heading = table.header[index] if index < len(table.header) else name
        if role not in columns:
            columns[role] = Column(index, key(heading), unit_of(name) or unit_of(heading))
        elif key(names[columns[role].index]) == key(name):
            raise UserError(
                "bad_columns",
                "{file} has two columns for '{role}'. Say which is which with --columns.",
                file=table.source,
                role=role,
            )
    return columns


def angle_roles(columns: dict[str, Column]) -> tuple[str, str, str]:
    """Omega, phi and kappa, unless the table has only yaw, pitch and roll."""
    is_navigation = columns.keys() >= set(NAVIGATION) and not columns.keys() >= set(ANGLES)
    return NAVIGATION if is_navigation else ANGLES


def require(table: Table, columns: dict[str, Column], roles: tuple[str, ...]) -> None:
    if missing := [role for role in roles if role not in columns]:
        raise UserError(
            "bad_columns",
            "{file} has no column known as {roles}. If it holds these, say what its columns are, "
            "as in --columns name,x,y,z,omega,phi,kappa. If not, export a table that does.",
            file=table.source,
            roles=", ".join(missing),
        )


def _rank(name: str) -> int:
    return _ROLE_OF.get(key(name), ("", 0))[1]


def _customary(table: Table) -> list[str]:
    """The roles of a table without a header: a name with three or six numbers, else none."""
    rows = [cells for _, cells in islice(table.rows(), _SAMPLE_ROWS)]
    kinds = ["".join("n" if is_number(cell) else "t" for cell in row[1:] if cell) for row in rows]
    numeric = mode(kinds or [""])
    orders = {
        "nnn": POSITION,
        "nnnnnn": POSITION + ANGLES,
        "nnnnnnt": (*POSITION, *ANGLES, "camera"),
    }
    return ["name", *orders[numeric]] if numeric in orders else []
