"""Orientation and camera tables, Esri's frames and cameras tables among them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ....protocol.messages import UserError
from ..crs import parse_crs
from ..headings import key, metres_per
from ..table_crs import table_crs
from ..tables import Row, Table, cell_at
from .columns import ANGLES, OFFSET, POSITION, Column, angle_roles, map_columns, require
from .lenses import DISTORTION, LENS_ROLES, Length, Lens
from .names import from_text
from .orientation import Angles, Exposure, Orientation
from .sources import LayerTable, all_rows

# "grad" is left out: it is gon in English and degrees in German.
_ANGLE_WORDS = {
    "degrees": r"deg|degr[eé]e?s?|°",
    "gon": r"gons?|grades?|grads|gradians?|neugrad",
    "radians": r"rad|radians?",
}
_MILLIMETRES_PER = {"mm": 1, "um": 1e-3, "μm": 1e-3, "micron": 1e-3, "microns": 1e-3}
_LARGEST_ANGLE = 800  # two turns in gon
_ESRI_DEFAULTS = {
    "angledirection": "-1",
    "polarity": "-1",
    "filmcoordinatesystem": "1",
    "fcs": "1",
    "affinedirection": "1",
}
_ESRI_DISTORTIONS = ("radial", "konrady", "tangential", "radialdistortions")


def read_orientation_table(table: Table, stated_columns: str | None, crs: str) -> Orientation:
    """`crs`, if it is given, replaces the table's own."""
    columns = map_columns(table, stated_columns)
    is_rpc_correction = "x" not in columns and not columns.keys().isdisjoint(OFFSET)
    require(table, columns, ("name", *(OFFSET if is_rpc_correction else POSITION)))
    width = max(table.width, len(table.header)) if stated_columns else len(table.header)
    if stated_columns and table.delimiter is None:
        width = table.width
    entries = [_Entry(table, columns, row) for row in all_rows(table)]

    def exposure(row: int, frames: bool) -> Exposure:
        if frames and not is_rpc_correction:
            require(table, columns, angle_roles(columns))
        return entries[row].exposure(width or table.width, frames)

    return Orientation(
        [from_text(entry.text("name")) for entry in entries],
        exposure,
        crs or entries[0].esri_crs() or _accompanying_crs(table, columns),
        stated_angle_unit(table, columns),
        metres_per(columns["z"].unit) if "z" in columns else None,
        Angles.ON_MAP if angle_roles(columns) == ANGLES else Angles.YAW_PITCH_ROLL,
        "earth_curvature" in columns and bool(entries[0].number("earth_curvature")),
    )


def read_lens_table(table: Table) -> dict[str, Lens]:
    columns = map_columns(table)
    if "focal" not in columns:
        raise UserError(
            "no_interior",
            "{file} has no column of focal lengths. Name it focal_px or focal_mm.",
            file=table.source,
        )
    entries = [_Entry(table, columns, row) for row in all_rows(table)]
    return {
        entry.text("camera") or entry.text("name") or str(entry.row[0]): entry.lens()
        for entry in entries
    }


def stated_angle_unit(table: Table, columns: dict[str, Column]) -> str | None:
    """From the angles' headings, else from the lines above the rows."""
    headings = [columns[role].unit for role in angle_roles(columns) if role in columns]
    return _one_angle_unit(headings) or _one_angle_unit(table.preamble)


def _one_angle_unit(texts: Iterable[str]) -> str | None:
    text = " ".join(texts)
    found = [
        unit
        for unit, words in _ANGLE_WORDS.items()
        if re.search(rf"(?<![^\W_])(?:{words})(?![^\W_])", text, re.IGNORECASE)
    ]
    return found[0] if len(found) == 1 else None


def _accompanying_crs(table: Table, columns: dict[str, Column]) -> str:
    if isinstance(table, LayerTable) and table.crs:
        return table.crs
    return table_crs(table, columns["x"].heading if "x" in columns else "")


