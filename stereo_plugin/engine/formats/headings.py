"""What the heading of a table's column says: a name, and perhaps a unit."""

import re

from .crs import METRES_PER

# The `key`s that mean each coordinate; where a table has several, the earliest counts.
COORDINATES = {
    "x": "x x0 xo xs easting east e rechtswert ostwert ost xcoord xcoordinate posx xeasting "
    "xlongitude longitude lon long lng",
    "y": "y y0 yo ys northing north n hochwert nordwert nord ycoord ycoordinate posy ynorthing "
    "ylatitude latitude lat",
    "z": "z z0 zo zs orthometricheight orthoheight altitude alt elevation elev height h höhe "
    "hoehe zcoord zcoordinate posz zaltitude ellipsoidheight ellipsoidalheight",
}
_UNIT_WORDS = (
    r"[kcmuμ]?m|met(?:er|re)s?|ft|feet|ftus|usft|microns?|px|pixels?|°|deg|degrees?|gon|rad"
    r"|radians?"
)
_UNIT = re.compile(rf"[(\[]([^()\[\]]*)[)\]]$|[\s_/]({_UNIT_WORDS})$")
_LENGTHS = {
    r"us[ _-]?(?:survey[ _-]?)?(?:ft|feet|foot)|(?:ft|feet|foot)[ _-]?us": METRES_PER["us-ft"],
    r"i?ft|feet|foot": METRES_PER["ft"],
    r"m|met(?:er|re)s?": 1.0,
    r"cm": 0.01,
    r"mm": 0.001,
    r"km": 1000.0,
}


def key(heading: str) -> str:
    """A column's name without its case, punctuation and unit."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", heading.strip().casefold()))


def unit_of(heading: str) -> str:
    """The unit in a name such as `Omega [gon]` or `focal_px`, in lower case."""
    found = _UNIT.search(heading.strip().casefold())
    return (found[1] or found[2] or "").strip() if found else ""


def is_unit(cell: str) -> bool:
    return bool(re.fullmatch(_UNIT_WORDS, cell.casefold().strip("()[]")))


def metres_per(unit: str) -> float | None:
    """Of the unit of length in a text such as "ft NAVD88"; None if it names none."""
    found = (size for words, size in _LENGTHS.items() if re.search(rf"(?i)\b(?:{words})\b", unit))
    return next(found, None)
