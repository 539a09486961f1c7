"""The CRS that comes with a table of cameras or points."""

import re
from pathlib import Path
from typing import Any

from ...protocol.messages import UserError
from .crs import definition, is_geocentric, parse_crs, parse_map_crs
from .tables import CRS_LINE, Table
from .text_files import open_text

_EPSG_CODE = re.compile(r"EPSG:+ ?(\d{4,5}(?:\+\d{4,5})?)", re.IGNORECASE)
_ODM_UTM = re.compile(r"WGS84 UTM (\d+) ?([NS])", re.IGNORECASE)
_IGN_NAME = re.compile(r"PROJECTION\s*:\s*LAMBERT[ _-]?93", re.IGNORECASE)
_MAX_PRJ_LENGTH = 100_000


def table_crs(table: Table, x_heading: str) -> str:
    """From a .prj file, else from the lines above the rows, else WGS 84 for longitudes; or ""."""
    implied = parse_crs("EPSG:4326") if "lon" in x_heading or x_heading == "lng" else ""
    beside = sidecar_crs(Path(table.source.partition("|")[0]))
    return beside or _crs_above(table.preamble) or implied


def sidecar_crs(path: Path) -> str:
    """Of the .prj file beside `path`; "" if there is none."""
    for sidecar in (path.with_suffix(".prj"), path.with_suffix(".PRJ"), Path(f"{path}.prj")):
        if not sidecar.is_file():
            continue
        with open_text(sidecar) as file:
            text = file.read(_MAX_PRJ_LENGTH)
        if text.lstrip().startswith("$PROJECT"):  # Inpho's projects have the same suffix
            continue
        if crs := known_crs(text):
            return crs
        raise UserError(
            "bad_crs", "{file} holds no known CRS. Mend it, or remove it.", file=sidecar
        )
    return ""


def known_crs(text: str) -> str:
    """The WKT of a CRS that a file states; "" for a local or unknown one."""
    if utm := _ODM_UTM.match(text):
        text = f"EPSG:{(32600 if utm[2] in 'Nn' else 32700) + int(utm[1])}"
    try:
        found: Any = definition(parse_position_crs(text))
    except UserError:
        return ""
    # Metashape adds a datum shift of zero, behind which the CRS's code would be lost.
    is_padded = found.is_bound and not any(found.coordinate_operation.towgs84 or [1])
    return (found.source_crs if is_padded else found).to_wkt()


def parse_position_crs(text: str) -> str:
    """The WKT of a projected, geographic or geocentric CRS."""
    return parse_crs(text) if is_geocentric(text) else parse_map_crs(text)


def _crs_above(lines: list[str]) -> str:
    for line in lines:
        if (found := CRS_LINE.search(line)) and (crs := known_crs(found[0].strip(',;\t" '))):
            return crs
    text = " ".join(lines)
    codes = set(_EPSG_CODE.findall(text)) or ({"2154"} if _IGN_NAME.search(text) else set())
    return parse_position_crs(f"EPSG:{codes.pop()}") if len(codes) == 1 else ""