@dataclass(frozen=True)
class _Entry:
    table: Table
    columns: dict[str, Column]
    row: Row

    def text(self, role: str) -> str:
        return cell_at(self.row[1], self.columns[role].index) if role in self.columns else ""

    def number(self, role: str) -> float:
        return self.table.number(self.text(role), self.row[0])

    def exposure(self, width: int, frames: bool) -> Exposure:
        line, cells = self.row
        is_shifted = len(cells) != width if self.table.delimiter is None else any(cells[width:])
        if is_shifted:
            raise UserError(
                "bad_columns",
                "{file}, line {line} has {count} values for {width} columns. Put names that hold "
                "the separator in quotes, or say what the columns hold with --columns.",
                file=self.table.source,
                line=line,
                count=len(cells),
                width=width,
            )
        fitted_to = self.text("fitted_to")
        offset = None
        if "x" not in self.columns or any(map(self.text, OFFSET)):
            offset = self.number(OFFSET[0]), self.number(OFFSET[1])
        if "x" not in self.columns:
            return Exposure(None, None, "", Lens(), offset, fitted_to)
        x, y, z = map(self.number, POSITION)
        if not frames:
            if not self.table.header and "kappa" in self.columns:
                self._angles()  # the only check on a guessed order
            return Exposure((x, y, z), None, "", Lens(), offset, fitted_to)
        return Exposure(
            (x, y, z), self._angles(), self.text("camera"), self.lens(), None, fitted_to
        )

    def lens(self) -> Lens:
        self._refuse_other_esri_conventions()
        given = {role: self.number(role) for role in LENS_ROLES if self.text(role)}
        lengths = {
            role: self._length(role, given[role]) for role in ("focal", "cx", "cy") if role in given
        }
        pixel = self._length("pixel_size", given["pixel_size"]) if "pixel_size" in given else None
        has_size = given.get("image_width") and given.get("image_height")
        has_distortion = given.keys() & set(DISTORTION)
        lens = Lens(
            lengths.get("focal"),
            pixel.value if pixel else None,
            lengths.get("cx"),
            lengths.get("cy"),
            aspect=given.get("pixel_aspect"),
            distortion=tuple(given.get(k, 0.0) for k in DISTORTION) if has_distortion else None,
            size=(given["image_width"], given["image_height"]) if has_size else None,
            unsupported=next(
                (name for name in _ESRI_DISTORTIONS if re.search("[1-9]", self._field(name))), None
            ),
        )
        return self._with_esri_affine(lens) if self._field("a1") else lens

    def esri_crs(self) -> str:
        """The SRS field: an EPSG code, or a horizontal and a vertical one joined by ';'."""
        stated = self._field("srs")
        is_code = re.fullmatch(r"\d+(;\d+)?", stated)
        return stated and parse_crs("EPSG:" + stated.replace(";", "+") if is_code else stated)

    def _angles(self) -> tuple[float, float, float]:
        omega, phi, kappa = map(self.number, angle_roles(self.columns))
        if max(abs(omega), abs(phi), abs(kappa)) > _LARGEST_ANGLE:
            raise UserError(
                "bad_columns",
                "{file}, line {line}: omega, phi and kappa are too large to be angles. Say what "
                "the columns hold with --columns.",
                file=self.table.source,
                line=self.row[0],
            )
        return omega, phi, kappa

    def _length(self, role: str, value: float) -> Length:
        column = self.columns[role]
        is_esri = any(key(name) in ("perspectivex", "cameraid") for name in self.table.header)
        is_esri_field = column.heading in ("focallength", "pixelsize", "principalx", "principaly")
        unit = column.unit or ("um" if is_esri and is_esri_field else "")
        if unit in _MILLIMETRES_PER:
            return Length(value * _MILLIMETRES_PER[unit], "mm")
        return Length(value, "px" if unit.startswith(("px", "pix")) else "")

    def _field(self, name: str) -> str:
        """A cell by its heading, for fields that only Esri's tables have."""
        headings = [key(each) for each in self.table.header]
        return cell_at(self.row[1], headings.index(name)) if name in headings else ""

    def _refuse_other_esri_conventions(self) -> None:
        for name, default in _ESRI_DEFAULTS.items():
            if self._field(name).lstrip("+") not in ("", default):
                raise self._unsupported(f"{name} = {self._field(name)[:20]}")

    def _with_esri_affine(self, lens: Lens) -> Lens:
        """A0 to B2 lead from pixels, counted from the image's corner, to microns on the film."""
        a0, a1, a2, b0, b1, b2 = (
            self.table.number(self._field(name) or "0", self.row[0]) / 1000
            for name in ("a0", "a1", "a2", "b0", "b1", "b2")
        )
        if a2 or b1 or a1 <= 0 or b2 >= 0:
            raise self._unsupported("A0 ... B2")
        x, y = (each.value if each else 0 for each in (lens.cx, lens.cy))
        cx, cy = Length((x - a0) / a1 - 0.5, "px"), Length((y - b0) / b2 - 0.5, "px")
        return Lens(pixel_mm=a1, cx=cx, cy=cy, aspect=a1 / -b2).over(lens)

    def _unsupported(self, setting: str) -> UserError:
        return UserError(
            "bad_cameras",
            "{file}, line {line}: {setting} turns or mirrors the image or its angles, which is "
            "not supported. Export the table with Esri's default conventions.",
            file=self.table.source,
            line=self.row[0],
            setting=setting,
        )
