"""A reference as one string: its file, and what a QGIS layer adds to the file."""

from __future__ import annotations

import math
from dataclasses import dataclass
from urllib.parse import quote, unquote

from .messages import UserError


@dataclass(frozen=True)
class ReferenceSource:
    """Written as QGIS writes vector sources: `tile.laz|zoffset=-0.2|subset=Classification = 2`."""

    path: str
    name: str = ""  # what the report calls it
    layer: str = ""  # within a vector file
    crs: str = ""  # assigned in place of the file's
    z_offset: float = 0.0  # added to the heights, in their own unit
    subset: str = ""  # a point-cloud expression, or SQL for a point layer

    def __str__(self) -> str:
        settings = {
            "name": self.name,
            "layername": self.layer,
            "crs": self.crs,
            "zoffset": repr(self.z_offset) if self.z_offset else "",
        }
        parts = [f"{key}={quote(value, safe=' :+')}" for key, value in settings.items() if value]
        # The filter comes last and as it is, because SQL may hold '|' and '%'.
        return "|".join([self.path, *parts, *([f"subset={self.subset}"] if self.subset else [])])

    @classmethod
    def parse(cls, text: str) -> ReferenceSource:
        head, _, subset = text.partition("|subset=")
        path, *parts = head.split("|")
        settings = {key: unquote(value) for key, _, value in (p.partition("=") for p in parts)}
        try:
            z_offset = float(settings.pop("zoffset", 0))
        except ValueError:
            z_offset = math.nan
        name, layer, crs = (settings.pop(key, "") for key in ("name", "layername", "crs"))
        if settings or not math.isfinite(z_offset):
            raise UserError(
                "bad_option",
                "Cannot follow the settings in '{text}'. After the file, give only |name=, "
                "|layername=, |crs=, |zoffset= with a number, and last |subset=.",
                text=text,
            )
        return cls(path, name, layer, crs, z_offset, subset)
